// Compares two sets of samples and gives a verdict for each metric.
import { calculateMean } from '../core/lists.ts';

import { SIGNIFICANCE_LEVEL } from '../metrics/intervals.ts';
import type { KnownEstimate } from '../metrics/measured.ts';
import { derive, isKnown, type Measured } from '../metrics/measured.ts';
import { estimateMean, estimateMeanDifference, MIN_SAMPLES } from '../metrics/statistics.ts';

export const DEFAULT_TOLERANCE = 0.05;

const FAILING_PERCENT = 50;

/** A metric for `compare`. */
export interface ComparisonMetric {
  name: string;
  /** Absent for the whole workload. */
  tool?: string;
  unit: string;
  /** One sample per process, keyed by round. */
  samples: Map<number, number>;
  /** Replaces `samples` for a metric that has its own confidence interval. */
  known?: KnownEstimate;
  higherIsBetter?: boolean;
  /** Compare by absolute difference instead of by ratio. */
  isAdditive?: boolean;
  /** The minimum absolute change. A smaller one is tolerated regardless of its ratio. */
  smallest?: number;
  /** Compared only if the other run has no better metric. */
  isFallback?: boolean;
  /** Multiplies the tolerance. */
  toleranceTimes?: number;
}

export interface MetricPair {
  scenario: string;
  arm: string;
  /** The label of the candidate that is compared with the baseline. */
  subject: string;
  before: ComparisonMetric;
  after: ComparisonMetric;
}

export interface MetricChange extends Omit<MetricPair, 'before' | 'after'> {
  tool?: string;
  metric: string;
  unit: string;
  before: number;
  after: number;
  /** The interval of after minus before. Null with too few samples. */
  low: number | null;
  high: number | null;
  /** The largest tolerated change, in `unit`. */
  tolerated: number;
  isAdditive: boolean;
  verdict: 'regression' | 'improvement' | 'within tolerance' | 'undecided';
  /** If undecided: the approximate factor by which the sample size must grow. Null if it cannot be estimated. */
  needsTimes?: number | null;
  /** The baseline's calls failed, so there is nothing to compare with. */
  isBaselineFailing?: true;
}

export interface SignificanceTestOptions {
  tolerance: number;
  /** The family-wise probability of a false regression over all metrics. It is also the probability of a false pass. */
  errorRate: number;
  /** Samples with the same round were measured together and form a pair. */
  isPaired: boolean;
}

/** Costs and times are compared as logarithms, since a slow host multiplies them. */
function estimateChange({ before, after }: MetricPair, isPaired: boolean, errorRate: number): { base: number; change: Measured } {
  if (before.known && after.known) {
    return {
      base: before.known.value,
      change: derive({ before: before.known, after: after.known }, (inputs) => inputs.after - inputs.before),
    };
  }
  const transformValue = before.isAdditive ? (value: number): number => value : Math.log;
  const rounds = [...before.samples.keys()].filter((round) => after.samples.has(round));
  const getScaledValues = ({ samples }: ComparisonMetric): number[] =>
    (isPaired ? rounds.map((round) => samples.get(round) as number) : [...samples.values()]).map(transformValue);
  const [beforeValues, afterValues] = [getScaledValues(before), getScaledValues(after)];
  const scaled = isPaired
    ? estimateMean(
        afterValues.map((value, index) => value - (beforeValues[index] as number)),
        errorRate,
      )
    : estimateMeanDifference(beforeValues, afterValues, errorRate);
  if (before.isAdditive) return { base: calculateMean(beforeValues), change: scaled };
  const base = Math.exp(calculateMean(beforeValues));
  return { base, change: derive({ scaled }, (inputs) => base * Math.expm1(inputs.scaled)) };
}

type IntervalBounds = [number, number];

