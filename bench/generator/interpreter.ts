import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { canLosePrecision, parseLosslessJson } from '../core/exact-json.ts';
import { formatList } from '../core/format.ts';
import { removeDuplicates } from '../core/lists.ts';
import type { Failure, Json } from '../http/exchange.ts';
import { TIMED_OUT } from '../http/transport.ts';
import type { Reply } from '../mcp/client.ts';
import { createInvalidResultFailure, getResultText } from '../mcp/outcome.ts';
import { HEADER_MISMATCH_CODE } from '../mcp/wire.ts';
import type { CompiledConversation, CompiledStep } from '../workload/compile.ts';
import { getValueAtPath, renderObject, type TemplateScope } from '../workload/template.ts';
import { continueCall, isIncompleteResult } from './continuation.ts';
import { getRefusalDetector, type RefusalDetector } from './refusals.ts';
import { DEFAULT_TIMEOUT_MS } from './spec.ts';
import { addTraceContext } from './traces.ts';
import type { LoadContext, VirtualUser } from './virtual-user.ts';

export interface StepFailure extends Failure {
  step: CompiledStep;
}

/** Re-parses the result with lossless integers, for `save` and `expect`. A task's result is nested one level deeper. */
function parseLosslessResult({ exchange: { responseText, response }, result }: Reply): Json {
  if (!canLosePrecision(responseText)) return result;
  const exact = parseLosslessJson(responseText).result;
  return (result === response?.result ? exact : exact?.result) ?? result;
}

/** Runs conversations step by step. Each step ends as one outcome, and a failed step ends its conversation. */
export class ConversationInterpreter {
  /** If true, think time between steps is skipped. */
  skipsThinking = false;
  /** Receives each tool result. */
  onToolResult: ((stepName: string, result: Json, latencyMs: number) => void) | undefined;
  readonly #timeoutMs: number;
  readonly #refusalDetectors: Map<string, RefusalDetector>;

  constructor(private readonly context: LoadContext) {
    this.#timeoutMs = context.spec.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const baselines = Object.entries(context.spec.baselines ?? {});
    this.#refusalDetectors = new Map(baselines.map(([name, baseline]) => [name, getRefusalDetector(name, baseline)]));
  }

  runConversation(
    conversation: CompiledConversation,
    user: VirtualUser,
    index: number,
    arrivalMs: number,
  ): Promise<StepFailure | undefined> {
    const { workload, listFailures } = this.context.spec;
    const position = this.#getPosition(index);
    const row = workload.rows?.at(position % workload.rows.length);
    // The server's ledger is reconciled by the index within one phase.
    const scope: TemplateScope = { index, sequence: listFailures ? index : position, client: user.clientIndex, row, saved: undefined };
    const { steps, name } = conversation;
    const first = steps[0] as CompiledStep;
    // Fast path: most arrivals are a single call, and each additional promise adds about 2% to its CPU cost.
    if (steps.length === 1 && !name && !first.step.thinkMs) return this.#runStep(first, user, scope, arrivalMs);
    return this.#runTurns(conversation, user, scope, arrivalMs);
  }

