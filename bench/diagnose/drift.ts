// Detects a service time that grows as the server runs.

import { formatCount, formatDuration, formatList } from '../core/format.ts';
import type { Histogram } from '../core/histogram.ts';
import { sumValues } from '../core/lists.ts';
import type { LoadResult } from '../core/records.ts';
import { mergeToolLatency } from '../core/tool-metrics.ts';
import type { Diagnosis } from './diagnosis.ts';

const MIN_GROWTH_FACTOR = 1.5;
/** A checkpoint must lie this far from both ends. A single step, as when a table first fills, is not drift. */
const MIN_STEP_FACTOR = 1.12;
/** Smaller changes are within the noise of a host. */
const MIN_GROWTH_MS = 3;
/** About one false positive in 2,000 comparisons. */
const MIN_Z_SCORE = 3.3;
const FAR_SLOWER_FACTOR = 8;

/** The z-score of the Mann-Whitney test that `later` is slower than `earlier`. */
function computeRankScore(earlier: Histogram, later: Histogram): number {
  const slowerPairCount = sumValues(earlier.buckets().map(({ ms, count }) => count * later.countAbove(ms)));
  const pairCount = earlier.count * later.count;
  return (slowerPairCount - pairCount / 2) / Math.sqrt((pairCount * (earlier.count + later.count + 1)) / 12);
}

/** One client's calls, and the number of calls that the process had served before them. */
export interface Checkpoint {
  load: LoadResult;
  servedCount: number;
}

interface ToolCheckpoint {
  servedCount: number;
  latency: Histogram;
  medianMs: number;
}

/** Returns the history of each tool that is significantly slower at the last checkpoint than at the first. */
function findSlowedTools(
  checkpoints: Checkpoint[],
): { tool: string; points: ToolCheckpoint[]; first: ToolCheckpoint; last: ToolCheckpoint }[] {
  return Object.keys(checkpoints.at(-1)?.load.tools ?? {}).flatMap((tool) => {
    const points = checkpoints.flatMap(({ load, servedCount }) => {
      const latency = mergeToolLatency([load], tool);
      return latency.count > 0 ? { servedCount, latency, medianMs: latency.getQuantileMs(0.5) } : [];
    });
    const [first, last] = [points[0], points.at(-1)];
    if (!first || !last || last.medianMs <= Math.max(MIN_GROWTH_FACTOR * first.medianMs, first.medianMs + MIN_GROWTH_MS)) return [];
    // A tool that has become very slow leaves time for too few calls for the rank test.
    const isFarSlower = last.latency.getQuantileMs(0) > FAR_SLOWER_FACTOR * first.latency.getQuantileMs(1);
    return isFarSlower || computeRankScore(first.latency, last.latency) > MIN_Z_SCORE ? { tool, points, first, last } : [];
  });
}

export const hasSlowedDown = (checkpoints: Checkpoint[]): boolean => findSlowedTools(checkpoints).length > 0;

/** `checkpoints` are from one process, in order. */
export function diagnoseLatencyDrift(checkpoints: Checkpoint[]): Diagnosis[] {
  return findSlowedTools(checkpoints).flatMap(({ tool, points, first, last }): Diagnosis[] => {
    const isGradual = points.some(
      ({ medianMs }) => medianMs > MIN_STEP_FACTOR * first.medianMs && last.medianMs > MIN_STEP_FACTOR * medianMs,
    );
    if (!isGradual) return [];
    const steps = points.map(({ medianMs, servedCount }) => `${formatDuration(medianMs)} after ${formatCount(servedCount, 'call')}`);
    return [
      {
        id: 'latency-drift',
        tool,
        value: (1000 * (last.medianMs - first.medianMs)) / (last.servedCount - first.servedCount),
        unit: 'ms per 1,000 calls',
        evidence: `With one call at a time, the median latency of "${tool}" kept rising: ${formatList(steps)}.`,
        fix: 'Look for state that grows with each call, such as a list that is scanned or a table with no index.',
      },
    ];
  });
}
