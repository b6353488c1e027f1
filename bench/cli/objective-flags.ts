import { createUsageError } from '../core/errors.ts';
import { formatList } from '../core/format.ts';
import type { Objectives } from '../core/records.ts';
import { DEFAULT_MAX_ERROR_SHARE, formatErrorLimit, parseThreshold } from '../judging/thresholds.ts';
import { getStepName, type Workload } from '../workload/types.ts';

/** Default p99 objective for the reference tool. It is never applied to a user's workload. */
const REFERENCE_P99_MS = 50;

export interface ObjectiveFlags {
  threshold?: string[];
  p99?: number;
  maxErrors?: number;
}

export const getToolNames = ({ mix }: Workload): string[] => [...new Set(mix.flatMap(({ steps }) => steps.map(getStepName)))];

export function requireKnownTools(thresholds: string[], tools: string[]): void {
  for (const { step, text } of thresholds.map(parseThreshold)) {
    if (step && !tools.includes(step))
      throw createUsageError(`--threshold "${text}" names no step of the workload. Available steps: ${formatList(tools)}.`);
  }
}

/** `fallback` supplies the values that the flags do not set. */
export function parseObjectiveOptions({ threshold = [], p99, maxErrors }: ObjectiveFlags, fallback: Objectives): Objectives {
  const explicitThresholds = [...(p99 === undefined ? [] : [`p99<${p99}ms`]), ...threshold];
  const thresholds = explicitThresholds.length > 0 ? explicitThresholds : fallback.thresholds;
  const hasErrorRule = thresholds.some((text) => parseThreshold(text).metric === 'errors');
  return {
    p99Ms: p99 ?? fallback.p99Ms,
    maxErrorShare: maxErrors ?? fallback.maxErrorShare,
    // A rule on errors replaces the default limit, and never one that the user gave.
    thresholds: maxErrors !== undefined && hasErrorRule ? [...thresholds, formatErrorLimit(maxErrors)] : thresholds,
    isGate: explicitThresholds.length > 0 || maxErrors !== undefined,
  };
}

export const getDefaultObjectives = (isUserWorkload: boolean): Objectives => ({
  p99Ms: REFERENCE_P99_MS,
  maxErrorShare: DEFAULT_MAX_ERROR_SHARE,
  thresholds: isUserWorkload ? [] : [`p99<${REFERENCE_P99_MS}ms`],
});