  /** Continues across the phases of a run, so that no phase repeats the arguments of an earlier one. */
  #getPosition(index: number): number {
    const { rowOffsets } = this.context.spec;
    if (!rowOffsets) return index;
    return index < 0 ? rowOffsets.warmup + index : rowOffsets.first + rowOffsets.step * index;
  }

  async #runTurns(
    { turns, steps, name }: CompiledConversation,
    user: VirtualUser,
    scope: TemplateScope,
    arrivalMs: number,
  ): Promise<StepFailure | undefined> {
    const { recorder } = this.context;
    const isMeasured = scope.index >= 0;
    const isConversation = steps.length > 1 || name !== undefined;
    let dueMs = arrivalMs;
    let totalThinkMs = 0;
    for (const turn of turns) {
      const thinkMs = turn[0]?.step.thinkMs;
      if (thinkMs && !this.skipsThinking) {
        await sleep(thinkMs);
        // Timer delay is generator overhead, so think time ends when the timer actually fires.
        const resumeMs = performance.now();
        totalThinkMs += resumeMs - dueMs;
        dueMs = resumeMs;
      }
      // The first step was counted with its arrival.
      for (const step of turn) if (step !== steps[0]) recorder.recordScheduled(dueMs, isMeasured ? 1 : 0);
      const failure = (await Promise.all(turn.map((step) => this.#runStep(step, user, scope, dueMs)))).find(Boolean);
      if (failure) {
        if (isMeasured && isConversation) recorder.count(`conversation-failed:${name ?? ''}`, arrivalMs);
        return failure;
      }
      dueMs = performance.now();
    }
    if (isConversation) {
      recorder.count(`conversation-ok:${name ?? ''}`, arrivalMs);
      recorder.recordDuration('conversation', arrivalMs, dueMs - totalThinkMs);
    }
    return undefined;
  }

  async #runStep(step: CompiledStep, user: VirtualUser, scope: TemplateScope, dueMs: number): Promise<StepFailure | undefined> {
    const { recorder, traces } = this.context;
    const { cache, stopAtInput } = step.step;
    const weight = scope.index >= 0 ? 1 : 0;
    const deadlineMs = dueMs + this.#timeoutMs;
    const tracedRequest = traces && addTraceContext(step.request(scope));
    let request = tracedRequest ?? step.request(scope);
    const cached = cache ? user.cache?.get(request.method + request.members) : undefined;
    let reply: Reply | undefined;
    if (cached && dueMs < cached.staleAtMs) {
      if (weight) recorder.count('cache.hits', dueMs);
    } else {
      const answers = step.answers === undefined ? undefined : renderObject(step.answers, scope);
      // A 2025 elicitation request has no key, so the first answer is used.
      reply = await user.call(request, deadlineMs, answers && Object.values(answers)[0]);
      if (reply.failure?.code === HEADER_MISMATCH_CODE && (await step.refreshHeaders?.(user.client))) {
        if (weight) recorder.count('retries', dueMs);
        request = tracedRequest ? { ...tracedRequest, ...step.request(scope) } : step.request(scope);
        reply = await user.call(request, deadlineMs);
      }
      if (!reply.failure && isIncompleteResult(reply.result) && !(stopAtInput && reply.result.resultType === 'input_required')) {
        reply = await continueCall(reply, { user, request, deadlineMs, answers, recorder });
      }
    }
    const endMs = performance.now();
    const effectiveReply = reply ?? cached?.reply;
    const failure =
      reply?.failure ??
      (endMs > deadlineMs
        ? TIMED_OUT
        : ((reply && this.#detectRefusal(step, reply.result, endMs - dueMs)) ??
          this.#validateReply(step, effectiveReply as Reply, user, scope, dueMs)));
    if (tracedRequest && weight)
      traces.add({
        traceId: tracedRequest.traceId,
        tool: step.name,
        atMs: dueMs - recorder.originMs,
        latencyMs: endMs - dueMs,
        failure: failure?.kind,
      });
    if (failure) {
      if (weight) recorder.recordFailure(dueMs, failure, step.name, reply?.exchange);
      return { ...failure, step };
    }
    recorder.recordSuccess(dueMs, endMs, reply?.exchange, step.name, weight);
    if (cache && reply && reply.result.ttlMs > 0) {
      user.cache ??= new Map();
      user.cache.set(request.method + request.members, { reply, staleAtMs: endMs + reply.result.ttlMs });
    }
    return undefined;
  }

  #detectRefusal({ step, name }: CompiledStep, result: Json, latencyMs: number): Failure | undefined {
    // A step that states its expected result needs no heuristic.
    if (step.tool === undefined || step.expect) return undefined;
    this.onToolResult?.(name, result, latencyMs);
    const detector = this.#refusalDetectors.get(name);
    const phrases = detector?.needsText(latencyMs) && detector.findRefusal(getResultText(result), latencyMs);
    if (!phrases) return undefined;
    const quotedPhrases = formatList(removeDuplicates(phrases).map((phrase) => `"${phrase}"`));
    return { kind: 'error-as-text', detail: `a short, fast result that has no isError and contains ${quotedPhrases}` };
  }

  #validateReply(
    { step, resultMember, validate, inspect }: CompiledStep,
    reply: Reply,
    user: VirtualUser,
    scope: TemplateScope,
    dueMs: number,
  ): Failure | undefined {
    const { result } = reply;
    if (result.resultType !== 'input_required') {
      // Only a 2025 client fills in a missing `content`.
      const hasShape = resultMember ? result[resultMember] : (result.content ?? (!user.client.isModern && result.structuredContent));
      if (!hasShape && !step.method) return { kind: 'bad-reply', detail: `the result has no ${resultMember ?? 'content'}` };
      const validationError = validate?.(result);
      if (validationError) return createInvalidResultFailure(validationError);
    }
    if (step.observe && scope.index >= 0) this.context.recorder.countValue('seen', String(getValueAtPath(result, step.observe)), dueMs);
    const detail = inspect?.(parseLosslessResult(reply), scope);
    return detail === undefined ? undefined : { kind: 'wrong-result', detail };
  }
}
