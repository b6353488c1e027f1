// Detects results that come from a cache, because the workload repeats its arguments.

import { formatCount, formatDuration } from '../core/format.ts';
import type { Histogram } from '../core/histogram.ts';
import type { Diagnosis } from './diagnosis.ts';

/** A repeat at least this many times as fast as a first use is a cache hit. */
const MIN_SPEEDUP = 3;
const MIN_SAVING_MS = 3;
/** With one sample of a first use, which may also be a cold start, the gap must be wider. */
const SINGLE_SAMPLE = { minSpeedup: 10, minLatencyMs: 50 };

export const isCacheHit = (firstUseMs: number, repeatMs: number): boolean =>
  firstUseMs > MIN_SPEEDUP * repeatMs && firstUseMs > repeatMs + MIN_SAVING_MS;

export const isFirstCallLatencyOutlier = (firstCallMs: number, repeats: Histogram): boolean =>
  firstCallMs >
  Math.max(SINGLE_SAMPLE.minLatencyMs, SINGLE_SAMPLE.minSpeedup * repeats.getQuantileMs(0.5), MIN_SPEEDUP * repeats.getQuantileMs(0.9));

export interface CacheEvidence {
  tool: string;
  firstUseMs: number;
  repeatMs: number;
  /** The size of the data file. Absent for constant arguments. */
  rowCount?: number;
  /** False where a cold start explains the first call equally well. */
  isProven: boolean;
}

export function diagnoseCachedArguments({ tool, firstUseMs, repeatMs, rowCount, isProven }: CacheEvidence): Diagnosis {
  const timings = `"${tool}" took ${formatDuration(firstUseMs)} with new arguments and ${formatDuration(repeatMs)} with repeated ones`;
  const cause = rowCount
    ? `, and the search used up the data file’s ${formatCount(rowCount, 'row')}, so further calls would measure a cache.`
    : isProven
      ? ', so these constant arguments would measure a cache.'
      : '. The cause is a cache or a cold start, which are indistinguishable with constant arguments.';
  const remedy = rowCount ? 'Add distinct rows to the data file' : 'Vary the arguments with a data file, {{uuid}} or {{index}}';
  return {
    id: 'cached-arguments',
    tool,
    value: firstUseMs / repeatMs,
    unit: 'times faster',
    evidence: timings + cause,
    fix: `${remedy}. If real clients repeat them as often, pass --repeats-intended or set "repeatsIntended: true" in the workload.`,
  };
}
