import { randomBytes } from 'node:crypto';
import { at, inTurn, rollingRestart } from '../../fleet/faults.ts';
import type { ServerSettings, Topology } from '../../fleet/topology.ts';
import { conversation, type Step } from '../../workload/types.ts';
import type { Arm, Settings, Trial } from '../scenario.ts';
import { getReplicaCount, issueToken, stateless, sticky } from '../shared.ts';

export const STATE_BYTES = [0, 1000, 16_000] as const;
export const INVALID_STATE_KINDS = ['altered', 'expired', 'another user', 'another request', 'missing'] as const;
export const SECOND_ROUND_KINDS = ['honest', ...INVALID_STATE_KINDS, 'replayed'] as const;

type StateProtection = 'hmac' | 'aead';
export type RoundTripFactors =
  { subject: 'cost'; seal: StateProtection | 'none' } | { subject: 'keys' } | { subject: 'guards'; singleUse: boolean };
export type RoundTripPhaseName = 'main' | `state of ${(typeof STATE_BYTES)[number]} B` | (typeof SECOND_ROUND_KINDS)[number];

const TTL_SECONDS = 2;
/** Three trials of this size are enough to show a 99.9% completion rate. */
const CONVERSATION_COUNT = 1100;
const [oldKey, newKey] = [randomBytes(32).toString('hex'), randomBytes(32).toString('hex')];

const createConfirmWorkload = (stateBytes: number) =>
  conversation({ tool: 'confirm', args: { stateBytes }, answers: { confirm: { ok: true } }, expect: { contains: 'confirmed' } });
const askStep: Step = { tool: 'confirm', name: 'ask', stopAtInput: true, save: { state: 'requestState' } };
const createAnswerStep = (requestState: string | undefined, overrides: Step = {}): Step => ({
  tool: 'confirm',
  name: 'attempt',
  params: { requestState, inputResponses: { confirm: { action: 'accept', content: { ok: true } } } },
  expect: { contains: 'confirmed' },
  ...overrides,
});

const withRequestState = (topology: Topology, requestState: ServerSettings['requestState']): Topology => ({
  ...topology,
  server: { tools: ['echo', 'confirm'], reply: 'sse', requestState: { keys: [oldKey], ...requestState } },
});

async function measureStateValidation({ fleet, measure }: Trial<RoundTripPhaseName>): Promise<void> {
  const createAuthHeaders = async (user: string) => ({ authorization: (await issueToken(fleet, { client_id: user })).header });
  const [owner, other] = [await createAuthHeaders('owner'), await createAuthHeaders('other')];
  const attempts: Record<(typeof SECOND_ROUND_KINDS)[number], Step[]> = {
    honest: [createAnswerStep('{{state}}')],
    altered: [createAnswerStep('{{state}}AAAA')],
    expired: [createAnswerStep('{{state}}', { thinkMs: TTL_SECONDS * 1000 + 1100 })],
    'another user': [createAnswerStep('{{state}}', { headers: other })],
    'another request': [createAnswerStep('{{state}}', { args: { order: 'another' } })],
    missing: [createAnswerStep(undefined)],
    replayed: [createAnswerStep('{{state}}', { name: 'first use' }), createAnswerStep('{{state}}')],
  };
  for (const kind of SECOND_ROUND_KINDS.toReversed()) {
    const workload = conversation(...[askStep, ...attempts[kind]].map((step) => ({ headers: owner, ...step })));
    await measure(kind, { workload, tokenAlgorithm: undefined });
  }
}

const createCostArm = (name: string, topology: Topology, seal: StateProtection): Arm<RoundTripFactors, RoundTripPhaseName> => ({
  name,
  topology: withRequestState(topology, { seal }),
  load: { workload: createConfirmWorkload(0), concurrency: 1, clients: 2, durationMs: 400 },
  tags: { subject: 'cost', seal: topology.protocol === 'session' ? 'none' : seal },
  purpose: 'cost',
  mainPhase: 'state of 0 B',
  warmupCalls: 2000,
  warmsUntilSteady: true,
  repeats: [3, 5],
  async procedure({ measure }) {
    for (const bytes of STATE_BYTES) {
      const limits = bytes === 0 ? { maxArrivals: CONVERSATION_COUNT, durationMs: 10_000 } : {};
      await measure(`state of ${bytes} B`, { workload: createConfirmWorkload(bytes), ...limits });
    }
  },
});

const createValidationArm = (name: string, seal: StateProtection, singleUse: boolean): Arm<RoundTripFactors, RoundTripPhaseName> => ({
  name,
  topology: { ...withRequestState(stateless(2), { seal, singleUse, ttlSeconds: TTL_SECONDS }), auth: 'jwt', redis: singleUse },
  load: { workload: createConfirmWorkload(0), concurrency: 20, maxArrivals: 20, durationMs: 10_000, tokenAlgorithm: 'ES256' },
  tags: { subject: 'guards', singleUse },
  purpose: 'counts',
  procedure: measureStateValidation,
});

export function createRoundTripArms(settings: Settings): Arm<RoundTripFactors, RoundTripPhaseName>[] {
  const { ratePerSec = 40, durationMs = 2000 } = settings;
  const createKeyRollout = (keys: string[]) => rollingRestart({ drain: 'calls', change: { requestState: { keys } } });
  const createKeyRotationArm = (
    name: string,
    initialKeys: string[],
    ...rollouts: string[][]
  ): Arm<RoundTripFactors, RoundTripPhaseName> => ({
    name,
    topology: withRequestState(stateless(getReplicaCount(settings)), { keys: initialKeys }),
    load: { workload: conversation(askStep, createAnswerStep('{{state}}', { thinkMs: 200 })), ratePerSec, durationMs },
    faults: rollouts.length > 0 ? [at(500, inTurn(...rollouts.map(createKeyRollout)))] : [],
    tags: { subject: 'keys' },
    purpose: 'counts',
  });
  return [
    createCostArm('elicitation on a session', sticky(2), 'hmac'),
    createCostArm('requestState, HMAC', stateless(2), 'hmac'),
    createCostArm('requestState, AEAD', stateless(2), 'aead'),
    createKeyRotationArm('a key per replica', []),
    createKeyRotationArm('key swapped in one restart', [oldKey], [newKey]),
    createKeyRotationArm('new key accepted first, used in a second restart', [oldKey], [oldKey, newKey], [newKey, oldKey]),
    createValidationArm('HMAC', 'hmac', false),
    createValidationArm('AEAD', 'aead', false),
    createValidationArm('HMAC, single use in Redis', 'hmac', true),
  ];
}
