// Checks of requestState, which a client carries from one round of a call to the next.
import { createRange } from '../core/lists.ts';
import { buildInputResponses } from '../generator/continuation.ts';
import type { Reply } from '../mcp/client.ts';
import { joinMembers, type PreparedRequest, serializeMembers } from '../mcp/wire.ts';
import { createInitialScope, renderObject } from '../workload/template.ts';
import { type Check, type CheckContext, fail, formatReplySummary, pass, skip } from './check-context.ts';
import { CHECK_ATTEMPT_COUNT, evaluateAttempts } from './replica-checks.ts';
import { createTamperedStates, type TamperedState } from './tampered-states.ts';

const NO_STATE_MESSAGE = 'no requestState was seen. Pass --tool with a tool that requests input';

interface PendingInputRequest {
  first: Reply;
  state: string;
  sendAnswer(state: string): Promise<Reply>;
}

/** Declines unless the workload has `answers`, so that nothing is accepted on the user's behalf. */
async function triggerInputRequest(context: CheckContext, canAccept: boolean): Promise<PendingInputRequest | undefined> {
  for (const step of context.isModern ? (context.calls?.firstSteps ?? []) : []) {
    const call: PreparedRequest = context.buildSampleRequest(step);
    const first = await context.call(call);
    if (typeof first.result?.requestState !== 'string') continue;
    const answers = canAccept && step.answers ? renderObject(step.answers, createInitialScope(context.calls?.workload.rows)) : undefined;
    const workloadResponses = buildInputResponses(first.result, answers);
    const declined = Object.fromEntries(Object.keys(first.result.inputRequests ?? {}).map((key) => [key, { action: 'decline' }]));
    const responses = typeof workloadResponses === 'string' ? declined : workloadResponses;
    const sendAnswer = (requestState: string): Promise<Reply> =>
      context.call({ ...call, members: joinMembers(call.members, serializeMembers({ inputResponses: responses, requestState })) });
    return { first, state: first.result.requestState, sendAnswer };
  }
  return undefined;
}

const isStateError = ({ failure }: Reply): boolean => failure !== undefined && /state/i.test(failure.detail);

/** The stage that a second round reached. A repeated input request is ambiguous: the state was invalid, or the input was declined. */
const STAGE = { error: 0, inputRequired: 1, tool: 2 };

function getStageReached({ first }: PendingInputRequest, second: Reply): number {
  // A tool's own error, such as "declined", shows that the request reached the tool.
  if (second.failure) return second.failure.kind !== 'tool-error' || isStateError(second) ? STAGE.error : STAGE.tool;
  const serializeInputRequests = ({ result }: Reply): string => JSON.stringify(result.inputRequests);
  return second.result.resultType === 'input_required' && serializeInputRequests(second) === serializeInputRequests(first)
    ? STAGE.inputRequired
    : STAGE.tool;
}

/** Sends the unmodified state until a replica accepts it. `stage` is the maximum over the attempts. */
async function sendOriginalState(pending: PendingInputRequest): Promise<{ replies: Reply[]; stage: number }> {
  const replies: Reply[] = [];
  let stage = STAGE.error;
  while (replies.length < CHECK_ATTEMPT_COUNT && stage < STAGE.tool) {
    replies.push(await pending.sendAnswer(pending.state));
    stage = Math.max(stage, getStageReached(pending, replies.at(-1) as Reply));
  }
  return { replies, stage };
}

async function isTamperingRejectedWithError(pending: PendingInputRequest): Promise<boolean> {
  const { state } = createTamperedStates(pending.state).at(-1) as TamperedState;
  return getStageReached(pending, await pending.sendAnswer(state)) === STAGE.error;
}

const describeReply = (reply: Reply): string => (reply.failure ? formatReplySummary(reply) : 'the same input request again');

const NEVER_ACCEPTED_MESSAGE = 'the second round was rejected even with the unmodified requestState, so the state may not be the cause';

export const STATE_CHECKS: Check[] = [
  {
    id: 'request-state-shared',
    fix: 'Give every replica the same key for requestState. A key generated at startup differs in each process.',
    async run(context) {
      let replicaCount = 0;
      for (const _ of createRange(CHECK_ATTEMPT_COUNT)) {
        const pending = await triggerInputRequest(context, true);
        if (!pending) return skip(NO_STATE_MESSAGE);
        const { replies, stage } = await sendOriginalState(pending);
        const second = replies[0] as Reply;
        const rejected = replies.find((reply) => getStageReached(pending, reply) < stage);
        if (rejected) return fail(`one attempt got ${describeReply(rejected)}, but another with the same requestState was accepted`);
        if (stage === STAGE.error && isStateError(second)) return fail(`the second round got ${describeReply(second)}`);
        const wasAccepted = stage === STAGE.tool || (stage === STAGE.inputRequired && (await isTamperingRejectedWithError(pending)));
        if (!wasAccepted) return skip(`${NEVER_ACCEPTED_MESSAGE}: ${describeReply(second)}`);
        replicaCount = Math.max(replicaCount, context.countReplicas([pending.first.exchange, second.exchange]));
      }
      return evaluateAttempts('second rounds', new Array(CHECK_ATTEMPT_COUNT).fill({}), replicaCount, true);
    },
  },
  {
    id: 'request-state-altered',
    fix: 'Sign or encrypt requestState and verify it on every retry. It is untrusted client input.',
    async run(context) {
      const pending = await triggerInputRequest(context, false);
      if (!pending) return skip(NO_STATE_MESSAGE);
      const tamperedStates = createTamperedStates(pending.state);
      let maxTamperedStage = STAGE.error;
      for (const { state, change } of tamperedStates) {
        maxTamperedStage = Math.max(maxTamperedStage, getStageReached(pending, await pending.sendAnswer(state)));
        if (maxTamperedStage === STAGE.tool) return fail(`a requestState with ${change} was accepted`);
      }
      // The unmodified state goes last, since it may be single-use.
      const { replies, stage } = await sendOriginalState(pending);
      return stage > maxTamperedStage
        ? pass(`every altered requestState was rejected (${tamperedStates.length} sent)`)
        : skip(`${NEVER_ACCEPTED_MESSAGE}: ${describeReply(replies[0] as Reply)}`);
    },
  },
];
