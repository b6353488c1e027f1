// The latency and error objectives that define capacity.
import { createUsageError } from '../core/errors.ts';
import type { Objectives } from '../core/records.ts';
import type { Threshold } from '../judging/thresholds.ts';
import { parseQuantile, parseThreshold, resolveThresholds } from '../judging/thresholds.ts';

/** At most `allowedShare` of the calls may violate an objective. A call violates it by failing or by exceeding `limitMs`. */
export interface Objective {
  /** As the user wrote it. */
  text: string;
  /** Undefined if the objective applies to all calls. */
  tool?: string;
  excludedTools?: string[];
  /** Absent where only failures count. */
  limitMs?: number;
  allowedShare: number;
}

/** Undefined for a threshold that can only gate a run, such as one on `max` or `goodput`. */
function convertThreshold({ text, step: tool, excludedTools, metric, operator, limit }: Threshold): Objective | undefined {
  const quantile = parseQuantile(metric) ?? 1;
  if (!operator.startsWith('<')) return undefined;
  if (metric === 'errors') return { text, tool, excludedTools, allowedShare: limit / 100 };
  return quantile < 1 ? { text, tool, limitMs: limit, allowedShare: Number((1 - quantile).toPrecision(10)) } : undefined;
}

export function requireSearchableThresholds(thresholds: string[]): void {
  const gateOnly = thresholds.find((text) => !convertThreshold(parseThreshold(text)));
  if (gateOnly !== undefined)
    throw createUsageError(
      `--threshold "${gateOnly}" cannot set a capacity. Give an upper limit on a percentile or on errors, such as 'p99.9<1s' or 'errors<1%'.`,
    );
}

export const parseObjectives = (objective: Pick<Objectives, 'thresholds' | 'maxErrorShare'>): Objective[] =>
  resolveThresholds(objective).flatMap((threshold) => convertThreshold(threshold) ?? []);

/** The search tells entries of the mix that call the same tool apart as "name #1", "name #2" and so on. */
export const getBaseToolName = (name: string): string => name.replace(/ #\d+$/, '');

export const isToolCovered = ({ tool, excludedTools }: Objective, name: string): boolean =>
  (tool === undefined || tool === name || tool === getBaseToolName(name)) &&
  !excludedTools?.some((excluded) => excluded === name || excluded === getBaseToolName(name));

/** Minimum sample count at which zero violations confirm the objective at 95% confidence (the rule of three). */
export const getMinSampleCount = ({ allowedShare, limitMs }: Objective): number =>
  limitMs === undefined ? 0 : Math.ceil(3 / allowedShare);

/** Such as "search's p95". */
export const formatObjectiveMetric = ({ tool, allowedShare }: Objective): string =>
  `${tool ? `${tool}'s` : 'the'} p${Number((100 * (1 - allowedShare)).toFixed(4))}`;
