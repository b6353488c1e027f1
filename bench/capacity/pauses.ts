// Finds whole-process pauses, such as garbage collections, in the intervals during which no response arrived.

import { Histogram } from '../core/histogram.ts';
import { createRange, sumValues } from '../core/lists.ts';
import type { LoadResult } from '../core/records.ts';
import { count, mergeHistograms } from '../metrics/calls.ts';
import type { Pause, ToolModel } from './model.ts';

const MIN_PAUSE_COUNT = 3;
/** With fewer calls in flight, a closed loop is often silent because they are all slow. */
const MIN_IN_FLIGHT_COUNT = 2.7;
/** Rarer pauses affect no common percentile, and may be the host's. */
const MIN_PAUSED_SHARE = 0.005;
/** A pause must exceed the median latency by this factor, or synchronized clients would look like one. */
const MIN_LATENCY_FACTOR = 2;
/**
 * A pause delays every call at once, so the server is silent for as large a share of the time as one client spends in slow calls.
 * Slow calls that are independent fill two or more slots at once for at most the square of that share.
 */
const MIN_SILENCE = { ofSlowShare: 0.45, ofSquaredSlowShare: 1.8 };
/** In an open loop, an interval in which this many calls were due is not silent by chance. */
const MIN_ARRIVALS_PER_PAUSE = 5;
/** Calls have not queued if their median latency is within this factor of the lowest. */
const UNQUEUED_FACTOR = 1.3;

const sumDurationsAboveMs = (histogram: Histogram, thresholdMs: number): number =>
  sumValues(histogram.buckets().map(({ ms, count }) => (ms > thresholdMs ? ms * count : 0)));

/** `loads` must be of one tool, since another tool may block the server. That tool must run at least two calls at a time. */
export function fitPause(loads: LoadResult[]): Pause | undefined {
  const summaries = loads.map((load) => ({
    load,
    medianMs: mergeHistograms([load]).getQuantileMs(0.5),
    silences: mergeHistograms([load], 'silence'),
    inFlightCount: sumDurationsAboveMs(mergeHistograms([load]), 0) / load.durationMs,
  }));
  const lowestMedianMs = Math.min(...summaries.map(({ medianMs }) => medianMs || Number.POSITIVE_INFINITY));
  const unqueued = mergeHistograms(
    summaries.flatMap(({ load, medianMs }) => (load.concurrency && medianMs < UNQUEUED_FACTOR * lowestMedianMs ? load : [])),
  );

  function measurePauses(thresholdMs: number): Pause | undefined {
    // An event loop with a long queue responds in batches, so a closed loop counts only if its calls are much shorter than a pause.
    const observed = summaries.filter(
      ({ load: { ratePerSec = 0 }, medianMs, inFlightCount }) =>
        MIN_LATENCY_FACTOR * medianMs <= thresholdMs &&
        ((!ratePerSec && inFlightCount > MIN_IN_FLIGHT_COUNT) || (ratePerSec * thresholdMs) / 1000 > MIN_ARRIVALS_PER_PAUSE),
    );
    const sumPerGenerator = (getValue: (silences: Histogram) => number): number =>
      sumValues(observed.map(({ load, silences }) => getValue(silences) / Math.max(1, load.generator.count)));
    const pauseCount = sumPerGenerator((silences) => silences.countAbove(thresholdMs));
    const pausedMs = sumPerGenerator((silences) => sumDurationsAboveMs(silences, thresholdMs));
    const observedMs = sumValues(observed.map(({ load }) => load.durationMs));
    const slowShare = sumDurationsAboveMs(unqueued, thresholdMs) / sumDurationsAboveMs(unqueued, 0);
    const minShare = Math.max(MIN_PAUSED_SHARE, MIN_SILENCE.ofSlowShare * slowShare, MIN_SILENCE.ofSquaredSlowShare * slowShare ** 2);
    // Each silent interval also contains the ordinary gap between two responses.
    const usualGapMs = observedMs / sumValues(observed.map(({ load }) => count(load, 'ok')));
    if (pauseCount < MIN_PAUSE_COUNT || !(pausedMs > minShare * observedMs)) return undefined;
    return { everyMs: observedMs / pauseCount, durationMs: Math.max(thresholdMs, pausedMs / pauseCount - usualGapMs), thresholdMs };
  }

  const longestMs = mergeHistograms(loads, 'silence').getQuantileMs(1);
  for (let thresholdMs = MIN_LATENCY_FACTOR * lowestMedianMs; thresholdMs < longestMs; thresholdMs *= 1.25) {
    const pause = measurePauses(thresholdMs);
    // Ordinary gaps between responses lie just above a low threshold, and would shorten the mean.
    if (pause) return measurePauses(Math.max(thresholdMs, pause.durationMs / 2)) ?? pause;
  }
  return undefined;
}

/** The simulation adds the pauses itself, so service times must not contain them. */
export function removePausedCalls(tool: ToolModel, { thresholdMs }: Pause): ToolModel {
  const [measured, unpaused] = [Histogram.merge([tool.latency]), new Histogram()];
  if (MIN_LATENCY_FACTOR * measured.getQuantileMs(0.5) >= thresholdMs) return tool;
  for (const { ms, count } of measured.buckets()) if (ms <= thresholdMs) for (const _ of createRange(count)) unpaused.record(ms);
  return { ...tool, latency: unpaused.save() };
}
