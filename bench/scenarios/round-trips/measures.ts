import type { ArmRecord } from '../../core/records.ts';
import { countToolFailures, mergeToolLatency } from '../../core/tool-metrics.ts';
import { armsWith, armWith, completionsOf, getLoadResults, rowsOf, sumWireBytes } from '../../metrics/calls.ts';
import { cpuSamples, estimateBytesPerCall } from '../../metrics/cost.ts';
import { createUnknownEstimate, type Measured, scaleEstimate } from '../../metrics/measured.ts';
import { pairedChange, quantileOver, shareOver, typical } from '../../metrics/samples.ts';
import { estimateProportion } from '../../metrics/statistics.ts';
import { INVALID_STATE_KINDS, type RoundTripFactors, type RoundTripPhaseName, SECOND_ROUND_KINDS, STATE_BYTES } from './arms.ts';

type RecordedArm = ArmRecord<RoundTripFactors, RoundTripPhaseName>;

const ROUNDS_PER_CALL = 2;

const computeCostsByStateSize = (arm: RecordedArm) =>
  STATE_BYTES.map((stateBytes) => {
    const phase = `state of ${stateBytes} B` as const;
    return {
      stateBytes,
      roundUs: scaleEstimate(typical(cpuSamples(arm, phase)), 1 / ROUNDS_PER_CALL),
      p50Ms: quantileOver(arm, phase, 0.5),
      bytes: estimateBytesPerCall(arm, phase, sumWireBytes),
    };
  });

/** The share of second rounds of the given `kinds` that the server accepted, across `arms`. */
function computeAcceptedShare(arms: RecordedArm[], kinds: readonly RoundTripPhaseName[]): Measured {
  const loads = arms.flatMap((arm) => kinds.flatMap((kind) => getLoadResults(arm, kind)));
  const ok = mergeToolLatency(loads, 'attempt').count;
  return loads.length > 0 ? estimateProportion(ok, ok + countToolFailures(loads, 'attempt')) : createUnknownEstimate('not-run');
}

export function computeRoundTripMeasures(arms: RecordedArm[]) {
  const [costs, validationArms] = [armsWith(arms, { subject: 'cost' }), armsWith(arms, { subject: 'guards' })];
  const hmacArm = armWith(costs, { seal: 'hmac' });
  const sessionArm = armWith(costs, { seal: 'none' });
  return {
    costs: rowsOf(costs, (arm) => ({ sizes: computeCostsByStateSize(arm) })),
    keys: rowsOf(armsWith(arms, { subject: 'keys' }), (arm) => ({ completed: shareOver(arm, 'main', completionsOf) })),
    guards: rowsOf(validationArms, (arm) => ({ accepted: SECOND_ROUND_KINDS.map((kind) => computeAcceptedShare([arm], [kind])) })),
    completedAcrossReplicas: shareOver(hmacArm, 'state of 0 B', completionsOf),
    extraCpu: pairedChange(cpuSamples(sessionArm, 'state of 0 B'), cpuSamples(hmacArm, 'state of 0 B')).relative,
    badAccepted: computeAcceptedShare(validationArms, INVALID_STATE_KINDS),
    replaysAccepted: computeAcceptedShare(armsWith(validationArms, { singleUse: false }), ['replayed']),
    singleUseReplaysAccepted: computeAcceptedShare(armsWith(validationArms, { singleUse: true }), ['replayed']),
  };
}

export type RoundTripMeasures = ReturnType<typeof computeRoundTripMeasures>;
