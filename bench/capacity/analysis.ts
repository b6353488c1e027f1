// What `mcpscale capacity` shows: one replica, or whatever stands behind a URL.
import type { ScenarioAnalyser, Section } from '../analysis/analysis.ts';
import { table } from '../analysis/findings.ts';
import { formatNumber, formatPercent } from '../core/format.ts';
import { Histogram } from '../core/histogram.ts';
import type { ArmRecord, RunInfo, Tags } from '../core/records.ts';
import { describeDiagnosis } from '../diagnose/diagnosis.ts';
import type { Assertion } from '../judging/verdict.ts';
import { createMeasurementAssertion } from '../judging/verdict.ts';
import { isKnown } from '../metrics/measured.ts';
import { concludeCapacity, findInvalidCapacity } from './estimate.ts';
import { getPausedShare } from './model.ts';
import { parseObjectives } from './objectives.ts';
import { describeModel, describeModelValidation, describeUnconfirmedObjectives } from './plan-text.ts';
import { buildPlanningData } from './profile.ts';
import { describeCapacity, describeConfirmation } from './result-text.ts';
import { evaluateObjective, evaluateTrial } from './trials.ts';
import { convertCapacityToMeasured, createToolCharts } from './view.ts';

export function measureCapacity(armRecords: ArmRecord[], run: RunInfo) {
  const objectives = parseObjectives(run.objective);
  const [subject] = buildPlanningData(armRecords, run).subjects;
  const [fleet] = subject?.fleets ?? [];
  if (!subject || !fleet) return undefined;
  return { subject, fleet, objectives, capacity: concludeCapacity(subject, fleet, objectives) };
}

type Measures = ReturnType<typeof measureCapacity>;

const NO_LATENCY_OBJECTIVE =
  "No latency objective was given, so this is only the maximum sustainable throughput. Give one, such as --threshold 'p95<300ms'.";

function describeEvidence({ subject, objectives, capacity }: NonNullable<Measures>): string[] {
  const diagnoses = subject.diagnoses.map(describeDiagnosis);
  if (capacity.bound === 'unreachable' || findInvalidCapacity(subject.diagnoses)) return diagnoses;
  const { confirmation, model, check, isCalibrated = check?.isMatch } = subject;
  return [
    ...(confirmation ? describeConfirmation(confirmation, objectives) : []),
    ...diagnoses,
    ...(objectives.some(({ limitMs }) => limitMs !== undefined) ? [] : [NO_LATENCY_OBJECTIVE]),
    ...(model && isCalibrated ? [describeModel(model)] : []),
    describeModelValidation(subject),
    ...(check?.isMatch && !confirmation ? describeUnconfirmedObjectives(subject, objectives) : []),
  ];
}

function assertCapacity({ capacity, fleet }: NonNullable<Measures>): Assertion | undefined {
  if (capacity.bound === 'unreachable') return createMeasurementAssertion('capacity', 'failed', 'no rate meets the objectives');
  if (capacity.bound === 'unsustainable')
    return createMeasurementAssertion('capacity', 'failed', `no rate is sustainable (${capacity.diagnosis.id})`);
  if (capacity.bound === 'unknown')
    return createMeasurementAssertion('capacity', 'inconclusive', capacity.diagnosis?.id ?? 'no rate was confirmed');
  const isHostLimited = capacity.bound === 'at-least' && fleet.isGeneratorOrHostLimited;
  return isHostLimited ? createMeasurementAssertion('capacity', 'inconclusive', 'the generator or the host set the limit') : undefined;
}

function buildSection(measures: Measures): Section {
  if (!measures) return { findings: [] };
  const { subject, fleet, objectives, capacity } = measures;
  const measuredCapacity = convertCapacityToMeasured(capacity);
  const { model, check, isCalibrated = check?.isMatch } = subject;
  const saturatedPerSec = model && isCalibrated ? model.maxPerSec * (1 - getPausedShare(model)) : fleet.saturatedPerSec;
  const tools = subject.serviceTimes.map((tool) => ({ ...tool, times: Histogram.merge([tool.latency]) }));
  const trials = fleet.trials.map((trial) => ({
    name: `${formatNumber(trial.ratePerSec)} calls/s for ${formatNumber(trial.durationMs / 1000)} s`,
    trial,
  }));
  const formatTrialOutcome = (trial: (typeof fleet.trials)[number], objective: (typeof objectives)[number]): string => {
    const { misses, calls, quantileMs } = evaluateObjective(trial, objective);
    if (calls === 0) return '–';
    if (objective.limitMs === undefined) return `${formatNumber(misses)} of ${formatNumber(calls)} failed`;
    return Number.isFinite(quantileMs) ? `${formatNumber(quantileMs)} ms` : `${formatNumber(misses)} of ${formatNumber(calls)} missed`;
  };

  return {
    assertions: [assertCapacity(measures) ?? []].flat(),
    findings: [
      {
        text: describeCapacity(capacity, subject, { ...fleet, saturatedPerSec }, objectives),
        figures: isKnown(measuredCapacity) ? { capacityPerSec: measuredCapacity } : undefined,
      },
      ...describeEvidence(measures).map((text) => ({ text })),
    ],
    tables: [
      table('Service times, with no queue', tools, {
        'share of calls': ({ share }) => formatPercent(share),
        calls: ({ times, failed }) => times.count + failed,
        'p50 (ms)': ({ times }) => (times.count > 0 ? times.getQuantileMs(0.5) : '–'),
        'p95 (ms)': ({ times }) => (times.count > 0 ? times.getQuantileMs(0.95) : '–'),
        'max (ms)': ({ times }) => (times.count > 0 ? times.getQuantileMs(1) : '–'),
      }),
      table('Open-loop trials', trials, {
        objectives: ({ trial }) => evaluateTrial(trial, objectives).verdict,
        ...Object.fromEntries(
          objectives.map((objective) => [objective.text, ({ trial }: (typeof trials)[number]) => formatTrialOutcome(trial, objective)]),
        ),
      }),
    ],
    charts: createToolCharts(subject, fleet, objectives),
  };
}

export const CAPACITY_ANALYSER = { measure: measureCapacity, view: buildSection } satisfies ScenarioAnalyser<Tags, string, Measures>;
