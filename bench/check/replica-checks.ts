import { createRange } from '../core/lists.ts';
import { createExcerpt } from '../core/secrets.ts';
import { replayRequest, toRecordedRequest } from '../generator/replay.ts';
import type { Failure } from '../http/exchange.ts';
import type { Workload } from '../workload/types.ts';
import {
  type Check,
  type CheckContext,
  type CheckOutcome,
  type ConversationAttempt,
  fail,
  pass,
  SINGLE_REPLICA_MESSAGE,
  skip,
} from './check-context.ts';

export const CHECK_ATTEMPT_COUNT = 4;
const CONCURRENT_CLIENT_COUNT = 6;

/** Set `requiresMultipleReplicas` for a check that passes trivially when one replica handles every request. */
export function evaluateAttempts(
  description: string,
  attempts: { failure?: Failure }[],
  replicaCount: number,
  requiresMultipleReplicas: boolean,
): CheckOutcome {
  const failed = attempts.flatMap(({ failure }) => failure ?? []);
  if (failed[0])
    return fail(`${failed.length} of ${attempts.length} ${description} failed (${failed[0].kind}): ${createExcerpt(failed[0].detail)}`);
  if (requiresMultipleReplicas && replicaCount < 2)
    return skip(`${attempts.length} ${description} succeeded, but ${SINGLE_REPLICA_MESSAGE}`);
  return pass(`${attempts.length} ${description} succeeded${replicaCount > 1 ? ` across ${replicaCount} replicas` : ''}`);
}

const isSessionBased = ({ isModern, detected }: CheckContext): boolean => !isModern && detected.issuesSessions;

/** One workload per first step, which calls it twice: concurrently if `withPrevious`, otherwise sequentially. */
const duplicateFirstSteps = ({ sampleWorkload }: CheckContext, withPrevious: boolean): Workload[] =>
  sampleWorkload.mix.map(({ steps: [step = {}] }) => ({ ...sampleWorkload, mix: [{ steps: [step, { ...step, withPrevious }] }] }));

export const REPLICA_CHECKS: Check[] = [
  {
    id: 'replay',
    fix: 'Make each request self-contained, or keep sessions in a store that every replica reads.',
    run: (context) =>
      context.runWithClient(async (client) => {
        const { exchange: first } = await client.call(context.buildSampleRequest());
        // A replay has no client to answer a 2025 server's elicitation request.
        if (context.exchanges.some(({ request }) => request.toText().getBody.includes('"result":{"action"')))
          return skip('the call requires user input, so it cannot be replayed');
        const replays = await Promise.all(
          createRange(CHECK_ATTEMPT_COUNT).map((round) => replayRequest(context.unpinnedTarget, toRecordedRequest(first), round)),
        );
        return evaluateAttempts(
          'replays of one request',
          replays,
          context.countReplicas(replays.map(({ exchange }) => exchange)),
          isSessionBased(context),
        );
      }),
  },
  {
    id: 'interleaved',
    fix: 'Do not share per-request state between requests: build the server per request, and keep no session in the process.',
    async run(context) {
      const attempts: ConversationAttempt[] = [];
      for (const workload of duplicateFirstSteps(context, true))
        attempts.push(
          ...(await Promise.all(createRange(CONCURRENT_CLIENT_COUNT).map((index) => context.runConversation(workload, index)))),
        );
      const replicaCount = context.countReplicas(attempts.flatMap(({ exchanges }) => exchanges));
      return evaluateAttempts('clients with concurrent calls', attempts, replicaCount, isSessionBased(context));
    },
  },
  {
    id: 'conversation',
    fix: 'Return the state that a later step needs to the client, or keep it in a shared store under a handle.',
    async run(context) {
      const { workload } = context.calls ?? {};
      const mix = workload?.mix.filter(({ steps }) => steps.length > 1) ?? [];
      // A task also spans requests: every poll must find it.
      if (mix.length === 0 && !isSessionBased(context) && !workload?.tasks)
        return skip('pass a --workload with a conversation whose second step depends on the first');
      const workloads =
        mix.length > 0 ? mix.map((entry) => ({ ...workload, subscribe: undefined, mix: [entry] })) : duplicateFirstSteps(context, false);
      const attempts: ConversationAttempt[] = [];
      // One at a time, so that round-robin sends each step to another replica.
      for (const singleWorkload of workloads)
        for (const index of createRange(CHECK_ATTEMPT_COUNT)) attempts.push(await context.runConversation(singleWorkload, index));
      return evaluateAttempts(
        'conversations',
        attempts,
        Math.max(...attempts.map(({ exchanges }) => context.countReplicas(exchanges))),
        true,
      );
    },
  },
];
