import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../core/clock.ts';
import { createRange } from '../core/lists.ts';
import { createSeededRandom } from '../core/random.ts';
import type { ArrivalDispatcher } from './dispatcher.ts';
import type { ClosedLoop, LoadSpec, Shard } from './spec.ts';

/** Runs concurrent loops, each of which starts a conversation when its previous one has ended. */
export class ClosedLoopExecutor {
  readonly #random;
  /** This generator's share of `spec.concurrency`. */
  readonly #concurrency: number;
  #iterationCount = 0;
  #nextIndex: number;
  #nextStartMs = 0;

  /** `onFirstMeasured` is called as the first measured conversation starts. */
  constructor(
    private readonly spec: LoadSpec & ClosedLoop,
    private readonly shard: Shard,
    private readonly dispatcher: ArrivalDispatcher,
    private readonly originMs: number,
    private readonly onFirstMeasured: () => void,
  ) {
    this.#random = createSeededRandom(spec.seed + shard.index);
    this.#concurrency = createRange(spec.concurrency).filter((loopIndex) => loopIndex % shard.count === shard.index).length;
    this.#nextIndex = shard.index;
  }

  /** Resolves to the drain time in ms, which is added to `durationMs` when computing throughput. */
  async run(): Promise<number> {
    const { spec, dispatcher, originMs } = this;
    const { recorder, endpoint } = dispatcher.context;
    const warmupStartMs = originMs - (spec.warmupMs ?? 0);
    endpoint.transport.batchesWrites = this.#concurrency > 1;
    await waitUntil(() => performance.now() >= Math.ceil(warmupStartMs), Number.POSITIVE_INFINITY, 1);
    const loops = createRange(this.#concurrency).map((loopIndex) => this.#runLoop(loopIndex));
    await Promise.race(loops);
    const okPerMsAtFullLoad = recorder.ok / (performance.now() - originMs);
    await Promise.all(loops);
    // After a warm-up, calls that complete after the window offset those that were in flight at its start.
    if (spec.warmupMs || dispatcher.isStopped()) return 0;
    // Otherwise use the elapsed time, capped at the time implied by full-concurrency throughput, which excludes stragglers.
    const elapsedMs = performance.now() - originMs;
    const requiredMs = okPerMsAtFullLoad > 0 ? Math.min(elapsedMs, recorder.ok / okPerMsAtFullLoad) : elapsedMs;
    return Math.max(0, requiredMs - spec.durationMs);
  }

  #isFinished(nowMs: number): boolean {
    const { durationMs, maxArrivals = Number.POSITIVE_INFINITY } = this.spec;
    return nowMs >= this.originMs + durationMs || this.#nextIndex >= maxArrivals || this.dispatcher.isStopped();
  }

  /** Negative during the warm-up. Measured indexes are interleaved across generators. */
  #allocateIndex(nowMs: number): number {
    const isMeasured = nowMs >= this.originMs;
    const index = isMeasured ? this.#nextIndex : -1 - this.shard.index - this.#iterationCount * this.shard.count;
    this.#nextIndex += isMeasured ? this.shard.count : 0;
    // Not on a timer: the rest of the last warm-up conversation would be included in the byte counts.
    if (index === this.shard.index) this.onFirstMeasured();
    return index;
  }

  async #waitForRateLimit(maxPerSec: number): Promise<void> {
    const startMs = Math.max(performance.now(), this.#nextStartMs);
    this.#nextStartMs = startMs + (1000 * this.shard.count) / maxPerSec;
    const waitMs = startMs - performance.now();
    if (waitMs > 0) await sleep(Math.min(waitMs, Math.max(0, this.originMs + this.spec.durationMs - performance.now()) + 1));
    // A timer can fire a little early.
    while (performance.now() < startMs && !this.#isFinished(performance.now())) await sleep(1);
  }

  async #runLoop(loopIndex: number): Promise<void> {
    const { dispatcher } = this;
    const { clientIndexes: numbers } = dispatcher.userPool;
    for (;;) {
      if (this.spec.maxPerSec) await this.#waitForRateLimit(this.spec.maxPerSec);
      const nowMs = performance.now();
      if (this.#isFinished(nowMs)) return;
      const index = this.#allocateIndex(nowMs);
      const user = dispatcher.beginArrival(numbers[this.#iterationCount++ % numbers.length] as number, index, nowMs);
      // Each loop uses one connection, regardless of the virtual user that it runs.
      user.client.connectionGroup = loopIndex;
      const failure = await dispatcher.runConversation(this.#random(), user, index, nowMs);
      dispatcher.endArrival(user, index, nowMs, failure);
      // Without a delay, an unreachable server or a cached result would cause a busy loop.
      if (failure?.kind === 'network' || failure?.kind === 'unsent' || user.cache) await sleep(1);
    }
  }
}
