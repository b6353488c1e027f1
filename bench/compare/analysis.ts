// The analysis of `mcpscale compare`: one arm for each subject, and a round for each set of fresh processes.
import type { ScenarioAnalyser, Section } from '../analysis/analysis.ts';
import { diagnoseSearch } from '../capacity/diagnoses.ts';
import { estimateCapacity, findInvalidCapacity } from '../capacity/estimate.ts';
import { parseObjectives } from '../capacity/objectives.ts';
import { fitReplicaProfile, summarizeArmFleet } from '../capacity/profile.ts';
import { selectValidPhases } from '../capacity/valid-phases.ts';
import { convertCapacityToMeasured } from '../capacity/view.ts';
import { formatCount, formatNumber } from '../core/format.ts';
import { sumValues } from '../core/lists.ts';
import type { ArmRecord, RunInfo, Tags } from '../core/records.ts';
import { describeDiagnosis } from '../diagnose/diagnosis.ts';
import type { ComparisonMetric } from '../judging/changes.ts';
import { DEFAULT_TOLERANCE, evaluateChanges, pairMetrics } from '../judging/changes.ts';
import { createMeasurementAssertion } from '../judging/verdict.ts';
import { getPhasesIncludingExcluded } from '../metrics/calls.ts';
import { createExactEstimate, isKnown } from '../metrics/measured.ts';
import { samplesOf } from '../metrics/samples.ts';
import {
  createCallMetrics,
  createCpuMetric,
  getCallSamples,
  HIGH_VARIANCE_TOLERANCE_FACTOR,
  MIN_ABSOLUTE_CHANGE,
  toSampleMap,
} from './metrics.ts';
import { runSequentialTest } from './sequential-test.ts';
import { createComparisonSection } from './view.ts';

export const COMPARE_SCENARIO = { name: 'compare', question: 'Is it worse than the baseline?' };

/** Arrivals are random and capped, so a trial at --max-rate sends somewhat less. */
const MAX_RATE_SHARE = 0.75;

/** From the subject's search, where one was requested. Without a metric, `reason` says why. */
function getSubjectCapacity(arm: ArmRecord, { objective, settings, dataWrap }: RunInfo): { metrics: ComparisonMetric[]; reason?: string } {
  const phases = selectValidPhases(arm.trials.find((trial) => trial.phases.some(({ name }) => name === 'alone'))?.phases ?? []);
  if (phases.length === 0) return { metrics: [], reason: NO_CAPACITY };
  const [objectives, fleet] = [parseObjectives(objective), summarizeArmFleet(arm, phases)];
  const fitted = fitReplicaProfile(phases, fleet, objectives);
  const capacity =
    findInvalidCapacity(diagnoseSearch(phases, undefined, dataWrap !== undefined)) ?? estimateCapacity(fitted, fleet, objectives);
  const diagnosis = 'diagnosis' in capacity ? capacity.diagnosis : undefined;
  if (diagnosis) return { metrics: [], reason: `not compared. ${describeDiagnosis(diagnosis)}` };
  const missing = {
    metrics: [],
    reason: fleet.isGeneratorOrHostLimited ? 'not compared, since the generator or the host set the limit' : NO_CAPACITY,
  };
  if (capacity.bound === 'measured' && fleet.trials.length === 0 && !fitted.isCalibrated) return missing;
  // No subject is sent more than --max-rate, so capacities are compared up to it.
  const maxPerSec = Number(settings.maxPerSec);
  const isAtMaxRate = capacity.bound === 'at-least' && capacity.perSec >= MAX_RATE_SHARE * maxPerSec;
  if (capacity.bound === 'at-least' && !isAtMaxRate) return missing;
  const known =
    capacity.bound === 'unreachable'
      ? createExactEstimate(0)
      : isAtMaxRate
        ? createExactEstimate(maxPerSec)
        : convertCapacityToMeasured(capacity);
  if (!isKnown(known)) return missing;
  return {
    metrics: [
      {
        name: 'capacity',
        unit: 'calls/s',
        samples: new Map(),
        known,
        higherIsBetter: true,
        toleranceTimes: HIGH_VARIANCE_TOLERANCE_FACTOR,
      },
    ],
  };
}

