// Text and charts for the capacity of a replica or a fleet.

import type { ChartSeries, LineChart } from '../analysis/content.ts';
import { formatNumber } from '../core/format.ts';
import { Histogram } from '../core/histogram.ts';
import { createRange, getOwnValue } from '../core/lists.ts';
import { createPointEstimate, createUnknownEstimate, type Measured } from '../metrics/measured.ts';
import type { DataPoint } from '../metrics/statistics.ts';
import { drawSimulationSamples } from './draws.ts';
import type { Capacity } from './estimate.ts';
import type { ReplicaModel } from './model.ts';
import { formatObjectiveMetric, isToolCovered, type Objective } from './objectives.ts';
import { filterLatenciesByObjective } from './predict.ts';
import type { MeasuredFleet, ReplicaProfile } from './profile.ts';
import { simulateLatencies } from './simulate.ts';
import { evaluateObjective } from './trials.ts';

const MAX_TOOL_CHARTS = 8;
const DEFAULT_ALLOWED_SHARE = 0.05;
const CURVE = { points: 12, topShare: 0.95, calls: 30_000 };

export function convertCapacityToMeasured(capacity: Capacity): Measured {
  if (capacity.bound === 'measured') return { value: capacity.perSec, interval: capacity.range, n: 1 };
  return capacity.bound === 'at-least' ? createPointEstimate(capacity.perSec) : createUnknownEstimate('no-calls');
}

/** Formats `capacity` for a table cell. */
export function formatCapacityCell(capacity: Capacity, { isGeneratorOrHostLimited }: MeasuredFleet): string {
  if (capacity.bound === 'measured') return `${formatNumber(capacity.perSec)} (${capacity.range.map(formatNumber).join(' to ')})`;
  if (capacity.bound === 'at-least') return `at least ${formatNumber(capacity.perSec)}`;
  if (capacity.bound === 'unreachable' || capacity.bound === 'unsustainable') return 'none';
  if (capacity.aboutPerSec) return `about ${formatNumber(capacity.aboutPerSec)} (unconfirmed)`;
  return isGeneratorOrHostLimited ? 'limited by the host' : 'insufficient data';
}

/** Simulates the model's latencies at `CURVE.points` rates. */
function simulateLatencyCurves(model: ReplicaModel): (objective: Objective) => DataPoint[] {
  const draws = drawSimulationSamples(model, 'likely');
  const rates = createRange(CURVE.points).map(
    (index) => CURVE.topShare * draws.maxPerSec * Math.sqrt((index + 0.1) / (CURVE.points - 0.9)),
  );
  const runs = rates.map((ratePerSec) => ({
    ratePerSec,
    latenciesMs: simulateLatencies(draws, { routing: 'sticky', replicas: 1 }, ratePerSec, 0, CURVE.calls),
  }));
  return (objective) =>
    runs.map(({ ratePerSec, latenciesMs }): DataPoint => {
      const sortedMs = filterLatenciesByObjective(objective, model, draws, latenciesMs).toSorted();
      return [ratePerSec, sortedMs[Math.floor((1 - objective.allowedShare) * sortedMs.length)] ?? Number.NaN];
    });
}

export const getMeasuredPoints = ({ trials }: MeasuredFleet, objective: Objective, divisor = 1): DataPoint[] =>
  trials
    .map((trial): DataPoint => [trial.ratePerSec / divisor, evaluateObjective(trial, objective).quantileMs])
    .filter(([, ms]) => Number.isFinite(ms))
    .sort(([a], [b]) => a - b);

/** Latency against load for each tool, at its objective's percentile. */
export function createToolCharts(subject: ReplicaProfile, fleet: MeasuredFleet, objectives: Objective[]): LineChart[] {
  const getModelCurve = subject.model && simulateLatencyCurves(subject.model);
  const latencyObjectives = objectives.filter(({ limitMs }) => limitMs !== undefined);
  const tools = subject.serviceTimes.toSorted((a, b) => b.share - a.share).slice(0, MAX_TOOL_CHARTS);
  const getToolObjective = (name: string): Objective =>
    latencyObjectives.find(({ tool }) => tool === name) ?? {
      text: '',
      tool: name,
      allowedShare: latencyObjectives.find((candidate) => isToolCovered(candidate, name))?.allowedShare ?? DEFAULT_ALLOWED_SHARE,
    };
  const overall = latencyObjectives.filter(({ tool }) => tool === undefined);
  const charted = tools.length === 1 && overall.length > 0 ? overall : [...overall, ...tools.map(({ name }) => getToolObjective(name))];
  return charted.map((objective) => {
    const chartedTool = getOwnValue(
      Object.fromEntries(tools.map((tool) => [tool.name, tool])),
      objective.tool ?? (tools.length === 1 ? (tools[0]?.name ?? '') : ''),
    );
    const unloadedPoints: DataPoint[] = chartedTool
      ? [[0, Histogram.merge([chartedTool.latency]).getQuantileMs(1 - objective.allowedShare)]]
      : [];
    const series: ChartSeries[] = [
      { label: 'measured', colour: 'stateless', points: [...unloadedPoints, ...getMeasuredPoints(fleet, objective)], marks: 'only' },
      {
        label: subject.check?.isMatch ? 'model' : subject.isCalibrated ? 'model, fitted to the trials' : 'model (not used)',
        colour: 5,
        points: getModelCurve?.(objective) ?? [],
        marks: 'none',
      },
    ];
    return {
      kind: 'lines',
      title: `Latency against load: ${formatObjectiveMetric(objective)}${objective.tool ? '' : ' of all calls'}`,
      xLabel: 'calls per second, all tools',
      yLabel: 'latency (ms, log scale)',
      logY: true,
      rule: objective.limitMs === undefined ? undefined : { y: objective.limitMs, label: objective.text },
      series: series
        .map((line) => ({ ...line, points: line.points.filter(([, ms]) => ms > 0 && Number.isFinite(ms)) }))
        .filter(({ points }) => points.length > 0),
    };
  });
}
