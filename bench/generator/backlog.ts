// Estimates how much longer a server took to complete an open loop's calls than the period over which they were scheduled.
import { Histogram, type SerializedHistogram } from '../core/histogram.ts';
import { sumValues } from '../core/lists.ts';

/** Calls in the first and last windows. With no queue, the false positive rate is under 1/10,000 for 10 calls and 1/250 for 5. */
const WINDOW_CALL_COUNT = 10;
const MIN_WINDOW_CALL_COUNT = 5;
/** A constant-latency tool triggers the rank test on any small drift, so a backlog below this share of the duration is ignored. */
const MIN_BACKLOG_SHARE = 0.02;

interface SampleWindow {
  latency: Histogram;
  /** The mean scheduled time of its calls. */
  dueMs: number;
  indexes: number[];
}

/** Takes `slices` in order until they contain `callCount` calls. */
function collectWindow(slices: { index: number; latency: Histogram }[], callCount: number, sliceMs: number): SampleWindow {
  const selectedSlices: typeof slices = [];
  let count = 0;
  for (const slice of slices) {
    if (count >= callCount) break;
    selectedSlices.push(slice);
    count += slice.latency.count;
  }
  return {
    latency: Histogram.merge(selectedSlices.map(({ latency }) => latency.save())),
    dueMs: (sumValues(selectedSlices.map(({ index, latency }) => (index + 0.5) * latency.count)) / count) * sliceMs,
    indexes: selectedSlices.map(({ index }) => index),
  };
}

/**
 * Estimates one tool's backlog from its per-slice histograms. Without a backlog, completions span as long as arrivals, at any latency.
 * A backlog is reported only if the p10 latency of the last calls exceeds the p90 of the first: a rank test that assumes no
 * particular distribution. The growth in median latency between the two windows is then extrapolated to the whole load.
 */
export function estimateBacklogMs(bySlice: (SerializedHistogram | undefined)[], sliceMs: number, durationMs: number): number {
  const slices = bySlice.flatMap((saved, index) => (saved?.buckets.length ? [{ index, latency: Histogram.merge([saved]) }] : []));
  const callCount = Math.min(WINDOW_CALL_COUNT, Math.floor(sumValues(slices.map(({ latency }) => latency.count)) / 2));
  if (callCount < MIN_WINDOW_CALL_COUNT) return 0;
  const first = collectWindow(slices, callCount, sliceMs);
  const last = collectWindow(slices.filter(({ index }) => !first.indexes.includes(index)).reverse(), callCount, sliceMs);
  if (last.latency.count < MIN_WINDOW_CALL_COUNT || last.latency.getQuantileMs(0.1) <= first.latency.getQuantileMs(0.9)) return 0;
  const latencyGrowthMs = last.latency.getQuantileMs(0.5) - first.latency.getQuantileMs(0.5);
  const spanMs = Math.min(durationMs, (Math.max(...last.indexes) + 1) * sliceMs) - Math.min(...first.indexes) * sliceMs;
  const extrapolatedMs = (latencyGrowthMs * spanMs) / (last.dueMs - first.dueMs);
  return extrapolatedMs < MIN_BACKLOG_SHARE * durationMs ? 0 : extrapolatedMs;
}
