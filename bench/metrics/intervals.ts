// Closed-form statistics, which the report's planner panel can bundle without the t distribution.
import { calculateMean, sumValues } from '../core/lists.ts';

/** Alpha: the accepted false positive rate. */
export const SIGNIFICANCE_LEVEL = 0.05;
/** The two-sided standard normal quantile for SIGNIFICANCE_LEVEL. */
const Z_SCORE_95 = 1.96;

/** The squared standard error of the mean. */
export const getSquaredStandardError = (values: number[]): number => {
  const sampleMean = calculateMean(values);
  return sumValues(values.map((value) => (value - sampleMean) ** 2)) / (values.length - 1) / values.length;
};

/**
 * Wilson's interval with the continuity correction (Newcombe 1998), for independent events. If `count` is 0 or `total`, the
 * interval is one-sided at the full significance level: the exact "rule of three". The counts need not be integers.
 */
export function getWilsonInterval(count: number, total: number): [low: number, high: number] {
  if (count <= 0) return [0, 1 - SIGNIFICANCE_LEVEL ** (1 / total)];
  if (count >= total) return [SIGNIFICANCE_LEVEL ** (1 / total), 1];
  function getBound(side: -1 | 1): number {
    const correctedCount = Math.min(total, Math.max(0, count + side / 2));
    return (
      (correctedCount +
        Z_SCORE_95 ** 2 / 2 +
        side * Z_SCORE_95 * Math.sqrt((correctedCount * (total - correctedCount)) / total + Z_SCORE_95 ** 2 / 4)) /
      (total + Z_SCORE_95 ** 2)
    );
  }
  return [Math.max(0, getBound(-1)), Math.min(1, getBound(1))];
}
