import tQuantile from '@stdlib/stats-base-dists-t-quantile';
import { calculateMean, sumValues } from '../core/lists.ts';
import { getSquaredStandardError, getWilsonInterval, SIGNIFICANCE_LEVEL } from './intervals.ts';
import { createPointEstimate, createUnknownEstimate, isUnknown, type Measured } from './measured.ts';

export const MIN_SAMPLES = 3;

function createTInterval(value: number, variance: number, degreesOfFreedom: number, n: number, errorRate = SIGNIFICANCE_LEVEL): Measured {
  if (n === 0) return createUnknownEstimate('no-calls');
  if (n < MIN_SAMPLES || !Number.isFinite(value)) return createPointEstimate(value, n);
  const margin = variance === 0 ? 0 : tQuantile(1 - errorRate / 2, degreesOfFreedom) * Math.sqrt(variance);
  return { value, interval: [value - margin, value + margin], n };
}

/** Student's t interval for the mean. Assumes independent, near-normal samples, so pass one value per process, never per call. */
export const estimateMean = (values: number[], errorRate = SIGNIFICANCE_LEVEL): Measured =>
  createTInterval(calculateMean(values), getSquaredStandardError(values), values.length - 1, values.length, errorRate);

/** The geometric mean with its t interval, for costs, which a slow host multiplies. */
export function estimateGeometricMean(values: number[]): Measured {
  const logs = estimateMean(values.map(Math.log));
  if (isUnknown(logs)) return logs;
  return { value: Math.exp(logs.value), interval: logs.interval && [Math.exp(logs.interval[0]), Math.exp(logs.interval[1])], n: logs.n };
}

/** Welch's interval (1947) for the mean of `after` minus that of `before`. It does not assume equal variances. */
export function estimateMeanDifference(before: number[], after: number[], errorRate = SIGNIFICANCE_LEVEL): Measured {
  const [a, b] = [getSquaredStandardError(before), getSquaredStandardError(after)];
  const degreesOfFreedom = (a + b) ** 2 / (a ** 2 / (before.length - 1) + b ** 2 / (after.length - 1));
  return createTInterval(
    calculateMean(after) - calculateMean(before),
    a + b,
    degreesOfFreedom,
    Math.min(before.length, after.length),
    errorRate,
  );
}

export const estimateProportion = (count: number, total: number): Measured =>
  total > 0 ? { value: count / total, interval: getWilsonInterval(count, total), n: total, count } : createUnknownEstimate('no-calls');

/** The difference of two proportions, `treatment` minus `control`, by Newcombe's square-and-add method (1998). */
export function estimateProportionDifference(treatment: Measured, control: Measured): Measured {
  if (isUnknown(treatment)) return treatment;
  if (isUnknown(control)) return control;
  const value = treatment.value - control.value;
  if (!treatment.interval || !control.interval) return createPointEstimate(value, treatment.n);
  const lowerMargin = Math.hypot(treatment.value - treatment.interval[0], control.interval[1] - control.value);
  const upperMargin = Math.hypot(treatment.interval[1] - treatment.value, control.value - control.interval[0]);
  return { value, interval: [value - lowerMargin, value + upperMargin], n: treatment.n };
}

export type DataPoint = [x: number, y: number];

/** By ordinary least squares. The interval assumes independent residuals. */
export function estimateSlope(points: DataPoint[]): Measured {
  const [meanX, meanY] = [calculateMean(points.map(([x]) => x)), calculateMean(points.map(([, y]) => y))];
  const sumOfSquaresX = sumValues(points.map(([x]) => (x - meanX) ** 2));
  const slope = sumValues(points.map(([x, y]) => (x - meanX) * (y - meanY))) / sumOfSquaresX;
  const residual = sumValues(points.map(([x, y]) => (y - meanY - slope * (x - meanX)) ** 2)) / (points.length - 2);
  return createTInterval(slope, residual / sumOfSquaresX, points.length - 2, points.length);
}
