// Calls that take several requests: input rounds, task polling and pagination.
import { setTimeout as sleep } from 'node:timers/promises';
import { maskArguments } from '../core/secrets.ts';
import type { Failure, Json } from '../http/exchange.ts';
import { BACKGROUND_TIMEOUT_MS, type Reply } from '../mcp/client.ts';
import { getNextCursor, MAX_PAGES } from '../mcp/lists.ts';
import { getResultText } from '../mcp/outcome.ts';
import { createRequest, joinMembers, type PreparedRequest, serializeMembers } from '../mcp/wire.ts';
import type { MetricsRecorder } from './recorder.ts';
import type { VirtualUser } from './virtual-user.ts';

const DEFAULT_POLL_MS = 500;
const MIN_POLL_MS = 5;
/** As the official client: the most input rounds of one call, and the pause before a round that asks for nothing. */
const MAX_INPUT_ROUND_COUNT = 10;
const STATE_ONLY_PAUSE_MS = 250;
const TERMINAL_STATUSES = ['completed', 'failed', 'cancelled'];

export interface PendingCall {
  user: VirtualUser;
  request: PreparedRequest;
  deadlineMs: number;
  /** Accepted content by input request key, or under `*`. */
  answers: Record<string, unknown> | undefined;
  recorder: MetricsRecorder;
}

const createFailedReply = (reply: Reply, kind: Failure['kind'], detail: string): Reply => ({ ...reply, failure: { kind, detail } });

/** Returns the responses to a result's input requests, or the key of a request that `answers` does not cover. */
export function buildInputResponses(result: Json, answers: PendingCall['answers']): Record<string, unknown> | string {
  const entries = Object.keys(result.inputRequests ?? {}).map((key) => ({ key, content: answers?.[key] ?? answers?.['*'] }));
  return (
    entries.find(({ content }) => !content)?.key ??
    Object.fromEntries(entries.map(({ key, content }) => [key, { action: 'accept', content }]))
  );
}

const createMissingInputReply = (reply: Reply, key: string): Reply =>
  createFailedReply(reply, 'wrong-result', `the server requested the input "${key}". Provide it under "answers" in a workload file`);

async function pollTask(
  created: Reply,
  { user, deadlineMs, answers, recorder, request: { members: params } }: PendingCall,
): Promise<Reply> {
  const { taskId } = created.result;
  const pollRequest = createRequest('tasks/get', { taskId });
  const answered = new Set<string>();
  for (let reply = created; ;) {
    const task = reply.result;
    if (task.status === 'completed' && task.result) {
      return task.result.isError
        ? createFailedReply(reply, 'tool-error', maskArguments(getResultText(task.result), params))
        : { ...reply, result: task.result };
    }
    if (task.status === 'failed' || task.status === 'cancelled')
      return createFailedReply(reply, 'rpc-error', maskArguments(`task ${task.status}: ${task.error?.message}`, params));
    const keys = Object.keys(task.inputRequests ?? {}).join();
    if (task.status === 'input_required' && !answered.has(keys)) {
      answered.add(keys);
      const responses = buildInputResponses(task, answers);
      if (typeof responses === 'string') return createMissingInputReply(reply, responses);
      const update = await user.call(createRequest('tasks/update', { taskId, inputResponses: responses }), deadlineMs);
      if (update.failure) return update;
    }
    const waitMs = Math.max(MIN_POLL_MS, Number(task.pollIntervalMs) || DEFAULT_POLL_MS);
    await sleep(Math.min(waitMs, Math.max(0, deadlineMs - performance.now()) + 1));
    if (performance.now() >= deadlineMs) return createFailedReply(reply, 'timeout', 'the task did not complete before the timeout');
    recorder.count('polls', created.exchange.sentMs);
    reply = await user.call(pollRequest, deadlineMs);
    if (reply.failure) return reply;
  }
}

/** Polls a task, and cancels it if polling fails before it reaches a terminal status. */
async function awaitTaskResult(created: Reply, call: PendingCall): Promise<Reply> {
  const reply = await pollTask(created, call);
  const { client } = call.user;
  if (reply.failure && !TERMINAL_STATUSES.includes(reply.result?.status)) {
    client.endpoint.incrementCounter('cancelled');
    client.trackBackgroundTask(
      client.call(createRequest('tasks/cancel', { taskId: created.result.taskId }), performance.now() + BACKGROUND_TIMEOUT_MS),
    );
  }
  return reply;
}

export const isIncompleteResult = (result: Json): boolean =>
  result.resultType === 'input_required' || result.resultType === 'task' || typeof result.nextCursor === 'string';

/** Continues an incomplete call until it has a final result. */
export async function continueCall(first: Reply, call: PendingCall): Promise<Reply> {
  let reply = first;
  let cursor: string | undefined;
  for (let round = 0; round < MAX_PAGES; round++) {
    const { result } = reply;
    if (reply.failure) return reply;
    if (result.resultType === 'task') return awaitTaskResult(reply, call);
    let extraParams: object;
    if (result.resultType === 'input_required') {
      const responses = buildInputResponses(result, call.answers);
      if (typeof responses === 'string') return createMissingInputReply(reply, responses);
      if (round === MAX_INPUT_ROUND_COUNT)
        return createFailedReply(reply, 'bad-reply', `no final result after ${MAX_INPUT_ROUND_COUNT} input rounds`);
      const isStateOnly = Object.keys(responses).length === 0;
      if (isStateOnly) await sleep(Math.min(STATE_ONLY_PAUSE_MS, Math.max(0, call.deadlineMs - performance.now()) + 1));
      if (performance.now() >= call.deadlineMs)
        return createFailedReply(reply, 'timeout', 'the input rounds did not complete before the timeout');
      extraParams = { inputResponses: isStateOnly ? undefined : responses, requestState: result.requestState };
      call.recorder.count('rounds', first.exchange.sentMs);
    } else {
      cursor = getNextCursor(result, cursor);
      if (cursor === undefined || !call.request.method.endsWith('/list')) return reply;
      extraParams = { cursor };
    }
    reply = await call.user.call(
      { ...call.request, members: joinMembers(call.request.members, serializeMembers(extraParams)) },
      call.deadlineMs,
    );
  }
  return createFailedReply(reply, 'bad-reply', `no final result after ${MAX_PAGES} pages`);
}
