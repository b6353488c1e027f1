import type { Section } from '../analysis/analysis.ts';
import { bars, createFirstTrialCharts, timeline } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import { finding, formatProportionCell, table } from '../analysis/findings.ts';
import { capitalizeText, createSlug } from '../core/format.ts';
import type { ArmRecord } from '../core/records.ts';
import { at, changeRouting, rollingRestart } from '../fleet/faults.ts';
import { allOf, anyOf, orOnlyIf, type Rule, shareAtMost } from '../judging/rules.ts';
import { armWith, count, rowsOf } from '../metrics/calls.ts';
import { scaleEstimate, selectHighestUpperBound } from '../metrics/measured.ts';
import { requireMultipleReplicas, shareOver } from '../metrics/samples.ts';
import { estimateProportionDifference } from '../metrics/statistics.ts';
import { type Arm, defineScenario, type Settings } from './scenario.ts';
import { applyBareServer, echoWorkload, getBareServerNotes, getReplicaCount } from './shared.ts';

/** The control reloads the balancer and stays sticky. It isolates the cost of a reload, which closes idle connections in any protocol. */
type Factors = { legacy: 'session' | 'redis-session' | 'sessionless'; keepsDeadId: boolean; isControl: boolean };
type PhaseName = 'before' | 'roll out' | 'drop stickiness';
type RecordedArm = ArmRecord<Factors, PhaseName>;

const SESSION_STORE_LABELS = {
  session: 'sessions in memory',
  'redis-session': 'sessions in Redis',
  sessionless: '2025 served without sessions',
};
const NEGLIGIBLE_SHARE = 0.01;

function createArms(settings: Settings): Arm<Factors, PhaseName>[] {
  // Old clients send half of the calls, which must be enough samples to distinguish a 1% failure rate from 0%.
  const { ratePerSec = 400, durationMs = 5000 } = settings;
  const createArm = (legacy: Factors['legacy'], keepsDeadId: boolean, isControl = false): Arm<Factors, PhaseName> => ({
    name: isControl
      ? 'control: a reload that stays sticky'
      : `${SESSION_STORE_LABELS[legacy]}, clients ${keepsDeadId ? 'reuse an expired session ID' : 're-initialize'}`,
    id: isControl
      ? undefined
      : `${createSlug(SESSION_STORE_LABELS[legacy])}-clients-${keepsDeadId ? 'keep-a-dead-id' : 'shake-hands-again'}`,
    topology: applyBareServer({
      protocol: 'mixed',
      routing: 'sticky',
      replicas: getReplicaCount(settings),
      redis: legacy === 'redis-session',
      server: { modern: false },
    }),
    load: { workload: echoWorkload, ratePerSec, durationMs, clients: 30, onSessionLost: keepsDeadId ? 'never' : 'resend' },
    tags: { legacy, keepsDeadId, isControl },
    purpose: 'counts',
    async procedure({ measure }) {
      await measure('before', { durationMs: 1000 });
      await measure('roll out', {}, { faults: [at(500, rollingRestart({ drain: 'calls', change: { modern: true, legacy } }))] });
      await measure('drop stickiness', {}, { faults: [at(500, changeRouting(isControl ? 'sticky' : 'round-robin'))] });
    },
  });
  return [
    createArm('session', false),
    createArm('session', true),
    createArm('redis-session', false),
    createArm('sessionless', false),
    createArm('sessionless', true),
    createArm('session', false, true),
  ];
}

function computeFailedShare(arm: RecordedArm | undefined, step: PhaseName, kind: 'old' | 'new') {
  return shareOver(arm, step, (load) => {
    const failed = count(load, `clients-failed:${kind}`);
    return [failed, failed + count(load, `clients-ok:${kind}`)];
  });
}

