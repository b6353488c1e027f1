import { performance } from 'node:perf_hooks';

/** The typical overshoot of `Atomics.wait`. */
const WAKEUP_LATENCY_MS = 0.05;
/** Commands and timers are blocked while the thread sleeps. */
const MAX_SLEEP_MS = 20;
/** A timer fires about 0.6 ms late, which is 1% of a call of this duration. */
const SLOW_CALL_MS = 60;
/** Below this latency, responses wake the event loop often enough to replace a precise timer. */
const FAST_CALL_MS = 0.4;
/** Short sleeps replace timers within `thresholdMs` of the due time. Each may delay a response, so `shareOfCall` caps its length. */
const MICRO_SLEEP = { thresholdMs: 2.2, minMs: 0.05, shareOfCall: 0.01 };
/** A lagging generator sends at most this many more calls per tick than just completed. Each needs a connection, which adds lag. */
const MAX_BURST = 8;
/** The smoothing factor of the exponential moving averages of latency. */
const SMOOTHING_FACTOR = 0.02;

const sleepCell = new Int32Array(new SharedArrayBuffer(4));

/**
 * Calls `dispatchItem` for each item at `originMs + dueMs` on the `performance.now()` clock, and never earlier. Timers are too coarse,
 * and a blocked thread cannot read responses. So it blocks for the exact time while no call is in flight, and otherwise uses the
 * cheapest wait strategy that is precise enough for the observed latency.
 */
export class Pacer<Item extends { dueMs: number }> {
  readonly #completion = Promise.withResolvers<void>();
  readonly done = this.#completion.promise;
  #next: IteratorResult<Item>;
  #inFlight = 0;
  #endedSinceTick = 0;
  #meanMs = 1;
  /** Approximates a low percentile, so that the fastest tool in a mix determines the wait strategy. */
  #lowLatencyMs = 1;
  #timer: NodeJS.Timeout | undefined;
  #timerMs = 0;
  #hasImmediate = false;

  constructor(
    private readonly items: Iterator<Item>,
    private readonly originMs: number,
    private readonly dispatchItem: (item: Item, lagMs: number) => void,
    private readonly isStopped: () => boolean,
  ) {
    this.#next = items.next();
    this.#scheduleTick();
  }

  /** Must be called once for each dispatched item, when it completes. */
  onEnded(latencyMs: number): void {
    this.#inFlight--;
    this.#meanMs += SMOOTHING_FACTOR * (Math.min(latencyMs, 10 * this.#meanMs) - this.#meanMs);
    this.#lowLatencyMs += (latencyMs < this.#lowLatencyMs ? 0.5 : SMOOTHING_FACTOR) * (latencyMs - this.#lowLatencyMs);
    this.#endedSinceTick++;
    if (this.#inFlight === 0) this.#runTick();
    // Back-to-back sends wake the server only once, so batching overdue calls is cheaper.
    else if (this.#getWaitMs() <= 0) this.#scheduleTick();
  }

  #getWaitMs(): number {
    return this.#next.done ? 0 : this.originMs + this.#next.value.dueMs - performance.now();
  }

  readonly #runTick = (): void => {
    const burstLimit = this.#endedSinceTick + MAX_BURST;
    this.#endedSinceTick = 0;
    if (this.#inFlight === 0) this.#sleepUntilDue();
    for (let burst = 0; burst < burstLimit && !this.#next.done && !this.isStopped(); burst++) {
      const waitMs = this.#getWaitMs();
      if (waitMs > 0) {
        this.#scheduleWakeup(waitMs);
        return;
      }
      const { value } = this.#next;
      this.#next = this.items.next();
      this.#inFlight++;
      this.dispatchItem(value, -waitMs);
    }
    if (this.#next.done || this.isStopped()) this.#completion.resolve();
    else this.#scheduleTick();
  };

  #sleepUntilDue(): void {
    let waitMs = this.#getWaitMs();
    if (waitMs > MAX_SLEEP_MS || this.isStopped()) return;
    for (; waitMs > 0; waitMs = this.#getWaitMs())
      if (waitMs > WAKEUP_LATENCY_MS) Atomics.wait(sleepCell, 0, 0, waitMs - WAKEUP_LATENCY_MS);
  }

  #scheduleWakeup(waitMs: number): void {
    if (this.#inFlight === 0) this.#setTimer(Math.max(1, Math.floor(waitMs - MAX_SLEEP_MS / 2)));
    else if (this.#lowLatencyMs >= SLOW_CALL_MS) this.#setTimer(Math.ceil(waitMs));
    // The timer is only a fallback in case no response arrives.
    else if (this.#meanMs < FAST_CALL_MS) this.#setTimer(Math.max(1, Math.floor(waitMs)));
    else if (waitMs > MICRO_SLEEP.thresholdMs + 1) this.#setTimer(Math.floor(waitMs - MICRO_SLEEP.thresholdMs));
    else this.#scheduleTick(true);
  }

  #setTimer(waitMs: number): void {
    const cappedMs = Math.min(waitMs, 5 * MAX_SLEEP_MS);
    if (this.#timer && cappedMs === this.#timerMs) {
      this.#timer.refresh();
      return;
    }
    clearTimeout(this.#timer);
    [this.#timer, this.#timerMs] = [setTimeout(this.#runTick, cappedMs), cappedMs];
  }

  /** Schedules a tick for after the event loop has read the pending responses. */
  #scheduleTick(shouldSleep = false): void {
    if (this.#hasImmediate) return;
    this.#hasImmediate = true;
    setImmediate(() => {
      this.#hasImmediate = false;
      const sleepMs = Math.min(
        this.#getWaitMs() - WAKEUP_LATENCY_MS,
        Math.max(MICRO_SLEEP.minMs, MICRO_SLEEP.shareOfCall * this.#lowLatencyMs),
      );
      if (shouldSleep && sleepMs > 0 && this.#inFlight > 0) Atomics.wait(sleepCell, 0, 0, sleepMs);
      this.#runTick();
    });
  }
}
