// The metrics that generators stream during a load phase, and the interface for their consumers.
import type { SerializedHistogram } from './histogram.ts';
import type { LoadResult, Slice } from './records.ts';

/** The metadata of a load phase, available when it starts. */
export type LoadStart = Pick<
  LoadResult,
  'protocolVersion' | 'ratePerSec' | 'concurrency' | 'stages' | 'clients' | 'durationMs' | 'sliceMs'
> & {
  /** The start of the measurement window. */
  originEpochMs: number;
};

/** An additive update to a slice. Calls belong to the slice of their scheduled time, but may complete much later. */
export interface SliceDelta extends Omit<Slice, 'p50Ms' | 'p99Ms'> {
  index: number;
}

/** The metrics that one generator has recorded since its previous batch. */
export interface MetricsBatch {
  /** Elapsed time in the measurement window. */
  elapsedMs: number;
  slices: SliceDelta[];
  /** Histograms that are not kept per slice. */
  histograms: Record<string, SerializedHistogram>;
  firstFailures: LoadResult['firstFailures'];
}

/** Implemented by the run directory writer and the progress line. `add` is called about once a second per generator. */
export interface MetricsOutput {
  start(load: LoadStart): void;
  add(batch: MetricsBatch): void;
  stop(): void;
}
