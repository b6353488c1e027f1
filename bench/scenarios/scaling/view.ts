import type { Section } from '../../analysis/analysis.ts';
import { getArmColour } from '../../analysis/charts.ts';
import type { ChartSeries, Finding, LineChart } from '../../analysis/content.ts';
import { finding, table } from '../../analysis/findings.ts';
import { describeUnreachableObjective } from '../../capacity/light-load.ts';
import { formatObjectiveMetric, type Objective } from '../../capacity/objectives.ts';
import { describeModelValidation, formatObjectives } from '../../capacity/plan-text.ts';
import type { ClientMix } from '../../capacity/profile.ts';
import { convertCapacityToMeasured, formatCapacityCell, getMeasuredPoints } from '../../capacity/view.ts';
import { capitalizeText, formatCount, formatList, formatNumber } from '../../core/format.ts';
import { removeDuplicates } from '../../core/lists.ts';
import type { ArmRecord, RunInfo } from '../../core/records.ts';
import { createMeasurementAssertion } from '../../judging/verdict.ts';
import { armsWith } from '../../metrics/calls.ts';
import { isKnown, type Measured } from '../../metrics/measured.ts';
import type { DataPoint } from '../../metrics/statistics.ts';
import { getBareServerNotes } from '../shared.ts';
import type { ScalingFactors, ScalingPhaseName } from './arms.ts';
import type { ScalingMeasures } from './measures.ts';

type Row = ScalingMeasures['rows'][number];

const groupByCurve = (rows: Row[]): [Row, ...Row[]][] =>
  removeDuplicates(rows.map(({ curve }) => curve)).map((name) => rows.filter(({ curve }) => curve === name) as [Row, ...Row[]]);

function describeCurve(rows: [Row, ...Row[]]): Finding {
  const [first] = rows;
  if (first.capacity.bound === 'unreachable')
    return { text: `${capitalizeText(first.curve)}: ${describeUnreachableObjective(first.capacity.obstacle)}` };
  const sizes = rows.map(
    ({ capacity, fleet, replicas }) => `${formatCapacityCell(capacity, fleet)} on ${formatCount(replicas, 'replica')}`,
  );
  const figures = rows.flatMap(({ capacity, replicas }) =>
    [convertCapacityToMeasured(capacity)].filter(isKnown).map((figure) => [`on${replicas}`, figure]),
  );
  return {
    text: `${capitalizeText(first.curve)}, in calls/s with 95% ranges: ${formatList(sizes)}.`,
    figures: Object.fromEntries(figures),
  };
}

function describeModelFit({ subject, basis }: ScalingMeasures['subjects'][number]): Finding | undefined {
  if (basis.kind === 'no-model') return undefined;
  const shortfallNote =
    basis.kind === 'shortfall' &&
    `But ${basis.fleet.replicas} real replicas sustained significantly less than it predicts, so they share a bottleneck, such as a database. Plans stop at the sizes that were run.`;
  return { text: [`${capitalizeText(subject.name)}:`, describeModelValidation(subject), shortfallNote].filter(Boolean).join(' ') };
}

function createCapacityChart(rows: Row[], clients: ClientMix): LineChart {
  const getPoints = (curveRows: Row[], read: (row: Row) => Measured): DataPoint[] =>
    curveRows.flatMap((row) => [read(row)].filter(isKnown).map(({ value }): DataPoint => [row.replicas, value]));
  const series = groupByCurve(armsWith(rows, { clients })).flatMap((curveRows): ChartSeries[] => [
    {
      label: curveRows[0].curve,
      colour: getArmColour(curveRows[0]),
      points: getPoints(curveRows, ({ capacity }) => convertCapacityToMeasured(capacity)),
      marks: 'only',
    },
    {
      label: '',
      colour: getArmColour(curveRows[0]),
      points: curveRows.length > 1 ? getPoints(curveRows, ({ predictedPerSec }) => predictedPerSec) : [],
      marks: 'none',
    },
  ]);
  const title = `Capacity with ${clients} clients: measured fleets (points) against the prediction from the smallest (lines)`;
  return { kind: 'lines', title, xLabel: 'replicas', isXWhole: true, yLabel: 'calls per second', series };
}

const createLatencyChart = (rows: [Row, ...Row[]], objective: Objective): LineChart => ({
  kind: 'lines',
  title: `Latency against load: ${rows[0].curve}`,
  xLabel: 'calls per second, per replica',
  yLabel: `${formatObjectiveMetric(objective).replace(/^the /, '')} (ms, log scale)`,
  logY: true,
  rule: { y: objective.limitMs ?? 0, label: objective.text },
  series: rows.map(({ replicas, fleet }, index) => ({
    label: formatCount(replicas, 'replica'),
    colour: index,
    points: getMeasuredPoints(fleet, objective, replicas),
    marks: 'only',
  })),
});

export function buildScalingSection(
  { rows, subjects, objectives, gain }: ScalingMeasures,
  _arms: ArmRecord<ScalingFactors, ScalingPhaseName>[],
  run: RunInfo,
): Section {
  const latencyObjectives = objectives.filter(({ limitMs }) => limitMs !== undefined).slice(0, 1);
  const describeGain = (clients: ClientMix) =>
    finding(
      { gain: gain[clients] },
      (shown) => `With ${clients} clients, the capacity of round-robin relative to sticky routing: ${shown.gain.change('share')}.`,
    );
  const isHostLimited = rows.every(({ fleet }) => fleet.trials.length === 0 && fleet.isGeneratorOrHostLimited);
  return {
    assertions: isHostLimited
      ? [
          createMeasurementAssertion(
            'scaling',
            'inconclusive',
            rows.length > 0 ? 'the generator or this machine limited every fleet' : 'no fleet was measured',
          ),
        ]
      : [],
    findings: [
      ...groupByCurve(rows).map((curveRows) => describeCurve(curveRows)),
      describeGain('even'),
      describeGain('skewed'),
      ...subjects.map(describeModelFit),
    ],
    remarks: [
      `Capacity is the highest rate that meets ${formatObjectives(objectives)}.${latencyObjectives.length === 0 ? ' No latency objective was given: add one with --threshold.' : ''}`,
      ...(armsWith(rows, { clients: 'skewed' }).length > 0 ? ['With skewed clients, 5 of 96 long-lived ones make half of the calls.'] : []),
      ...getBareServerNotes(run),
    ],
    tables: [
      table('Capacity in calls per second', rows, {
        'measured, with its 95% range': ({ capacity, fleet }) => formatCapacityCell(capacity, fleet),
        predicted: ({ predictedPerSec }) => predictedPerSec,
        'at saturation': ({ fleet }) => (fleet.saturatedPerSec ? formatNumber(fleet.saturatedPerSec) : '–'),
        'busiest ÷ mean': ({ imbalance }) => imbalance,
      }),
    ],
    charts: [
      createCapacityChart(rows, 'even'),
      createCapacityChart(rows, 'skewed'),
      ...groupByCurve(armsWith(rows, { clients: 'even' })).flatMap((curveRows) =>
        latencyObjectives.map((objective) => createLatencyChart(curveRows, objective)),
      ),
    ],
  };
}
