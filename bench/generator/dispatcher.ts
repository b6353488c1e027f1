import { performance } from 'node:perf_hooks';
import { sumValues } from '../core/lists.ts';
import { MAX_IN_FLIGHT } from '../core/problem.ts';
import type { Failure } from '../http/exchange.ts';
import type { CompiledConversation, CompiledStep } from '../workload/compile.ts';
import { ConversationInterpreter } from './interpreter.ts';
import type { ArrivalCounts } from './spec.ts';
import type { LoadContext, VirtualUser } from './virtual-user.ts';
import type { VirtualUserPool } from './virtual-user-pool.ts';

const MAX_LISTED_FAILURES = 1_000_000;
const IN_FLIGHT_LIMIT_FAILURE: Failure = { kind: 'unsent', limit: 'in-flight', detail: `${MAX_IN_FLIGHT} calls were already in flight` };

/** Arrival lifecycle: `beginArrival`, `runConversation` or `dropArrival`, then `endArrival`. Warm-up indexes are negative. */
export class ArrivalDispatcher {
  inFlight = 0;
  stoppedAtMs = Number.POSITIVE_INFINITY;
  readonly arrivalCounts: ArrivalCounts = { arrivals: 0, warmupArrivals: 0 };
  readonly failedArrivals: number[] = [];
  readonly #interpreter: ConversationInterpreter;
  readonly #totalWeight: number;

  constructor(
    readonly context: LoadContext,
    readonly userPool: VirtualUserPool,
    private readonly conversations: CompiledConversation[],
  ) {
    this.#totalWeight = sumValues(conversations.map(({ weight }) => weight));
    this.#interpreter = new ConversationInterpreter(context);
  }

  readonly isStopped = (): boolean => this.stoppedAtMs !== Number.POSITIVE_INFINITY;

  /** Ends the arrivals early. Calls in flight still finish. */
  stop(): void {
    this.stoppedAtMs = Math.min(this.stoppedAtMs, performance.now());
    this.#interpreter.skipsThinking = true;
  }

  beginArrival(client: number, index: number, dueMs: number): VirtualUser {
    this.inFlight++;
    // Each generator sees only its share of the indexes, and they come in order.
    if (index >= 0) this.arrivalCounts.arrivals = index + 1;
    else this.arrivalCounts.warmupArrivals = -index;
    this.context.recorder.recordScheduled(dueMs, index >= 0 ? 1 : 0);
    return this.userPool.acquireUser(client);
  }

  /** `mixSample` is in [0, 1) and selects the conversation by weight. */
  runConversation(mixSample: number, user: VirtualUser, index: number, dueMs: number): Promise<Failure | undefined> {
    return this.#interpreter.runConversation(this.#selectConversation(mixSample), user, index, dueMs);
  }

  dropArrival(mixSample: number, index: number, dueMs: number): Failure {
    const firstStep = this.#selectConversation(mixSample).steps[0] as CompiledStep;
    if (index >= 0) this.context.recorder.recordFailure(dueMs, IN_FLIGHT_LIMIT_FAILURE, firstStep.name);
    return IN_FLIGHT_LIMIT_FAILURE;
  }

  endArrival(user: VirtualUser, index: number, dueMs: number, failure: Failure | undefined): void {
    const { spec, recorder } = this.context;
    this.inFlight--;
    this.userPool.releaseUser(user);
    if (spec.era === 'mixed') recorder.count(`clients-${failure ? 'failed' : 'ok'}:${user.prefersModern ? 'new' : 'old'}`, dueMs);
    if (!failure || index < 0) return;
    this.userPool.affected.add(user.clientIndex);
    if (spec.listFailures && this.failedArrivals.length < MAX_LISTED_FAILURES) this.failedArrivals.push(index);
    if (spec.stopAfterFailures && recorder.failed >= spec.stopAfterFailures) this.stop();
  }

  #selectConversation(mixSample: number): CompiledConversation {
    let remainingWeight = mixSample * this.#totalWeight;
    for (const conversation of this.conversations) {
      remainingWeight -= conversation.weight;
      if (remainingWeight < 0) return conversation;
    }
    return this.conversations.at(-1) as CompiledConversation;
  }
}