/** Any metric can signal a change, which needs the adjusted interval. A pass requires all metrics, so the unadjusted one suffices. */
function classifyChange(
  degradation: number,
  adjustedInterval: IntervalBounds,
  unadjustedInterval: IntervalBounds,
  tolerated: number,
): Pick<MetricChange, 'verdict' | 'needsTimes'> {
  if (adjustedInterval[0] > 0 && degradation > tolerated) return { verdict: 'regression' };
  if (adjustedInterval[1] < 0 && degradation < -tolerated) return { verdict: 'improvement' };
  if (unadjustedInterval[1] <= tolerated) return { verdict: 'within tolerance' };
  // The margin of error shrinks with the square root of the sample size, and must fit between the estimate and the decision boundary.
  const [[lowerBound, upperBound], requiredMargin] =
    degradation > tolerated ? [adjustedInterval, degradation] : [unadjustedInterval, Math.max(tolerated - degradation, tolerated / 2)];
  return { verdict: 'undecided', needsTimes: ((upperBound - lowerBound) / 2 / requiredMargin) ** 2 };
}

/** Of all calls in any one sample, or of one tool's on average. A scenario's calls may fail by design, so only `load` and `compare` count. */
function hasFailingBaseline({ scenario, before: { name, tool, samples } }: MetricPair): boolean {
  if (name !== 'errors' || !['load', 'compare'].includes(scenario)) return false;
  const percents = [...samples.values()];
  return (tool === undefined ? Math.max(...percents) : calculateMean(percents)) >= FAILING_PERCENT;
}

/** In the wide interval each figure gets an equal share of the error rate (Bonferroni). Only one side of an interval decides a gate. */
export function evaluateChanges(pairs: MetricPair[], { tolerance, errorRate, isPaired }: SignificanceTestOptions): MetricChange[] {
  const testedMetricCount = pairs.filter(({ before, after }) => Math.min(before.samples.size, after.samples.size) >= MIN_SAMPLES).length;
  const failingTools = pairs.filter(hasFailingBaseline).map(({ before }) => before.tool);
  return pairs.flatMap((pair): MetricChange[] => {
    const { before: metric, after: _after, ...labels } = pair;
    const estimateWithBonferroni = (figures: number) =>
      estimateChange(pair, isPaired, Math.min(SIGNIFICANCE_LEVEL, (2 * errorRate) / figures));
    const [{ base, change }, { change: unadjustedChange }] = [
      estimateWithBonferroni(Math.max(1, testedMetricCount)),
      estimateWithBonferroni(1),
    ];
    if (!isKnown(change) || !isKnown(unadjustedChange)) return [];
    const { tool, name, unit, isAdditive = false, smallest = 0, toleranceTimes = 1, higherIsBetter } = metric;
    const tolerated = Math.max(smallest, tolerance * toleranceTimes * base);
    const figures = { ...labels, tool, metric: name, unit, before: base, after: base + change.value, tolerated, isAdditive };
    if (failingTools.includes(undefined) || failingTools.includes(tool))
      return [{ ...figures, low: null, high: null, verdict: 'undecided', needsTimes: null, isBaselineFailing: true }];
    const [adjustedInterval, unadjustedInterval] = [change.interval, unadjustedChange.interval];
    if (!adjustedInterval || !unadjustedInterval) return [{ ...figures, low: null, high: null, verdict: 'undecided', needsTimes: null }];
    const toLossInterval = ([low, high]: IntervalBounds): IntervalBounds => (higherIsBetter ? [-high, -low] : [low, high]);
    const classification = classifyChange(
      higherIsBetter ? -change.value : change.value,
      toLossInterval(adjustedInterval),
      toLossInterval(unadjustedInterval),
      tolerated,
    );
    const [low, high] = classification.verdict === 'within tolerance' ? unadjustedInterval : adjustedInterval;
    return [{ ...figures, low, high, ...classification }];
  });
}

/** Pairs the metrics that both the baseline and the candidate have. */
export const pairMetrics = (
  labels: Omit<MetricPair, 'before' | 'after'>,
  baselineMetrics: ComparisonMetric[],
  candidateMetrics: ComparisonMetric[],
): MetricPair[] =>
  baselineMetrics.flatMap((before) => {
    const after = candidateMetrics.find(({ name, tool }) => name === before.name && tool === before.tool);
    return after && !(before.isFallback && after.isFallback) ? [{ ...labels, before, after }] : [];
  });
