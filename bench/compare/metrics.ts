// The metrics that are compared, each with its samples.
import { Histogram } from '../core/histogram.ts';
import { calculateMean, getOwnValue, removeDuplicates, sumValues } from '../core/lists.ts';
import type { ArmRecord, ToolMetrics } from '../core/records.ts';
import { mergeToolMetrics } from '../core/tool-metrics.ts';
import type { ComparisonMetric } from '../judging/changes.ts';
import { getPhasesIncludingExcluded, isUsablePhase } from '../metrics/calls.ts';
import { cpuSamples, getPeakGoodputPerSec } from '../metrics/cost.ts';
import { isUnknown } from '../metrics/measured.ts';
import { type Samples, samplesOf } from '../metrics/samples.ts';

/** A smaller absolute change is ignored regardless of its ratio. */
export const MIN_ABSOLUTE_CHANGE = { latencyMs: 0.5, failedPercent: 0.1, startMs: 50 };
/** Tails, CPU, memory and start-up vary far more between processes than typical latency does. */
export const HIGH_VARIANCE_TOLERANCE_FACTOR = 4;
/** With fewer calls per sample, a p95 depends on one or two calls. */
export const MIN_CALLS_FOR_P95 = 40;

/** The calls of one sample: a process, or a batch of a run. */
export interface CallSample {
  key: number;
  tools: Record<string, ToolMetrics>;
}

export const toSampleMap = (samples: Samples): Map<number, number> => (isUnknown(samples) ? new Map() : samples);

/** Unlike the median, it uses every call. For log-normal times the two are the same. */
function getGeometricMeanMs(latency: Histogram): number {
  return Math.exp(sumValues(latency.buckets().map(({ ms, count: calls }) => calls * Math.log(Math.max(ms, 1e-3)))) / latency.count);
}

function createToolMetrics(samples: CallSample[], tool: string | undefined): ComparisonMetric[] {
  const calls = samples.map(({ key, tools }) => {
    const parts = tool === undefined ? Object.values(tools) : [getOwnValue(tools, tool) ?? []].flat();
    return { key, latency: Histogram.merge(parts.map(({ latency }) => latency)), failed: sumValues(parts.map(({ failed }) => failed)) };
  });
  const collectSamples = (getValue: (sample: (typeof calls)[number]) => number): Map<number, number> =>
    new Map(calls.map((sample) => [sample.key, getValue(sample)] as const).filter(([, value]) => Number.isFinite(value)));
  const latencyFields = { tool, unit: 'ms', smallest: MIN_ABSOLUTE_CHANGE.latencyMs };
  const hasTail = calculateMean(calls.map(({ latency }) => latency.count)) >= MIN_CALLS_FOR_P95;
  return [
    { ...latencyFields, name: 'latency', samples: collectSamples(({ latency }) => getGeometricMeanMs(latency)) },
    ...(hasTail
      ? [
          {
            ...latencyFields,
            name: 'p95',
            samples: collectSamples(({ latency }) => latency.getQuantileMs(0.95)),
            toleranceTimes: HIGH_VARIANCE_TOLERANCE_FACTOR,
          },
        ]
      : []),
    {
      tool,
      name: 'errors',
      unit: '%',
      smallest: MIN_ABSOLUTE_CHANGE.failedPercent,
      isAdditive: true,
      samples: collectSamples(({ latency, failed }) => (100 * failed) / (failed + latency.count)),
    },
  ];
}

/** Metrics for the whole workload, and per tool if there are several. */
export function createCallMetrics(samples: CallSample[]): ComparisonMetric[] {
  const tools = removeDuplicates(samples.flatMap((sample) => Object.keys(sample.tools))).sort();
  return [undefined, ...(tools.length > 1 ? tools : [])].flatMap((tool) => createToolMetrics(samples, tool));
}

/** One for each round, which is one set of processes. */
export function getCallSamples({ trials }: ArmRecord, phaseName: string): CallSample[] {
  return removeDuplicates(trials.map(({ round }) => round)).flatMap((key) => {
    const phases = trials
      .flatMap((trial) => (trial.round === key ? trial.phases : []))
      .filter((phase) => phase.name === phaseName && isUsablePhase(phase));
    return phases.length > 0 ? [{ key, tools: mergeToolMetrics(phases.map(({ load }) => load)) }] : [];
  });
}

export const createCpuMetric = (arm: ArmRecord, phase: string): ComparisonMetric => ({
  name: 'CPU per call',
  unit: 'µs',
  samples: toSampleMap(cpuSamples(arm, phase)),
  toleranceTimes: HIGH_VARIANCE_TOLERANCE_FACTOR,
});

/** The default metrics, for a scenario that does not define `compared`. */
export function createPhaseMetrics(arm: ArmRecord, phase: string): ComparisonMetric[] {
  const perCallMetrics = createCallMetrics(getCallSamples(arm, phase));
  const goodput = {
    name: 'goodput',
    unit: 'calls/s',
    samples: toSampleMap(samplesOf(arm, phase, getPeakGoodputPerSec)),
    higherIsBetter: true,
    toleranceTimes: HIGH_VARIANCE_TOLERANCE_FACTOR,
  };
  const isCost = getPhasesIncludingExcluded(arm, phase)[0]?.purpose === 'cost';
  const metrics = isCost
    ? [...perCallMetrics.filter(({ isAdditive }) => isAdditive), goodput, createCpuMetric(arm, phase)]
    : perCallMetrics;
  return metrics.map((metric) => ({ ...metric, name: phase === 'main' ? metric.name : `${phase}: ${metric.name}` }));
}
