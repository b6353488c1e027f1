// Time-series charts of one load phase.

import { createTimeSeriesChart, getRateSeries, getTimeSeries } from '../analysis/charts.ts';
import type { ChartSeries, LineChart } from '../analysis/content.ts';
import { pickByPrefix, sumValues } from '../core/lists.ts';
import type { Phase } from '../core/records.ts';
import { countToolFailures } from '../core/tool-metrics.ts';
import { evaluateThreshold, parseQuantile, parseThreshold, type Threshold } from '../judging/thresholds.ts';
import { count, failedCalls } from '../metrics/calls.ts';
import type { DataPoint } from '../metrics/statistics.ts';
import { countResponsesBySlice, hasSliceHistograms, splitIntoWindows, type TimeWindow } from '../metrics/windows.ts';

const MAX_LINES = 8;

function createStageChart(title: string, yLabel: string, phase: Phase, lines: ChartSeries[]): LineChart {
  const chart = createTimeSeriesChart(title, yLabel, phase, lines);
  const { stages = [] } = phase.load;
  const starts = stages.map((_, index) => sumValues(stages.slice(0, index).map(({ durationMs }) => durationMs)) / 1000);
  return {
    ...chart,
    shades: [
      ...(chart.shades ?? []),
      ...starts.map((startSeconds, index) => ({ from: startSeconds, to: startSeconds, label: `stage ${index + 1}` })),
    ],
  };
}

const getMidpointSeconds = ({ fromMs, durationMs }: TimeWindow): number => (fromMs + durationMs / 2) / 1000;

const getThresholdPoints = (windows: TimeWindow[], threshold: Threshold): DataPoint[] =>
  windows.map((window) => [getMidpointSeconds(window), evaluateThreshold(threshold, window).value ?? Number.NaN]);

/** A failed call counts as infinite latency. Omitting it would make a server that fails its slow calls look fast. */
function createLatencyChart(title: string, phase: Phase, lines: { label: string; threshold: Threshold }[], minAxisMaxMs = 0): LineChart {
  const windows = splitIntoWindows(phase.load);
  const series: ChartSeries[] = lines.map(({ label, threshold }, colour) => ({
    label,
    colour,
    points: getThresholdPoints(windows, threshold),
  }));
  const axisMaxMs = 1.15 * Math.max(minAxisMaxMs, 1, ...series.flatMap(({ points }) => points.map(([, ms]) => ms || 0)));
  const hasInfiniteLatency = (window: TimeWindow): boolean =>
    lines.some(
      ({ threshold }) =>
        evaluateThreshold(threshold, window).value === null &&
        (threshold.step ? countToolFailures([window], threshold.step) : failedCalls(window)) > 0,
    );
  const infinitePoints = windows.filter(hasInfiniteLatency).map((window): DataPoint => [getMidpointSeconds(window), axisMaxMs]);
  const markers: ChartSeries[] =
    infinitePoints.length > 0
      ? [{ label: 'no value: too many calls failed', colour: 'failed', points: infinitePoints, marks: 'only' }]
      : [];
  return createStageChart(title, 'latency (ms)', phase, [...series, ...markers]);
}

export function createThresholdChart(phase: Phase, threshold: Threshold): LineChart {
  const { step, metric, limit, text } = threshold;
  const label = `${step ?? 'all calls'}: ${metric}`;
  const title = `${text} over time`;
  const unit = metric === 'errors' ? '% of calls that failed' : 'successful calls per second';
  const chart =
    parseQuantile(metric) === undefined
      ? createStageChart(title, unit, phase, [{ label, colour: 0, points: getThresholdPoints(splitIntoWindows(phase.load), threshold) }])
      : createLatencyChart(title, phase, [{ label, threshold }], limit);
  return { ...chart, rule: { y: limit, label: 'limit' } };
}

export function createLatencyTimeCharts(phase: Phase, tools: string[]): LineChart[] {
  if (!hasSliceHistograms(phase.load)) {
    const lines = (['p50', 'p99'] as const).map((label, colour) => ({
      label,
      colour,
      points: getTimeSeries(phase, (slice) => slice[`${label}Ms`]),
    }));
    return [createStageChart('Latency of successful calls over time', 'ms', phase, lines)];
  }
  const createThreshold = (metric: string, step?: string): Threshold => ({ ...parseThreshold(`${metric}<1ms`), step });
  const overallChart = createLatencyChart(
    'Latency over time',
    phase,
    ['p50', 'p95'].map((label) => ({ label, threshold: createThreshold(label) })),
  );
  const byTool = createLatencyChart(
    'Median latency by tool',
    phase,
    tools.slice(0, MAX_LINES).map((label) => ({ label, threshold: createThreshold('p50', label) })),
  );
  return tools.length > 1 ? [overallChart, { ...byTool, logY: true, yLabel: 'latency (ms, log scale)' }] : [overallChart];
}

export function createRateChart(phase: Phase): LineChart {
  const offered = getTimeSeries(phase, ({ offeredPerSec }) => offeredPerSec ?? null);
  const answered = countResponsesBySlice(phase.load);
  const lines: ChartSeries[] = [
    { label: 'offered (arrivals)', colour: 'mixed', points: offered },
    {
      label: 'successful replies',
      colour: 'stateless',
      points: getRateSeries(phase, (slice) => answered[phase.load.slices.indexOf(slice)] ?? 0),
    },
    { label: 'failed calls', colour: 'failed', points: getRateSeries(phase, failedCalls) },
  ];
  return createStageChart(
    'Offered and achieved rate',
    'per second',
    phase,
    lines.filter(({ points }) => points.length > 0),
  );
}

export function createFailureChart(phase: Phase): LineChart {
  const { counts } = phase.load;
  const statuses = Object.keys(pickByPrefix(counts, 'status:')).map((status) => ({ label: `HTTP ${status}`, counter: `status:${status}` }));
  const withoutStatus = [
    'timeout',
    'network',
    'tool-error',
    'bad-reply',
    'wrong-result',
    'error-as-text',
    'unsent',
    ...(statuses.length > 0 ? [] : ['rpc-error']),
  ];
  const kinds = withoutStatus.map((kind) => ({ label: kind, counter: `failed:${kind}` }));
  const lines = [...statuses, ...kinds].filter(({ counter }) => counts[counter]).slice(0, MAX_LINES);
  const series = lines.map(({ label, counter }, colour) => ({
    label,
    colour,
    points: getRateSeries(phase, (slice) => count(slice, counter)),
  }));
  return createStageChart('Failures by status', 'failed calls per second', phase, series);
}
