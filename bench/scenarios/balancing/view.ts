import type { Section } from '../../analysis/analysis.ts';
import { createBarRows } from '../../analysis/charts.ts';
import type { BarChart, Finding } from '../../analysis/content.ts';
import { createHeadline, finding, formatCell, formatIntervalCell, mergeFindings, table } from '../../analysis/findings.ts';
import { DISTRIBUTION_LABELS } from '../../analysis/tool-times.ts';
import { formatObjectives } from '../../capacity/plan-text.ts';
import { ROUTING_LABELS } from '../../capacity/planner.ts';
import type { RunInfo } from '../../core/records.ts';
import { getValueOrDefault, isKnown, type Measured } from '../../metrics/measured.ts';
import { getBareServerNotes } from '../shared.ts';
import type { BalancingMeasures } from './measures.ts';

type FleetMetrics = BalancingMeasures['fleets'][number];
type Row = FleetMetrics['routings'][number];

/** Below this, a change of policy is not worth making. */
const MIN_LATENCY_REDUCTION = 0.25;

function describeRoutingRecommendation({ tags, routings, latencyCut, capacityGain, objectives }: FleetMetrics): Finding | undefined {
  const [roundRobin, leastConn] = routings as [Row, Row];
  const subject = `Behind ${tags.balancer}, with ${DISTRIBUTION_LABELS[tags.shape] ?? 'your workload'}`;
  const isWorthwhile = isKnown(latencyCut) && latencyCut.value > MIN_LATENCY_REDUCTION;
  const figures = { ratePerSec: roundRobin.ratePerSec, roundRobinMs: roundRobin.quickP90Ms, leastConnMs: leastConn.quickP90Ms };
  return mergeFindings(
    finding(
      figures,
      (shown) =>
        `${subject}: ${isWorthwhile ? 'use least connections' : 'round-robin is sufficient'}. At ${shown.ratePerSec} calls/s the p90 of fast calls was ` +
        `${shown.roundRobinMs} ms under round-robin and ${shown.leastConnMs} ms under least connections.`,
    ),
    finding(
      { capacityGain },
      (shown) => `Capacity at ${formatObjectives(objectives.slice(0, -1))} with least connections: ${shown.capacityGain.change('share')}.`,
    ),
  );
}

function createRoutingChart(fleets: FleetMetrics[], title: string, unit: string, read: (row: Row) => Measured): BarChart {
  const rows = fleets.flatMap(({ name, routings }) =>
    routings.flatMap((row, colour) => createBarRows(`${name}: ${ROUTING_LABELS[row.routing]}`, colour, read(row))),
  );
  return { kind: 'bars', title, unit, rows };
}

function selectRecommendation(fleets: FleetMetrics[]): Pick<Section, 'headlines' | 'best'> {
  const [worst] = fleets
    .filter(({ tags }) => tags.balancer === fleets[0]?.tags.balancer)
    .sort((a, b) => getValueOrDefault(b.latencyCut, 0) - getValueOrDefault(a.latencyCut, 0));
  if (!worst || getValueOrDefault(worst.latencyCut, 0) <= MIN_LATENCY_REDUCTION) return {};
  const [roundRobinMs, leastConnMs] = worst.routings.map(({ quickP90Ms }) => quickP90Ms) as [Measured, Measured];
  const summary = finding(
    { roundRobinMs, leastConnMs },
    (shown) =>
      `With ${DISTRIBUTION_LABELS[worst.tags.shape] ?? 'your workload'}, the p90 of fast calls was ${shown.roundRobinMs} ms under round-robin and ${shown.leastConnMs} ms under least connections.`,
  );
  const requirement = 'Pair it with health checks: a replica that fails fast has the fewest connections, and so gets the most calls.';
  return {
    headlines: [createHeadline('risk', summary, { clause: 'route long-tailed tools by least connections' })],
    best: summary && {
      arm: worst.name,
      routing: 'least-conn',
      row: `${worst.name}: ${ROUTING_LABELS['least-conn']}`,
      why: summary.text,
      duty: requirement,
    },
  };
}

export function buildBalancingSection({ fleets }: BalancingMeasures, _arms: unknown, run: RunInfo): Section {
  const rows = fleets.flatMap(({ name, routings }) =>
    routings.filter(({ ratePerSec }) => isKnown(ratePerSec)).map((row) => ({ ...row, name: `${name}: ${ROUTING_LABELS[row.routing]}` })),
  );
  const hasCapacities = rows.some(({ capacityPerSec }) => isKnown(capacityPerSec));
  return {
    findings: fleets.map(describeRoutingRecommendation),
    ...selectRecommendation(fleets),
    remarks: [
      'Latencies are at the same load for every routing, by default 80% of the fleet’s saturation throughput. Sticky routing has evenly spread clients.',
      hasCapacities
        ? 'Capacities come from a few short trials, so they are accurate to about 10%.'
        : 'Give a latency objective with --threshold to get capacities too.',
      ...getBareServerNotes(run),
    ],
    tables: [
      table('Each routing at equal load, and its capacity', rows, {
        'p50 (ms)': ({ p50Ms }) => p50Ms,
        'p90 of fast calls (ms)': ({ quickP90Ms }) => formatIntervalCell(quickP90Ms),
        'p99 (ms)': ({ p99Ms }) => p99Ms,
        failed: ({ failed }) => formatCell(failed, ({ ofTotal }) => ofTotal),
        'capacity (calls/s)': ({ capacityPerSec }) => formatIntervalCell(capacityPerSec),
      }),
    ],
    charts: [
      createRoutingChart(fleets, 'Latency of fast calls, at equal load', 'p90 in ms', ({ quickP90Ms }) => quickP90Ms),
      createRoutingChart(fleets, 'Capacity at the objective', 'calls per second', ({ capacityPerSec }) => capacityPerSec),
    ],
  };
}
