import { createRange } from '../core/lists.ts';
import type { LoadResult, Slice } from '../core/records.ts';
import { mergeToolLatency, mergeToolMetrics } from '../core/tool-metrics.ts';
import { type CallStats, count, countCompletedCalls, mergeCounts } from './calls.ts';

const CALLS_PER_WINDOW = 100;
const WINDOW_COUNT_LIMITS = { min: 10, max: 120 };

export interface TimeWindow extends CallStats {
  fromMs: number;
}

/** Aggregates `slices` into the call statistics that thresholds are evaluated on. */
export function aggregateSlices(slices: Pick<Slice, 'counts' | 'tools'>[], durationMs: number): CallStats {
  return {
    ...mergeCounts(slices),
    tools: mergeToolMetrics(slices),
    histograms: { latency: mergeToolLatency(slices).save() },
    durationMs,
    drainMs: {},
  };
}

export function splitIntoWindows(load: LoadResult): TimeWindow[] {
  const { slices, sliceMs, durationMs } = load;
  const windowCount = Math.min(WINDOW_COUNT_LIMITS.max, Math.max(WINDOW_COUNT_LIMITS.min, countCompletedCalls(load) / CALLS_PER_WINDOW));
  const slicesPerWindow = Math.ceil(slices.length / windowCount);
  return createRange(Math.ceil(slices.length / slicesPerWindow) || 0).map((index) => {
    const fromMs = index * slicesPerWindow * sliceMs;
    return {
      fromMs,
      ...aggregateSlices(
        slices.slice(index * slicesPerWindow, (index + 1) * slicesPerWindow),
        Math.min(slicesPerWindow * sliceMs, durationMs - fromMs),
      ),
    };
  });
}

/** Successful calls by the slice in which their reply came. Slices count calls by when they were due, which hides a queue. */
export function countResponsesBySlice({ slices, sliceMs }: LoadResult): number[] {
  const responseCounts = slices.map(() => 0);
  const addResponses = (index: number, calls: number): void => {
    if (index < responseCounts.length) (responseCounts[index] as number) += calls;
  };
  for (const [dueIndex, slice] of slices.entries()) {
    const latency = mergeToolLatency([slice]);
    // Calls with no recorded latency count where they were due.
    addResponses(dueIndex, count(slice, 'ok') - latency.count);
    for (const bucket of latency.buckets()) {
      // Due times are spread evenly over a slice, so replies with equal latency span two slices.
      const [sliceOffset, fraction] = [Math.floor(bucket.ms / sliceMs), (bucket.ms / sliceMs) % 1];
      addResponses(dueIndex + sliceOffset, bucket.count * (1 - fraction));
      addResponses(dueIndex + sliceOffset + 1, bucket.count * fraction);
    }
  }
  return responseCounts;
}

export const hasSliceHistograms = ({ slices }: LoadResult): boolean =>
  slices.every((slice) => count(slice, 'ok') === 0 || Object.keys(slice.tools).length > 0);
