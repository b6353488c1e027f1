import type { Section } from '../analysis/analysis.ts';
import { bars, createFirstTrialCharts, createSeries, createTimeSeriesChart, getTimeSeries } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import { finding, table } from '../analysis/findings.ts';
import type { ArmRecord, LoadResult, Phase } from '../core/records.ts';
import { at, rollingRestart } from '../fleet/faults.ts';
import { createInformationalRule } from '../judging/rules.ts';
import { armsWith, count, getBytesPerConversation, rowsOf, sumCountsByPrefix } from '../metrics/calls.ts';
import { getLastFaultEndMs } from '../metrics/disruption.ts';
import { derive } from '../metrics/measured.ts';
import { estimateConstant, meanOver, quantileOver } from '../metrics/samples.ts';
import { conversation } from '../workload/types.ts';
import { type Arm, defineScenario, type Trial } from './scenario.ts';
import { stateless } from './shared.ts';
import { warmUpUntilSteadyState } from './warm-up.ts';

type Factors = { tools: number; ttlMs: number; caches: boolean };
type PhaseName = 'new' | 'returning' | 'deploy';
type RecordedArm = ArmRecord<Factors, PhaseName>;

const TTL_MS = 4000;
const TOOL_COUNTS = [10, 100, 500];
const STALE_LIST_COUNTER = 'seen:1.0.0';

const firstCallWorkload = conversation(
  { discover: true, cache: true },
  { list: 'tools', cache: true },
  { resource: 'ui://mcpscale/view.html', cache: true },
  { tool: 'echo' },
);
const pollListWorkload = conversation({ list: 'tools', cache: true, observe: 'tools.0._meta.mcpscale/version' });
const deployFault = at(1500, rollingRestart({ drain: 'calls', change: { version: '2.0.0' } }));

async function measureDiscovery({ measure, send }: Trial<PhaseName>, { tools, ttlMs }: Factors): Promise<void> {
  await warmUpUntilSteadyState((durationMs) => send({ arrivalsPerClient: 1, concurrency: 4, warmupMs: 0, durationMs }));
  await measure('new', { arrivalsPerClient: 1 });
  await measure('returning');
  if (tools !== TOOL_COUNTS[0]) return;
  const pollingLoad = { workload: pollListWorkload, ratePerSec: 60, clients: 60, warmupMs: 0 };
  await measure('deploy', pollingLoad, { faults: [deployFault], settleMs: ttlMs + 1000, purpose: 'counts' });
}

const createArm = (tags: Factors): Arm<Factors, PhaseName> => ({
  name: `${tags.tools} tools, ${tags.caches ? 'cached' : 'no ttlMs'}`,
  // The server adds `publish` to the count.
  topology: { ...stateless(2), server: { toolCount: tags.tools - 1, resources: true, cacheTtlMs: tags.ttlMs } },
  load: { workload: firstCallWorkload, concurrency: 1, durationMs: 700, warmupMs: 400 },
  tags,
  purpose: 'cost',
  warmupCalls: 1000,
  repeats: [tags.tools === 100 ? 0 : 1, 1],
  procedure: (trial) => measureDiscovery(trial, tags),
});

const createArms = () => TOOL_COUNTS.flatMap((tools) => [0, TTL_MS].map((ttlMs) => createArm({ tools, ttlMs, caches: ttlMs > 0 })));

/** From the end of the deploy to the end of the last slice in which a client used the old list. */
function computeStaleSeconds({ slices, sliceMs }: LoadResult, phase: Phase): number {
  const lastStaleMs = (slices.findLastIndex((slice) => count(slice, STALE_LIST_COUNTER) > 0) + 1) * sliceMs;
  return Math.max(0, lastStaleMs - getLastFaultEndMs(phase)) / 1000;
}

const computeDiscoveryMetrics = (arm: RecordedArm | undefined) => ({
  newBytes: estimateConstant(arm, 'new', getBytesPerConversation),
  newMs: quantileOver(arm, 'new', 0.5, 'conversation'),
  returningBytes: estimateConstant(arm, 'returning', getBytesPerConversation),
  returningMs: quantileOver(arm, 'returning', 0.5, 'conversation'),
  staleSeconds: meanOver(arm, 'deploy', computeStaleSeconds),
});

function computeMeasures(armRecords: RecordedArm[]) {
  const getLargestListBytes = (caches: boolean) => computeDiscoveryMetrics(armsWith(armRecords, { caches }).at(-1)).returningBytes;
  const bytes = { cached: getLargestListBytes(true), uncached: getLargestListBytes(false) };
  return { rows: rowsOf(armRecords, computeDiscoveryMetrics), saving: derive(bytes, (values) => 1 - values.cached / values.uncached) };
}

type Measures = ReturnType<typeof computeMeasures>;

const claims: Claim<Measures>[] = [
  {
    id: 'list-cache',
    statement: 'Capabilities and lists can be read once and cached',
    rule: createInformationalRule(
      'The saving and the staleness follow from the list size and the ttlMs that the experiment sets, so they can refute nothing.',
      'share',
      'the bytes that caching saves a returning client',
      ({ saving }) => saving,
    ),
  },
];

function buildSection({ rows, saving }: Measures, armRecords: RecordedArm[]): Section {
  const getStaleReadPoints = (phase: Phase) =>
    getTimeSeries(phase, (slice) => (100 * count(slice, STALE_LIST_COUNTER)) / sumCountsByPrefix(slice, 'seen:'));
  return {
    findings: [
      ...armsWith(rows, { caches: false }).map(({ tags, newBytes, newMs }) =>
        finding(
          { newBytes, newMs },
          (shown) =>
            `With ${tags.tools} tools, a new client transfers ${shown.newBytes} bytes and waits ${shown.newMs} ms for its first result, the app's view included.`,
        ),
      ),
      finding({ saving }, (shown) => `With ttlMs, a returning client transfers ${shown.saving.percent} fewer bytes.`),
      ...rows.map(({ tags, staleSeconds: stale }) =>
        finding(
          { stale },
          (shown) => `With a ttlMs of ${tags.ttlMs / 1000} s, clients used the old list for up to ${shown.stale} s after a deploy.`,
        ),
      ),
    ],
    tables: [
      table('Discover, list tools, read the app’s view, then call', rows, {
        'new client: bytes': ({ newBytes }) => newBytes,
        'new client: p50 (ms)': ({ newMs }) => newMs,
        'returning: bytes': ({ returningBytes }) => returningBytes,
        'returning: p50 (ms)': ({ returningMs }) => returningMs,
        'stale after a deploy (s)': (row) => row.staleSeconds,
      }),
    ],
    charts: [
      bars('Bytes for a returning client’s first call', 'bytes', rows, ({ returningBytes }) => returningBytes),
      ...createFirstTrialCharts(armRecords, 'deploy', (arm, phase) =>
        createTimeSeriesChart(`Clients on the old tool list: ${arm.name}`, '% of list reads', phase, [
          createSeries(arm, getStaleReadPoints(phase)),
        ]),
      ),
    ],
  };
}

export default defineScenario({
  question: 'What does discovery cost before the first call, what does ttlMs save, and how long do clients stay stale?',
  options: ['routing'],
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: buildSection,
});
