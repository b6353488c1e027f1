import { createUsageError } from '../core/errors.ts';
import { Histogram } from '../core/histogram.ts';
import type { Objectives } from '../core/records.ts';
import { sumToolMetrics } from '../core/tool-metrics.ts';
import { type CallStats, failedCalls, getToolGoodputPerSec, goodputPerSec } from '../metrics/calls.ts';

export const DEFAULT_MAX_ERROR_SHARE = 0.001;

const THRESHOLD_PATTERN = /^(?:(.+):)?\s*([\w.]+)\s*(<=?|>=?)\s*(\d+(?:\.\d+)?)\s*(ms|s|us|%|\/s)?$/;
const UNIT_SCALES: Record<string, Record<string, number>> = {
  latency: { us: 0.001, ms: 1, s: 1000 },
  errors: { '%': 1 },
  goodput: { '/s': 1, '': 1 },
};

/** `p75`, `p99.9`, `p999` or `max`. Undefined for any other name. */
export function parseQuantile(metric: string): number | undefined {
  if (metric === 'max') return 1;
  const percentile = Number(/^p(\d\d?(?:\.\d+)?)$/.exec(metric.replace(/^p99(9+)$/, 'p99.$1'))?.[1]);
  return percentile > 0 ? Number((percentile / 100).toPrecision(12)) : undefined;
}

export interface Threshold {
  text: string;
  step: string | undefined;
  /** Tools that a rule about all calls leaves out. */
  excludedTools?: string[];
  metric: string;
  operator: string;
  /** In ms, percent or calls per second. */
  limit: number;
}

export function parseThreshold(text: string): Threshold {
  const [, step, metric = '', operator = '', limitText, unit = ''] = THRESHOLD_PATTERN.exec(text.trim()) ?? [];
  const scale = UNIT_SCALES[parseQuantile(metric) === undefined ? metric : 'latency']?.[unit];
  if (typeof scale !== 'number' || metric === 'latency') {
    throw createUsageError(
      `--threshold "${text}" has invalid syntax. Write it like 'p99<50ms', 'errors<1%', 'goodput>100' or, for one tool, 'search:p90<1s'.`,
    );
  }
  return { text, step: step?.trim(), metric, operator, limit: Number(limitText) * scale };
}

export const formatErrorLimit = (maxErrorShare: number): string => `errors<=${Number((maxErrorShare * 100).toPrecision(6))}%`;

/** The user's rules, and the limit on errors for every call that no rule on errors covers. Gates and searches both start from these. */
export function resolveThresholds({ thresholds, maxErrorShare }: Pick<Objectives, 'thresholds' | 'maxErrorShare'>): Threshold[] {
  const given = thresholds.map(parseThreshold);
  const errorRules = given.filter(({ metric, operator }) => metric === 'errors' && operator.startsWith('<'));
  if (errorRules.some(({ step }) => step === undefined)) return given;
  const excludedTools = errorRules.length > 0 ? errorRules.map(({ step }) => step as string) : undefined;
  return [...given, { ...parseThreshold(formatErrorLimit(maxErrorShare)), excludedTools }];
}

export interface ThresholdResult {
  threshold: string;
  /** Null if the percentile falls among the failed calls, or if there were no calls. */
  value: number | null;
  unit: string;
  callCount: number;
  /** Null where there were no calls. */
  held: boolean | null;
}

export function evaluateThreshold({ text, step, excludedTools, metric, operator, limit }: Threshold, load: CallStats): ThresholdResult {
  const covered = Object.entries(load.tools).flatMap(([name, metrics]) =>
    name === (step ?? name) && !excludedTools?.includes(name) ? metrics : [],
  );
  const { latency, failed } =
    step || excludedTools ? sumToolMetrics(covered) : { latency: load.histograms.latency, failed: failedCalls(load) };
  const histogram = Histogram.merge([latency]);
  const callCount = failed + histogram.count;
  const value =
    { errors: (100 * failed) / callCount, goodput: step ? getToolGoodputPerSec(load, step) : goodputPerSec(load) }[metric] ??
    histogram.getQuantileMs(parseQuantile(metric) as number, failed);
  const passed = { '<': value < limit, '<=': value <= limit, '>': value > limit, '>=': value >= limit }[operator] === true;
  const unit = { errors: '%', goodput: '/s' }[metric] ?? ' ms';
  return { threshold: text, value: Number.isFinite(value) ? value : null, unit, callCount, held: callCount > 0 ? passed : null };
}