export function getComparisonMetrics(arm: ArmRecord, run: RunInfo): ComparisonMetric[] {
  const collectSamples = (read: Parameters<typeof samplesOf>[2]): Map<number, number> => toSampleMap(samplesOf(arm, 'main', read));
  return [
    ...createCallMetrics(getCallSamples(arm, 'main')),
    createCpuMetric(arm, getPhasesIncludingExcluded(arm, 'peak').length > 0 ? 'peak' : 'main'),
    {
      name: 'memory',
      unit: 'MB',
      samples: collectSamples((_, { usage }) => (usage.r1?.memoryBytes ?? Number.NaN) / 1e6),
      toleranceTimes: HIGH_VARIANCE_TOLERANCE_FACTOR,
    },
    {
      name: 'start-up',
      unit: 'ms',
      samples: collectSamples((_, { values }) => values.startMs),
      toleranceTimes: HIGH_VARIANCE_TOLERANCE_FACTOR,
      smallest: MIN_ABSOLUTE_CHANGE.startMs,
    },
    ...getSubjectCapacity(arm, run).metrics,
  ];
}

/** The command looks after each round in the same way as the report does at the end. */
export function measureComparison([first, ...others]: ArmRecord[], run: RunInfo) {
  const tolerance = Number(run.settings.tolerance ?? DEFAULT_TOLERANCE);
  const baseline = first ? getComparisonMetrics(first, run) : [];
  const pairs = others.flatMap((arm) =>
    pairMetrics({ scenario: COMPARE_SCENARIO.name, arm: arm.name, subject: arm.name }, baseline, getComparisonMetrics(arm, run)),
  );
  const rounds = getPhasesIncludingExcluded(first).length;
  const interimAnalysis = runSequentialTest(rounds, run.settings.rounds !== undefined, (errorRate) =>
    evaluateChanges(pairs, { tolerance, errorRate, isPaired: true }),
  );
  const elapsedMs = sumValues(
    [first, ...others].flatMap((arm) =>
      getPhasesIncludingExcluded(arm).map(({ load, values }) => load.durationMs + (values.preparedMs ?? 0)),
    ),
  );
  const fixedRounds = run.settings.rounds === undefined ? undefined : rounds;
  return {
    ...interimAnalysis,
    tolerance,
    rounds,
    fixedRounds,
    spentMs: elapsedMs,
    baseline: first?.name ?? '',
    ratePerSec: getPhasesIncludingExcluded(first)[0]?.load.ratePerSec,
  };
}

const NO_CAPACITY = 'not compared, since the search found no limit for it. Raise --budget, or give --max-rate to compare up to that rate';

function buildSection(measures: ReturnType<typeof measureComparison>, arms: ArmRecord[], run: RunInfo): Section {
  const { remarks = [], ...section } = createComparisonSection(measures);
  const processes =
    run.environment.runtime === 'none' ? 'A server behind a URL is the same process in each.' : 'Each round started new processes.';
  return {
    ...section,
    assertions: arms.flatMap((arm) => {
      const reason = run.objective.isGate && getSubjectCapacity(arm, run).reason;
      return reason ? createMeasurementAssertion(`capacity of ${arm.name}`, 'inconclusive', reason) : [];
    }),
    remarks: [
      `${formatCount(measures.rounds, 'round')}, with the same arrivals for all at ${formatNumber(measures.ratePerSec)} per second. ${processes}`,
      ...remarks,
    ],
  };
}

export const COMPARE_ANALYSER = {
  measure: measureComparison,
  view: buildSection,
  compared: getComparisonMetrics,
} satisfies ScenarioAnalyser<Tags, string, ReturnType<typeof measureComparison>>;