function computeMeasures(armRecords: RecordedArm[]) {
  const reloadBaseline = computeFailedShare(armWith(armRecords, { isControl: true }), 'drop stickiness', 'old');
  const computeStepFailures = (arm: RecordedArm | undefined) => ({
    before: computeFailedShare(arm, 'before', 'old'),
    rollOut: requireMultipleReplicas(arm, computeFailedShare(arm, 'roll out', 'old')),
    lastStep: computeFailedShare(arm, 'drop stickiness', 'old'),
    beyondReload: requireMultipleReplicas(
      arm,
      estimateProportionDifference(computeFailedShare(arm, 'drop stickiness', 'old'), reloadBaseline),
    ),
    newInRollOut: computeFailedShare(arm, 'roll out', 'new'),
    newInLastStep: computeFailedShare(arm, 'drop stickiness', 'new'),
  });
  const computeFailuresByStore = (legacy: Factors['legacy']) =>
    computeStepFailures(armWith(armRecords, { legacy, keepsDeadId: false, isControl: false }));
  return {
    rows: rowsOf(armRecords, computeStepFailures),
    inMemory: computeFailuresByStore('session'),
    inRedis: computeFailuresByStore('redis-session'),
    sessionless: computeFailuresByStore('sessionless'),
  };
}

type Measures = ReturnType<typeof computeMeasures>;

const createCompatibilityRule = (store: Exclude<keyof Measures, 'rows'>, storeLabel: string): Rule<Measures> =>
  allOf(
    shareAtMost(NEGLIGIBLE_SHARE, `old clients' calls that fail in the rollout ${storeLabel}`, (measures) => measures[store].rollOut),
    shareAtMost(
      NEGLIGIBLE_SHARE,
      `old clients' calls that fail when stickiness is removed ${storeLabel}, beyond those of a plain reload`,
      (measures) => measures[store].beyondReload,
    ),
  );

const claims: Claim<Measures>[] = [
  {
    id: 'old-clients',
    statement: 'Old clients keep working while a fleet migrates',
    rule: orOnlyIf(
      createCompatibilityRule('inMemory', 'with sessions in memory'),
      'their sessions are moved out of replica memory before stickiness is removed',
      anyOf(createCompatibilityRule('inRedis', 'with sessions in Redis'), createCompatibilityRule('sessionless', 'with no sessions')),
    ),
    assumes: () => ({ text: 'Clients re-initialize when their session is lost, which the official TypeScript client does not.' }),
  },
];

export default defineScenario({
  question: 'Rolling from a session server to one that serves both eras, then dropping stickiness: who fails, at which step?',
  options: ['replicas', 'rate', 'duration', 'grace'],
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: ({ rows }, armRecords, run): Section => ({
    findings: rows.map(({ name, tags, rollOut, lastStep }) =>
      finding({ rollOut, lastStep }, (shown) => {
        const lastStepLabel = tags.isControl ? 'in the reload' : 'after stickiness was removed';
        return `${capitalizeText(name)}: ${shown.rollOut.share} of old clients' calls failed in the rollout, and ${shown.lastStep.share} ${lastStepLabel}.`;
      }),
    ),
    // Runs of format 1 had no control, and used the SDK.
    remarks: armWith(rows, { isControl: true }) ? getBareServerNotes(run) : [],
    tables: [
      table('Calls that failed at each step', rows, {
        'old clients: before': ({ before }) => formatProportionCell(before),
        'old clients: rollout': ({ rollOut }) => formatProportionCell(rollOut),
        'old clients: last step': ({ lastStep }) => formatProportionCell(lastStep),
        'new clients: rollout': ({ newInRollOut }) => formatProportionCell(newInRollOut),
        'new clients: last step': ({ newInLastStep }) => formatProportionCell(newInLastStep),
      }),
    ],
    charts: [
      bars('Old clients’ calls that failed at the worst step', '% of their calls', rows, (row) =>
        scaleEstimate(selectHighestUpperBound([row.rollOut, row.lastStep]), 100),
      ),
      ...(['roll out', 'drop stickiness'] as const).flatMap((step) =>
        createFirstTrialCharts(armRecords.slice(0, 1), step, (arm, phase) => timeline(`${capitalizeText(step)}: ${arm.name}`, phase)),
      ),
    ],
  }),
});
