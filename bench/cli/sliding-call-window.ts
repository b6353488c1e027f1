import type { MetricsBatch } from '../core/output.ts';
import type { CallStats } from '../metrics/calls.ts';
import { aggregateSlices } from '../metrics/windows.ts';

const WINDOW_MS = 2900;

/** Sliding window of the calls completed in the last `WINDOW_MS`, across all generators. */
export class SlidingCallWindow {
  #batches: MetricsBatch[] = [];
  #windowStartMs = 0;

  add(batch: MetricsBatch): CallStats {
    const isExpired = ({ elapsedMs }: MetricsBatch): boolean => elapsedMs <= batch.elapsedMs - WINDOW_MS;
    this.#windowStartMs = Math.max(this.#windowStartMs, ...this.#batches.filter(isExpired).map(({ elapsedMs }) => elapsedMs));
    this.#batches = [...this.#batches.filter((buffered) => !isExpired(buffered)), batch];
    return aggregateSlices(
      this.#batches.flatMap(({ slices }) => slices),
      batch.elapsedMs - this.#windowStartMs,
    );
  }
}
