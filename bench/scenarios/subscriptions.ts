import type { Section } from '../analysis/analysis.ts';
import { bars, createFirstTrialCharts, createSeries, createTimeSeriesChart, getRateSeries } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import { finding, formatProportionCell, mergeFindings, table } from '../analysis/findings.ts';
import { capitalizeText } from '../core/format.ts';
import type { ArmRecord, LoadResult, Tags } from '../core/records.ts';
import { at, rollingRestart } from '../fleet/faults.ts';
import type { Topology } from '../fleet/topology.ts';
import { armWith, count, rowsOf } from '../metrics/calls.ts';
import { scaleEstimate } from '../metrics/measured.ts';
import { meanOver, requireMultipleReplicas, shareOver } from '../metrics/samples.ts';
import { conversation } from '../workload/types.ts';
import { createNoSharedStoreClaim } from './no-shared-store.ts';
import { type Arm, defineScenario, type Settings } from './scenario.ts';
import { getReplicaCount, readFleetMemoryBytes, stateless, sticky } from './shared.ts';

type PhaseName = 'main' | 'restart';
type RecordedArm = ArmRecord<Tags, PhaseName>;

const RECONNECT_REMARK =
  'A client waits 0.25 s before each attempt to reopen, and may connect to a replica that restarts next. The gaps also depend on the cores that the fleet has for the reconnects.';

function createArms(settings: Settings): Arm<Tags, PhaseName>[] {
  const { ratePerSec = 3, durationMs = 2000, full } = settings;
  const clients = full ? 2000 : 1000;
  const workload = { ...conversation({ tool: 'publish' }), subscribe: ['mcpscale://feed'] };
  const createArm = (streams: string, topology: Topology, redis: boolean): Arm<Tags, PhaseName> => ({
    name: `${streams}, ${redis ? 'Redis bus' : 'no bus'}`,
    topology: { ...topology, redis, server: { resources: true, bus: redis ? 'redis' : 'process' } },
    load: { workload, clients, ratePerSec, pacing: 'steady', durationMs, onSessionLost: 'resend' },
    purpose: 'counts',
    async procedure({ fleet, measure }) {
      const before = await readFleetMemoryBytes(fleet);
      await measure('main', {}, { sample: async () => ({ bytesPerStream: ((await readFleetMemoryBytes(fleet)) - before) / clients }) });
      if (redis) await measure('restart', {}, { faults: [at(500, rollingRestart({ drain: 'calls' }))], settleMs: 3000 });
    },
  });
  const replicas = getReplicaCount(settings);
  return [false, true].flatMap((redis) => [
    createArm('GET streams', sticky(replicas), redis),
    createArm('listen streams', stateless(replicas), redis),
  ]);
}

/** Returns [delivered, expected]. Every client expects one notification per successful publish. */
const countDeliveries = (load: LoadResult): [number, number] => [count(load, 'notifications'), count(load, 'ok') * load.clients];

/** Publishes are evenly spaced, so the share missed is the share of the time that a client had no stream. */
function computeGapSeconds(load: LoadResult): number {
  const [delivered, expected] = countDeliveries(load);
  return ((1 - delivered / expected) * load.durationMs) / 1000;
}

const computePeakOpensPerSec = ({ slices, sliceMs }: LoadResult): number =>
  (Math.max(...slices.map((slice) => count(slice, 'streams.opened'))) * 1000) / sliceMs;

const computeStreamMetrics = (arm: RecordedArm) => ({
  streams: meanOver(arm, 'main', (load) => count(load, 'streams.held')),
  kilobytes: scaleEstimate(
    meanOver(arm, 'main', (_, { values }) => values.bytesPerStream),
    1 / 1000,
  ),
  delivered: shareOver(arm, 'main', countDeliveries),
  gapSeconds: meanOver(arm, 'restart', computeGapSeconds),
  reopened: meanOver(arm, 'restart', (load) => count(load, 'streams.opened')),
  peakOpensPerSec: meanOver(arm, 'restart', computePeakOpensPerSec),
  stillClosed: meanOver(arm, 'restart', (load) => count(load, 'streams.dropped') - count(load, 'streams.opened')),
});

function computeMeasures(armRecords: RecordedArm[]) {
  const noBusArm = armWith(armRecords, { protocol: 'stateless', redis: false });
  return {
    rows: rowsOf(armRecords, computeStreamMetrics),
    deliveredWithNoBus: requireMultipleReplicas(noBusArm, shareOver(noBusArm, 'main', countDeliveries)),
  };
}

type Measures = ReturnType<typeof computeMeasures>;

const claims: Claim<Measures>[] = [
  createNoSharedStoreClaim('notifications that arrive with no bus', ({ deliveredWithNoBus }) => deliveredWithNoBus),
];

const buildSection = ({ rows }: Measures, armRecords: RecordedArm[]): Section => ({
  findings: [
    ...rows.map(({ name, delivered, kilobytes }) =>
      mergeFindings(
        finding({ delivered }, (shown) => `${capitalizeText(name)}: ${shown.delivered.share} of notifications arrived.`),
        finding({ kilobytes }, (shown) => `A stream took ${shown.kilobytes} KB.`),
      ),
    ),
    ...rows.map(({ name, gapSeconds: gap, peakOpensPerSec: peak, stillClosed }) =>
      mergeFindings(
        finding(
          { gap },
          (shown) => `${capitalizeText(name)}, in a rolling restart: a client missed the notifications of ${shown.gap} s on average.`,
        ),
        finding({ peak }, (shown) => `Streams reopened at up to ${shown.peak} per second.`),
        finding({ stillClosed }, (shown) => shown.stillClosed.value > 0 && `${shown.stillClosed} were still closed at the end.`),
      ),
    ),
  ],
  remarks: rows.some(({ tags }) => tags.redis) ? [RECONNECT_REMARK] : [],
  tables: [
    table(`Idle streams on ${rows[0]?.replicas} replicas`, rows, {
      streams: ({ streams }) => streams,
      'heap per stream (KB)': ({ kilobytes }) => kilobytes,
      delivered: ({ delivered }) => formatProportionCell(delivered),
      'missed in a restart (s)': (row) => row.gapSeconds,
      'streams reopened': ({ reopened }) => reopened,
      'peak reopens per second': (row) => row.peakOpensPerSec,
    }),
  ],
  charts: [
    bars('Notifications delivered, with no fault', '% of those expected', rows, ({ delivered }) => scaleEstimate(delivered, 100)),
    bars('Memory per idle stream; a GET stream includes its session', 'KB of heap', rows, ({ kilobytes }) => kilobytes),
    ...createFirstTrialCharts(armRecords, 'restart', (arm, phase) => {
      const opens = getRateSeries(phase, (slice) => count(slice, 'streams.opened'));
      return createTimeSeriesChart(`Reconnects: ${arm.name}`, 'streams opened per second', phase, [createSeries(arm, opens)]);
    }),
  ],
});

export default defineScenario({
  question: 'What do idle streams cost, and do notifications reach them across replicas and restarts?',
  options: ['replicas', 'rate', 'duration', 'routing'],
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: buildSection,
});
