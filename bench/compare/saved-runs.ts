// Compares saved runs, with the first as the baseline.

import type { ScenarioAnalyser } from '../analysis/analysis.ts';
import { removeDuplicates } from '../core/lists.ts';
import type { ArmRecord, RunRecord } from '../core/records.ts';
import type { ComparisonMetric } from '../judging/changes.ts';
import { evaluateChanges, type MetricChange, pairMetrics } from '../judging/changes.ts';
import { getPhaseNames } from '../metrics/calls.ts';
import { SIGNIFICANCE_LEVEL } from '../metrics/intervals.ts';
import { createPhaseMetrics } from './metrics.ts';

export function findConfigMismatches(a: RunRecord, b: RunRecord): string[] {
  const getRunConfig = ({ machine, environment, settings, versions, objective }: RunRecord): Record<string, unknown> => ({
    ...Object.fromEntries(Object.entries(machine).map(([key, value]) => [`machine ${key}`, value])),
    ...environment,
    ...settings,
    thresholds: objective.thresholds,
    maxErrorShare: objective.maxErrorShare,
    ...versions,
  });
  const [before, after] = [getRunConfig(a), getRunConfig(b)];
  return removeDuplicates([...Object.keys(before), ...Object.keys(after)])
    .filter((key) => String(before[key]) !== String(after[key]))
    .map((key) => `${key} differs: ${before[key] ?? 'not set'} vs ${after[key] ?? 'not set'}`);
}

/** The runs were not interleaved, so their rounds are unpaired samples. */
export function compareRuns(
  [baseline, ...candidates]: { name: string; run: RunRecord }[],
  analysers: Map<string, ScenarioAnalyser>,
  tolerance: number,
): MetricChange[] {
  const getArmMetrics = (scenario: string, arm: ArmRecord, run: RunRecord): ComparisonMetric[] =>
    analysers.get(scenario)?.compared?.(arm, run) ?? getPhaseNames([arm]).flatMap((phase) => createPhaseMetrics(arm, phase));
  const pairs = candidates.flatMap(({ name: subject, run }) =>
    (baseline?.run.scenarios ?? []).flatMap(({ name: scenario, arms }) =>
      arms.flatMap((arm) => {
        const candidateArm = run.scenarios.find(({ name }) => name === scenario)?.arms.find(({ id }) => id === arm.id);
        if (!baseline || !candidateArm) return [];
        return pairMetrics(
          { scenario, arm: arm.name, subject },
          getArmMetrics(scenario, arm, baseline.run),
          getArmMetrics(scenario, candidateArm, run),
        );
      }),
    ),
  );
  return evaluateChanges(pairs, { tolerance, errorRate: SIGNIFICANCE_LEVEL, isPaired: false });
}
