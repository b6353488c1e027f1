// Computes estimates from an arm's records. The sampling unit is the process, and excluded phases are skipped.
import { calculateMean, removeDuplicates, sumValues } from '../core/lists.ts';
import type { ArmRecord, HistogramName, LoadResult, Phase, Tags } from '../core/records.ts';
import { getPhasesIncludingExcluded, isUsablePhase, mergeHistograms, phasesOf } from './calls.ts';
import {
  createExactEstimate,
  createPointEstimate,
  createUnknownEstimate,
  derive,
  isKnown,
  isUnknown,
  type Measured,
  type UnknownEstimate,
} from './measured.ts';
import { estimateGeometricMean, estimateMean, estimateProportion } from './statistics.ts';

/** Undefined for an arm that did not run. */
type OptionalArm<Name extends string> = ArmRecord<Tags, Name> | undefined;

/** Returns undefined or NaN if a phase has no such metric. */
type PhaseSelector<Value> = (load: LoadResult, phase: Phase) => Value;

/** One value for each round, which is one set of processes. */
export type Samples = Map<number, number> | UnknownEstimate;

function getMissingPhaseReason(arm: OptionalArm<string>, name: string): UnknownEstimate | undefined {
  if (getPhasesIncludingExcluded(arm, name).length === 0) return createUnknownEstimate('not-run');
  return phasesOf(arm, name).length === 0 ? createUnknownEstimate('marked') : undefined;
}

/** Phases that shared their processes are averaged into one sample. */
export function samplesOf<Name extends string>(
  arm: OptionalArm<Name>,
  name: NoInfer<Name>,
  getValue: PhaseSelector<number | UnknownEstimate | undefined>,
): Samples {
  const readings = (arm?.trials ?? []).flatMap(({ round, phases }) =>
    phases.filter((phase) => phase.name === name && isUsablePhase(phase)).map((phase) => ({ round, value: getValue(phase.load, phase) })),
  );
  const known = readings.filter(({ value }) => Number.isFinite(value));
  const reason = readings.map(({ value }) => value).find((value) => typeof value === 'object');
  if (known.length === 0) return getMissingPhaseReason(arm, name) ?? reason ?? createUnknownEstimate('no-reading');
  const getRoundValues = (round: number): number[] =>
    known.flatMap((reading) => (reading.round === round ? (reading.value as number) : []));
  return new Map(removeDuplicates(known.map(({ round }) => round)).map((round) => [round, calculateMean(getRoundValues(round))]));
}

const getSampleValues = (samples: Samples): number[] => (isUnknown(samples) ? [] : [...samples.values()]);

export const estimateSampleMean = (samples: Samples): Measured => (isUnknown(samples) ? samples : estimateMean(getSampleValues(samples)));

/** The geometric mean, for costs. */
export const typical = (samples: Samples): Measured => (isUnknown(samples) ? samples : estimateGeometricMean(getSampleValues(samples)));

export const meanOver = <Name extends string>(
  arm: OptionalArm<Name>,
  name: NoInfer<Name>,
  getValue: PhaseSelector<number | UnknownEstimate | undefined>,
): Measured => estimateSampleMean(samplesOf(arm, name, getValue));

/** For a count that does not vary between processes, such as bytes per call. */
export function estimateConstant<Name extends string>(
  arm: OptionalArm<Name>,
  name: NoInfer<Name>,
  getValue: PhaseSelector<number | UnknownEstimate>,
): Measured {
  const measurement = meanOver(arm, name, getValue);
  return isUnknown(measurement) || measurement.interval ? measurement : createExactEstimate(measurement.value, measurement.n);
}

/** The sum over all trials. */
export function totalOver<Name extends string>(
  arm: OptionalArm<Name>,
  name: NoInfer<Name>,
  getValue: PhaseSelector<number | undefined>,
): Measured {
  const values = phasesOf(arm, name).map((phase) => getValue(phase.load, phase) ?? Number.NaN);
  return getMissingPhaseReason(arm, name) ?? createExactEstimate(sumValues(values), values.length);
}

/** The proportion pooled over all trials. If the trials are overdispersed, their variance widens the interval. */
export function shareOver<Name extends string>(
  arm: OptionalArm<Name>,
  name: NoInfer<Name>,
  getValue: PhaseSelector<[count: number, total: number]>,
): Measured {
  const trialCounts = phasesOf(arm, name).map((phase) => getValue(phase.load, phase));
  const pooled =
    getMissingPhaseReason(arm, name) ??
    estimateProportion(sumValues(trialCounts.map(([count]) => count)), sumValues(trialCounts.map(([, total]) => total)));
  const byTrial = estimateMean(trialCounts.flatMap(([count, total]) => (total > 0 ? count / total : [])));
  if (isUnknown(pooled) || isUnknown(byTrial) || !pooled.interval || !byTrial.interval) return pooled;
  const bounds = [...pooled.interval, ...byTrial.interval];
  return { ...pooled, interval: [Math.max(0, Math.min(...bounds)), Math.min(1, Math.max(...bounds))] };
}

/** Of the successful calls of all trials together. */
export function quantileOver<Name extends string>(
  arm: OptionalArm<Name>,
  name: NoInfer<Name>,
  quantile: number,
  histogram: HistogramName = 'latency',
): Measured {
  const loads = phasesOf(arm, name).map(({ load }) => load);
  const merged = mergeHistograms(loads, histogram);
  return (
    getMissingPhaseReason(arm, name) ??
    (merged.count > 0 ? createPointEstimate(merged.getQuantileMs(quantile), loads.length) : createUnknownEstimate('no-calls'))
  );
}

export interface PairedDifference {
  /** 0.25 is an increase of 25%. */
  relative: Measured;
  absolute: Measured;
}

/** Uses the ratio within each round, which cancels drift in host speed. A round missing from `before` or `after` is skipped. */
export function pairedChange(before: Samples, after: Samples): PairedDifference {
  if (isUnknown(before)) return { relative: before, absolute: before };
  if (isUnknown(after)) return { relative: after, absolute: after };
  const pairs = [...before].flatMap(([round, baseline]) =>
    after.has(round) ? [{ first: baseline, second: after.get(round) as number }] : [],
  );
  const ratio =
    pairs.length > 0
      ? estimateGeometricMean(pairs.map(({ first: baseline, second: candidate }) => candidate / baseline))
      : createUnknownEstimate('marked');
  const base = estimateGeometricMean(pairs.map(({ first: baseline }) => baseline));
  const baseValue = isKnown(base) ? base.value : Number.NaN;
  return {
    relative: derive({ ratio }, (inputs) => inputs.ratio - 1),
    absolute: derive({ ratio }, (inputs) => baseValue * (inputs.ratio - 1)),
  };
}

/** For a measurement of cross-replica behaviour, which is unknown with a single replica. */
export const requireMultipleReplicas = (arm: OptionalArm<string>, measurement: Measured): Measured =>
  arm && arm.replicas < 2 ? createUnknownEstimate('one-replica') : measurement;
