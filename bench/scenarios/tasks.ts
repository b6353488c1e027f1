import type { Section } from '../analysis/analysis.ts';
import { bars } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import { finding, formatProportionCell, mergeFindings, table } from '../analysis/findings.ts';
import { capitalizeText } from '../core/format.ts';
import type { ArmRecord } from '../core/records.ts';
import { at, kill, rollingRestart } from '../fleet/faults.ts';
import type { Topology } from '../fleet/topology.ts';
import { anyOf, orOnlyIf, shareAtLeast } from '../judging/rules.ts';
import { armWith, completionsOf, count, countCompletedCalls, failuresOf, rowsOf } from '../metrics/calls.ts';
import { derive, isLowerBoundAbove, scaleEstimate } from '../metrics/measured.ts';
import { meanOver, quantileOver, requireMultipleReplicas, shareOver } from '../metrics/samples.ts';
import { conversation } from '../workload/types.ts';
import { createNoSharedStoreClaim } from './no-shared-store.ts';
import { type Arm, defineScenario, type Settings } from './scenario.ts';
import { getReplicaCount } from './shared.ts';

type Factors = { store: 'none' | 'memory' | 'redis'; workMs: number };
type PhaseName = 'main' | 'restart' | 'kill';
type RecordedArm = ArmRecord<Factors, PhaseName>;

const BALANCER_TIMEOUT_MS = 700;
const WORK_MS = 1100;
const MIN_COMPLETED_SHARE = 0.99;

function createArms(settings: Settings): Arm<Factors, PhaseName>[] {
  // Enough jobs to show that 99% complete.
  const { ratePerSec = 40, durationMs = 8000 } = settings;
  const createArm = (name: string, store: Factors['store'], routing: Topology['routing'], hasFaults = false): Arm<Factors, PhaseName> => ({
    name,
    topology: {
      protocol: 'stateless',
      routing,
      replicas: getReplicaCount(settings),
      readTimeoutMs: BALANCER_TIMEOUT_MS,
      redis: store === 'redis',
      server: { tools: ['echo', 'job'], taskStore: store === 'redis' ? store : 'memory' },
    },
    load: {
      workload: { ...conversation({ tool: 'job', args: { ms: WORK_MS } }), tasks: store !== 'none' },
      ratePerSec,
      pacing: 'steady',
      durationMs,
      timeoutMs: 2 * WORK_MS,
    },
    tags: { store, workMs: WORK_MS },
    purpose: 'counts',
    async procedure({ measure }) {
      await measure('main');
      if (!hasFaults) return;
      const faultLoad = { durationMs: 2 * WORK_MS };
      await measure('restart', faultLoad, { faults: [at(WORK_MS, rollingRestart({ drain: 'calls' }))] });
      await measure('kill', faultLoad, { faults: [at(WORK_MS, kill(0, 300))] });
    },
  });
  return [
    createArm('held request', 'none', 'round-robin'),
    createArm('task in memory, round-robin', 'memory', 'round-robin'),
    createArm('task in memory, cookie affinity', 'memory', 'cookie', true),
    createArm('task in Redis, round-robin', 'redis', 'round-robin', true),
  ];
}

const computeJobMetrics = (arm: RecordedArm) => ({
  completed: shareOver(arm, 'main', completionsOf),
  polls: meanOver(arm, 'main', (load) => count(load, 'polls') / countCompletedCalls(load)),
  delayMs: derive({ p50Ms: quantileOver(arm, 'main', 0.5) }, ({ p50Ms }) => p50Ms - arm.tags.workMs),
  lostInKill: shareOver(arm, 'kill', failuresOf),
  lostInRestart: shareOver(arm, 'restart', failuresOf),
});

function computeMeasures(armRecords: RecordedArm[]) {
  const computeCompletedShare = (arm: RecordedArm | undefined) => requireMultipleReplicas(arm, shareOver(arm, 'main', completionsOf));
  return {
    rows: rowsOf(armRecords, computeJobMetrics),
    fromMemory: computeCompletedShare(armWith(armRecords, { store: 'memory', routing: 'round-robin' })),
    withAffinity: computeCompletedShare(armWith(armRecords, { store: 'memory', routing: 'cookie' })),
    withStore: computeCompletedShare(armWith(armRecords, { store: 'redis' })),
  };
}

type Measures = ReturnType<typeof computeMeasures>;

const claims: Claim<Measures>[] = [
  createNoSharedStoreClaim('tasks that complete with an in-memory store behind round-robin', ({ fromMemory }) => fromMemory),
  {
    id: 'tasks',
    statement: 'Tasks support work that exceeds a request timeout',
    rule: orOnlyIf(
      shareAtLeast(MIN_COMPLETED_SHARE, 'tasks that complete with an in-memory store behind round-robin', ({ fromMemory }) => fromMemory),
      'polls reach the task, through a shared store or affinity',
      anyOf(
        shareAtLeast(MIN_COMPLETED_SHARE, 'tasks that complete with a shared store', ({ withStore }) => withStore),
        shareAtLeast(MIN_COMPLETED_SHARE, 'tasks that complete with affinity', ({ withAffinity }) => withAffinity),
      ),
    ),
  },
];

const buildSection = ({ rows }: Measures): Section => ({
  findings: rows.map(({ name, completed, polls, delayMs, lostInKill, lostInRestart }) =>
    mergeFindings(
      finding({ completed }, (shown) => `${capitalizeText(name)}: ${shown.completed.share} of jobs completed.`),
      finding(
        { polls, delayMs },
        (shown) =>
          isLowerBoundAbove(completed, 0.5) &&
          `Each took ${shown.polls} polls, and its result came ${shown.delayMs} ms after the work ended.`,
      ),
      finding(
        { lostInKill, lostInRestart },
        (shown) => `A replica crash lost ${shown.lostInKill.ofTotal}, and a drained restart ${shown.lostInRestart.ofTotal}.`,
      ),
    ),
  ),
  tables: [
    table('Work that exceeds the balancer’s timeout', rows, {
      'completed, with no fault': ({ completed }) => formatProportionCell(completed),
      'polls per job': ({ polls }) => polls,
      'delay to the result (ms)': ({ delayMs }) => delayMs,
      'failed in a kill': ({ lostInKill }) => formatProportionCell(lostInKill),
      'failed in a restart': ({ lostInRestart }) => formatProportionCell(lostInRestart),
    }),
  ],
  charts: [bars('Jobs that completed, with no fault', '% of jobs', rows, ({ completed }) => scaleEstimate(completed, 100))],
});

export default defineScenario({
  question: 'Do Tasks complete work that exceeds the balancer’s timeout, and how many fail after a fault?',
  options: ['replicas', 'rate', 'duration', 'routing'],
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: buildSection,
});
