import { sumValues } from '../../core/lists.ts';
import type { ArmRecord } from '../../core/records.ts';
import {
  armsWith,
  armWith,
  getImbalanceRatio,
  getPhasesIncludingExcluded,
  mergeCounts,
  mergeHistograms,
  rowsOf,
} from '../../metrics/calls.ts';
import { disruptionOf, getLastFaultEndMs, getSlicesInRange } from '../../metrics/disruption.ts';
import { createExactEstimate, type Measured } from '../../metrics/measured.ts';
import { meanOver } from '../../metrics/samples.ts';
import { estimateProportion } from '../../metrics/statistics.ts';
import type { RollingRestartFactors } from './arms.ts';

type RecordedArm = ArmRecord<RollingRestartFactors, 'main'>;

/** The replicas' shutdown behaviour, over all trials. */
function computeShutdownMetrics(arm: RecordedArm) {
  const phases = getPhasesIncludingExcluded(arm);
  const stops = phases.flatMap(({ faults }) => faults.filter(({ kind }) => kind === 'restart'));
  const getMaximum = (values: (number | undefined)[]): Measured => createExactEstimate(Math.max(...values.flatMap((value) => value ?? [])));
  const sumPhaseValues = (name: string): number => sumValues(phases.map(({ values }) => values[name] ?? 0));
  return {
    killed: estimateProportion(stops.filter(({ forced }) => forced).length, stops.length),
    exitAfterMs: getMaximum(stops.map(({ exitAfterMs }) => exitAfterMs)),
    slowCallsCut: estimateProportion(sumPhaseValues('slowCallsCut'), sumPhaseValues('slowCalls')),
    graceMs: getMaximum(phases.map(({ values }) => values.graceMs)),
    slowestMs: getMaximum(phases.flatMap(({ values, load }) => [values.slowestMs, mergeHistograms([load]).getQuantileMs(1) || 0])),
  };
}

const computeRestartMetrics = (arm: RecordedArm) => ({
  ...disruptionOf(arm),
  stops: computeShutdownMetrics(arm),
  deploySeconds: meanOver(arm, 'main', (_, phase) => (getLastFaultEndMs(phase) - (phase.faults[0]?.atMs ?? 0)) / 1000),
  imbalanceAfterwards: meanOver(arm, 'main', (load, phase) =>
    getImbalanceRatio(mergeCounts(getSlicesInRange(load, getLastFaultEndMs(phase), load.durationMs)), arm.replicas),
  ),
});

export function computeRollingRestartMeasures(arms: RecordedArm[]) {
  // A single replica cannot have a rolling restart, so it is excluded from the claims.
  const baselineArms = armsWith(arms, { front: 'balancer', nginx: 'tuned', hasShortSessions: false }).filter(
    ({ replicas }) => replicas > 1,
  );
  return {
    rows: rowsOf(arms, computeRestartMetrics),
    abrupt: disruptionOf(armWith(baselineArms, { protocol: 'stateless', drain: 'none' })),
    drained: disruptionOf(armWith(baselineArms, { protocol: 'stateless', drain: 'calls' })),
    undrainedSessions: disruptionOf(armWith(baselineArms, { protocol: 'session', drain: 'calls' })),
  };
}

export type RollingRestartMeasures = ReturnType<typeof computeRollingRestartMeasures>;
