// Evaluates the user's thresholds against the measurements.
import { formatNumber } from '../core/format.ts';
import type { ArmRecord, Objectives, RunRecord } from '../core/records.ts';
import { findMainPhase, isUsablePhase } from '../metrics/calls.ts';
import { evaluateThreshold, resolveThresholds, type ThresholdResult } from './thresholds.ts';

export interface GateResult extends ThresholdResult {
  scenario: string;
  arm: string;
}

/** For each threshold: the first usable trial that failed it, or else the last that had calls. Excluded phases neither pass nor fail. */
export function evaluateThresholds({ trials }: ArmRecord, objective: Objectives): ThresholdResult[] {
  const phases = trials.flatMap((trial) => findMainPhase(trial.phases) ?? []);
  const usablePhases = phases.filter(isUsablePhase);
  return resolveThresholds(objective).flatMap((threshold) => {
    const results = (usablePhases.length > 0 ? usablePhases : phases).map(({ load }) => evaluateThreshold(threshold, load));
    const result = results.find(({ held }) => held === false) ?? results.findLast(({ held }) => held) ?? results.at(-1);
    if (!result) return { threshold: threshold.text, value: null, unit: '', callCount: 0, held: null };
    // Every tool has a rule of its own.
    if (threshold.excludedTools && result.callCount === 0) return [];
    return usablePhases.length > 0 ? result : { ...result, held: null };
  });
}

export function evaluateGates({ objective, scenarios }: RunRecord): GateResult[] {
  if (!objective.isGate) return [];
  return scenarios.flatMap(({ name: scenario, arms }) =>
    arms
      .filter(({ tags }) => tags.gated)
      .flatMap((arm) => evaluateThresholds(arm, objective).map((result) => ({ scenario, arm: arm.name, ...result }))),
  );
}

export function formatThresholdValue({ value, unit, callCount }: ThresholdResult): string {
  if (callCount === 0) return 'not evaluated, since it covers 0 calls. Raise --duration, or the weight of its tool';
  return value === null ? 'too many calls failed' : `${formatNumber(value)}${unit}`;
}

/** Includes the arm name if the run has several arms. */
export const formatGateName = ({ scenario, arm, threshold }: GateResult): string =>
  arm === scenario ? threshold : `${threshold} (${scenario}: ${arm})`;
