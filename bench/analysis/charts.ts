// Builds chart specifications, which bench/report renders.
import { formatPercent } from '../core/format.ts';
import { createRange, pickByPrefix } from '../core/lists.ts';
import type { ArmRecord, Phase, Slice } from '../core/records.ts';
import {
  type ArmLabel,
  count,
  countCallsByReplica,
  failedCalls,
  failedShare,
  getLoadResults,
  isReplica,
  mergeCounts,
  mergeHistograms,
  phasesOf,
} from '../metrics/calls.ts';
import { isUnknown, type Measured } from '../metrics/measured.ts';
import { type DataPoint, estimateMean } from '../metrics/statistics.ts';
import type { BarChart, ChartSeries, LineChart, SeriesColour } from './content.ts';

const MAX_REPLICA_LINES = 8;
const QUANTILES = { p50: 0.5, p75: 0.75, p90: 0.9, p95: 0.95, p99: 0.99 };

export const getArmColour = ({ protocol, tags }: ArmLabel): SeriesColour => (tags.redis ? 'redis' : protocol);

/** Returns no row if `measurement` is unknown. */
export function createBarRows(label: string, colour: SeriesColour, measurement: Measured): BarChart['rows'] {
  if (isUnknown(measurement)) return [];
  const { value, interval } = measurement;
  return [{ label, colour, value, ...(interval && { low: Math.max(Math.min(0, value), interval[0]), high: interval[1] }) }];
}

/** One bar per arm. An array holds one value per trial and gives the bar a confidence interval. */
export function bars<Row extends ArmLabel>(
  title: string,
  unit: string,
  arms: Row[],
  getValue: (arm: Row) => number | number[] | Measured,
): BarChart {
  const rows = arms.flatMap((arm) => {
    const measurement = getValue(arm);
    return createBarRows(
      arm.name,
      getArmColour(arm),
      typeof measurement === 'number' || Array.isArray(measurement) ? estimateMean([measurement].flat()) : measurement,
    );
  });
  return { kind: 'bars', title, unit, rows };
}

export const createSeries = (arm: ArmLabel, points: DataPoint[], label = arm.name): ChartSeries => ({
  label,
  colour: getArmColour(arm),
  points: points.filter((point) => point.every(Number.isFinite)),
});

export function byPercentile(title: string, arms: ArmRecord[], phase = 'main', selectLoads = getLoadResults): LineChart {
  const lines = arms.flatMap((arm) => {
    const loads = selectLoads(arm, phase);
    const histogram = mergeHistograms(loads);
    const points = Object.values(QUANTILES).map((quantile, index): DataPoint => [index, histogram.getQuantileMs(quantile)]);
    return histogram.count > 0 ? createSeries(arm, points, `${arm.name} (${formatPercent(failedShare(mergeCounts(loads)))} failed)`) : [];
  });
  const xTicks = Object.keys(QUANTILES);
  return { kind: 'lines', title, xLabel: 'percentile of successful calls', yLabel: 'latency (ms)', xTicks, series: lines };
}

/** One point per complete time slice, with x in seconds. */
export function getTimeSeries({ load }: Phase, getValue: (slice: Slice) => number | null): DataPoint[] {
  const completeSlices = load.slices.slice(0, Math.max(1, Math.floor(load.durationMs / load.sliceMs)));
  const points = completeSlices.map((slice, index): DataPoint => [((index + 0.5) * load.sliceMs) / 1000, getValue(slice) ?? Number.NaN]);
  return points.filter(([, value]) => Number.isFinite(value));
}

export const getRateSeries = (phase: Phase, getValue: (slice: Slice) => number): DataPoint[] =>
  getTimeSeries(phase, (slice) => (getValue(slice) * 1000) / phase.load.sliceMs);

export const createTimeSeriesChart = (
  title: string,
  yLabel: string,
  { faults, load }: Pick<Phase, 'faults'> & Partial<Phase>,
  lines: ChartSeries[],
): LineChart => ({
  kind: 'lines',
  title,
  xLabel: 'time (s)',
  yLabel,
  originEpochMs: load?.slices[0]?.epochMs ?? undefined,
  series: lines.map((lineSeries) => ({ marks: 'none', ...lineSeries })),
  shades: faults.map(({ kind, replica, atMs, endMs }) => ({
    from: atMs / 1000,
    to: endMs / 1000,
    label: replica === undefined ? kind : `${kind} r${replica + 1}`,
  })),
});

/** Successful calls by replica, and failed calls, with the faults shaded. */
export function timeline(title: string, phase: Phase): LineChart {
  const replicas = Object.keys({ ...countCallsByReplica(phase.load), ...pickByPrefix(phase.load.counts, 'replica-failed:') }).sort();
  const lineSeries = (label: string, counter: string, colour: SeriesColour): ChartSeries => ({
    label,
    colour,
    points: getRateSeries(phase, (slice) => count(slice, counter)),
  });
  const isByReplica = replicas.length > 0 && replicas.length <= MAX_REPLICA_LINES;
  const successSeries = isByReplica
    ? replicas.map((name, index) => lineSeries(name, `replica:${name}`, index))
    : [lineSeries('successful', 'ok', 0)];
  const lines: ChartSeries[] = [...successSeries, { label: 'failed', colour: 'failed', points: getRateSeries(phase, failedCalls) }];
  // Calls in flight at a fault were due before it, so their failures show just before the shaded range.
  return { ...createTimeSeriesChart(title, 'calls per second', phase, lines), xLabel: 'scheduled start time (s)' };
}

/** A replica that served no calls has no counter, but must still appear in the chart. */
function addIdleReplicaCounters(phase: Phase, replicas: number): Phase {
  if (!Object.keys(countCallsByReplica(phase.load)).some(isReplica)) return phase;
  const zeroCounts = Object.fromEntries(createRange(replicas).map((index) => [`replica:r${index + 1}`, 0]));
  return { ...phase, load: { ...phase.load, counts: { ...zeroCounts, ...phase.load.counts } } };
}

/** A chart of each arm's first usable trial. */
export const createFirstTrialCharts = <Arm extends ArmRecord>(
  arms: Arm[],
  phase: string,
  createChart: (arm: Arm, phase: Phase) => LineChart,
): LineChart[] =>
  arms.flatMap((arm) =>
    phasesOf(arm, phase)
      .slice(0, 1)
      .map((firstPhase) => createChart(arm, addIdleReplicaCounters(firstPhase, arm.replicas))),
  );
