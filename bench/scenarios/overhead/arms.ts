import type { Protocol } from '../../core/records.ts';
import type { ServerSettings } from '../../fleet/topology.ts';
import { recordRequests, runAutocannon } from '../../generator/cross-check.ts';
import type { ArmLoadOverrides } from '../../runner/experiment.ts';
import { conversation } from '../../workload/types.ts';
import type { Arm, Settings, Trial } from '../scenario.ts';
import { echoWorkload, getArrivalRate } from '../shared.ts';

export type OverheadFactors = { server: 'sdk' | 'bare' | 'lean'; sweep: string };
export type OverheadPhaseName = 'peak' | 'main' | 'traced' | 'rich _meta' | 'handshake';

const CONNECTION_COUNT = 32;
const HANDSHAKE_COUNT = 300;
const HANDSHAKE_WARMUP_MS = 1500;
const IMPLEMENTATIONS = { sdk: 'sdk', bare: 'bare', lean: 'sdk-lean' } as const;
const LABELS = { sdk: 'SDK', bare: 'bare server', lean: 'lean SDK' };

async function runAutocannonCrossCheck({ localSpec, signal }: Trial<OverheadPhaseName>): Promise<Record<string, number>> {
  if (!localSpec) return {};
  const { workload, target, durationMs } = localSpec;
  // autocannon cycles through single requests, so it cannot send conversations or follow weights.
  const weights = new Set(workload.mix.map(({ weight = 1 }) => weight));
  if (weights.size > 1 || workload.mix.some(({ steps }) => steps.length > 1)) return {};
  const requests = await recordRequests(localSpec, CONNECTION_COUNT);
  const autocannonResult = await runAutocannon(
    { url: target.url, connections: CONNECTION_COUNT, durationMs, requests, isChecked: true },
    signal,
  );
  return {
    autocannonPerSec: (autocannonResult.ok * 1000) / autocannonResult.durationMs,
    autocannonCoreShare: autocannonResult.cpuUs / 1000 / autocannonResult.durationMs,
  };
}

/** New request shapes change the server's JIT-compiled code, so these phases run after all compared phases. */
async function measureRequestVariants({ fleet, measure, send }: Trial<OverheadPhaseName>): Promise<void> {
  const { protocol } = fleet.topology;
  await measure('traced', { meta: 'traced', maxArrivals: 50 }, { skipsUsage: true });
  if (protocol === 'stateless') await measure('rich _meta', { meta: 'rich', maxArrivals: 50 }, { skipsUsage: true });
  if (protocol !== 'session') return;
  const newClients = { arrivalsPerClient: 1, lazySessions: true };
  await send({ ...newClients, durationMs: HANDSHAKE_WARMUP_MS });
  await measure('handshake', { ...newClients, abandonSessions: true, maxArrivals: HANDSHAKE_COUNT });
}

export function createOverheadArms(options: Settings): Arm<OverheadFactors, OverheadPhaseName>[] {
  const { workload = echoWorkload, durationMs, isReference, full } = options;
  // Evenly spaced, so that calls do not queue on the slower arm and the latency is that of one call.
  const lightLoad = {
    pacing: 'steady',
    ratePerSec: getArrivalRate(options, isReference ? 200 : 50),
    durationMs: durationMs ?? (full ? 600 : 300),
  } as const;

  const createBaseArm = (
    server: OverheadFactors['server'],
    protocol: Protocol,
    sweep?: string,
    settings?: ServerSettings,
    load?: ArmLoadOverrides,
  ) => ({
    name: [protocol === 'session' ? 'sessions' : protocol, isReference && LABELS[server], sweep].filter(Boolean).join(', '),
    topology: {
      protocol,
      routing: 'direct' as const,
      replicas: 1,
      server: { implementation: IMPLEMENTATIONS[server], ...(workload === echoWorkload && { tools: ['echo'] }), ...settings },
    },
    load: { workload, concurrency: CONNECTION_COUNT, clients: CONNECTION_COUNT, durationMs: durationMs ?? 700, ...load },
    tags: { server, sweep: sweep ?? 'none' },
    purpose: 'cost' as const,
    mainPhase: 'peak' as const,
    warmupCalls: 6000,
    warmsUntilSteady: true,
  });

  const createMainArm = (
    server: OverheadFactors['server'],
    protocol: Protocol,
    isHeadline: boolean,
  ): Arm<OverheadFactors, OverheadPhaseName> => ({
    ...createBaseArm(server, protocol),
    repeats: [isHeadline ? 4 : 0, 10],
    referenceOnly: server !== 'sdk',
    async procedure(trial) {
      const hasExtras = server === 'sdk' && trial.repeat === 0;
      await trial.measure('peak', {}, { sampleAfterwards: hasExtras && isReference ? () => runAutocannonCrossCheck(trial) : undefined });
      await trial.measure('main', lightLoad, { purpose: 'latency', skipsUsage: true });
      if (hasExtras) await measureRequestVariants(trial);
    },
  });

  const createSweepArm = (
    protocol: Protocol,
    sweep: string,
    settings: ServerSettings,
    load: ArmLoadOverrides,
  ): Arm<OverheadFactors, OverheadPhaseName> => ({
    ...createBaseArm('sdk', protocol, sweep, settings, load),
    repeats: [0, 3],
    referenceOnly: !load.meta,
    procedure: (trial) => trial.measure('peak'),
  });

  const protocols = ['session', 'stateless'] as const;
  const createPayloadLoad = (bytes: number) => ({ workload: conversation({ tool: 'echo', args: { text: 'x'.repeat(bytes) } }) });
  return [
    createMainArm('sdk', 'session', true),
    createMainArm('sdk', 'sessionless', !isReference),
    createMainArm('sdk', 'stateless', true),
    createMainArm('lean', 'stateless', false),
    ...protocols.map((protocol) => createMainArm('bare', protocol, true)),
    ...(['minimal', 'rich'] as const).map((meta) => createSweepArm('stateless', `${meta} _meta`, {}, { meta })),
    ...[4, 64].flatMap((kb) =>
      protocols.map((protocol) => createSweepArm(protocol, `${kb} KB each way`, {}, createPayloadLoad(kb * 1000))),
    ),
    ...[10, 50].flatMap((toolCount) => protocols.map((protocol) => createSweepArm(protocol, `${toolCount} tools`, { toolCount }, {}))),
  ];
}
