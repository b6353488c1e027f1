import type { ArmRecord, LoadResult, Phase } from '../../core/records.ts';
import { mergeToolLatency } from '../../core/tool-metrics.ts';
import {
  armsWith,
  armWith,
  count,
  countCompletedCalls,
  failedCalls,
  getPhaseNames,
  mergeCounts,
  mergeHistograms,
  rowsOf,
} from '../../metrics/calls.ts';
import { getSlicesInRange } from '../../metrics/disruption.ts';
import { derive } from '../../metrics/measured.ts';
import { pairedChange, requireMultipleReplicas, type Samples, samplesOf, shareOver, totalOver, typical } from '../../metrics/samples.ts';
import { type DegradedFactors, type DegradedPhaseName, FAILURE_MODES, type FailureMode, ROUND_TRIPS_MS } from './arms.ts';

type RecordedArm = ArmRecord<DegradedFactors, DegradedPhaseName>;

/** Counts calls that failed or that the unhealthy replica served, among those due after `startFraction` of the fault's duration. */
const createAffectedCallCounter =
  (startFraction: number) =>
  (load: LoadResult, { faults: [fault] }: Phase): [number, number] => {
    const { atMs = 0, endMs = 0 } = fault ?? {};
    // The last calls may be served after the replica has recovered.
    const calls = mergeCounts(getSlicesInRange(load, atMs + startFraction * (endMs - atMs), endMs - load.sliceMs / 2));
    return [failedCalls(calls) + count(calls, 'replica:r1'), countCompletedCalls(calls)];
  };

const computeFailureModeMetrics = (arm: RecordedArm | undefined, failureMode: FailureMode) => ({
  sickness: failureMode,
  affected: shareOver(arm, failureMode, createAffectedCallCounter(0)),
  stillAffected: requireMultipleReplicas(arm, shareOver(arm, failureMode, createAffectedCallCounter(0.5))),
  failed: totalOver(arm, failureMode, failedCalls),
  sessionsLost: totalOver(arm, failureMode, (load) => count(load, 'sessions.lost')),
});

const getMedianSamples = (arm: RecordedArm | undefined, phase: DegradedPhaseName, values: 'first' | 'conversation'): Samples =>
  samplesOf(arm, phase, (load) =>
    (values === 'first' ? mergeToolLatency([load], values) : mergeHistograms([load], values)).getQuantileMs(0.5),
  );

function computeRoundTripMetrics(arms: RecordedArm[], roundTripMs: number) {
  const [sessions, stateless] = (['session', 'stateless'] as const).map((protocol) => armWith(arms, { part: 'distance', protocol }));
  const phase = `${roundTripMs} ms` as const;
  const change = pairedChange(getMedianSamples(sessions, phase, 'first'), getMedianSamples(stateless, phase, 'first')).relative;
  const computeLatencies = (arm: RecordedArm | undefined) => ({
    firstMs: typical(getMedianSamples(arm, phase, 'first')),
    wholeMs: typical(getMedianSamples(arm, phase, 'conversation')),
  });
  return {
    name: `${roundTripMs} ms`,
    roundTripMs,
    sessions: computeLatencies(sessions),
    stateless: computeLatencies(stateless),
    discoveringFirstMs: typical(getMedianSamples(stateless, `${phase}, with discovery`, 'conversation')),
    firstSaving: derive({ change }, (values) => -values.change),
  };
}

export function computeDegradedMeasures(arms: RecordedArm[]) {
  const unhealthyArms = armsWith(arms, { part: 'sick replica' });
  // The 503 fault counts only in a run that has it.
  const measuredFailureModes = FAILURE_MODES.filter((name) => name !== 'replies 503' || getPhaseNames(unhealthyArms).includes(name));
  const getLateAffectedShares = (health: DegradedFactors['health']) =>
    measuredFailureModes.map(
      (failureMode) =>
        computeFailureModeMetrics(armWith(unhealthyArms, { protocol: 'stateless', routing: 'round-robin', health }), failureMode)
          .stillAffected,
    );
  const distances = ROUND_TRIPS_MS.map((roundTripMs) => computeRoundTripMetrics(arms, roundTripMs));
  return {
    rows: rowsOf(unhealthyArms, (arm) => ({
      failureModes: measuredFailureModes.map((failureMode) => computeFailureModeMetrics(arm, failureMode)),
    })),
    unchecked: getLateAffectedShares('none'),
    activelyChecked: getLateAffectedShares('active'),
    distances,
    farSaving: (distances.at(-1) as (typeof distances)[number]).firstSaving,
  };
}

export type DegradedMeasures = ReturnType<typeof computeDegradedMeasures>;
