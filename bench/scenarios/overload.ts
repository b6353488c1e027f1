import type { BestConfiguration, Section } from '../analysis/analysis.ts';
import { bars, createFirstTrialCharts, timeline } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import type { Finding, Headline } from '../analysis/content.ts';
import { createHeadline, finding, formatCell, formatProportionCell, mergeFindings, table } from '../analysis/findings.ts';
import type { SearchPhase } from '../capacity/fit.ts';
import { createSearchDriver } from '../capacity/search/procedure.ts';
import { findSaturationRate } from '../capacity/search/search.ts';
import { capitalizeText } from '../core/format.ts';
import { sumValues } from '../core/lists.ts';
import type { ArmRecord, LoadResult, Phase, RunInfo } from '../core/records.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { shareAtMost } from '../judging/rules.ts';
import { armsWith, armWith, count, failedCalls, failuresOf, goodputPerSec, mergeCounts, rowsOf } from '../metrics/calls.ts';
import { getSlicesInRange } from '../metrics/disruption.ts';
import { getComplement, getValueOrDefault, isKnown, scaleEstimate } from '../metrics/measured.ts';
import { meanOver, shareOver, totalOver } from '../metrics/samples.ts';
import { type Arm, defineScenario, type Settings, type Trial } from './scenario.ts';
import { createSearchOptions, warmUpFastTools } from './search-driver.ts';
import { applyLogNormalServiceTimes, getBareServerNotes, getReplicaCount, slotPoolWorkload, stateless } from './shared.ts';

type Factors = { retries: keyof typeof RETRY_POLICIES; sheds: boolean; cancels: boolean };
type PhaseName = SearchPhase | 'main';
type RecordedArm = ArmRecord<Factors, PhaseName>;

const RETRY_POLICIES = {
  'no retries': undefined,
  'immediate retries': { times: 3 },
  'backoff with a budget': { times: 3, pauseMs: 100, backsOff: true, budgetShare: 0.1 },
};
/** As fractions of the fleet's saturation throughput. */
const LOAD_FACTORS = { normal: 0.6, burst: 1.8 };
const REFERENCE_DEFAULTS = { saturationPerReplicaPerSec: 200, attemptMs: 250 };
/** In multiples of the per-attempt timeout, which sets the time scale of a retry storm. */
const STAGE_LENGTHS = { before: 2, burst: 5, after: 18, last: 4 };
const SATURATION_SEARCH_BUDGET_MS = 20_000;
const STILL_FAILING_SHARE = 0.05;

async function countStartedJobs(fleet: Fleet): Promise<number> {
  return sumValues(await Promise.all(fleet.replicas.map(async ({ slot }) => Number((await slot.read('/stats')).jobsStarted))));
}

function createArms(settings: Settings): Arm<Factors, PhaseName>[] {
  const { workload = slotPoolWorkload, ratePerSec, isReference, givenTimeoutMs, trialCallsMs = [] } = settings;
  const hasUserWorkload = settings.workload !== undefined;
  const replicas = getReplicaCount(settings, 2);
  const attemptMs = givenTimeoutMs ?? Math.max(REFERENCE_DEFAULTS.attemptMs, Math.round(5 * Math.max(0, ...trialCallsMs)));
  const { durationMs: burstMs = STAGE_LENGTHS.burst * attemptMs } = settings;
  // The first arm measures it, so that all arms get the same load.
  let saturationPerSec = ratePerSec
    ? ratePerSec / LOAD_FACTORS.normal
    : hasUserWorkload
      ? undefined
      : replicas * REFERENCE_DEFAULTS.saturationPerReplicaPerSec;

  async function measureBurst(trial: Trial<PhaseName>, { retries, sheds }: Factors): Promise<void> {
    const { fleet } = trial;
    await warmUpFastTools(trial);
    saturationPerSec ??= await findSaturationRate(
      createSearchDriver(trial),
      createSearchOptions(trial.settings, { routing: 'round-robin', clients: 'even', replicas }, SATURATION_SEARCH_BUDGET_MS),
    );
    const perSec = saturationPerSec;
    // The number of calls that a replica can complete in half of `attemptMs`.
    if (sheds) await fleet.limitInFlight(Math.ceil((perSec * attemptMs) / 2000 / replicas));
    const createStage = (durationMs: number, share: number) => ({ durationMs, fromPerSec: share * perSec, toPerSec: share * perSec });
    const stages = [
      createStage(STAGE_LENGTHS.before * attemptMs, LOAD_FACTORS.normal),
      createStage(burstMs, LOAD_FACTORS.burst),
      createStage(STAGE_LENGTHS.after * attemptMs, LOAD_FACTORS.normal),
    ];
    const policy = RETRY_POLICIES[retries];
    const load = {
      stages,
      durationMs: sumValues(stages.map(({ durationMs }) => durationMs)),
      retry: policy && { ...policy, afterMs: attemptMs },
      timeoutMs: attemptMs * (1 + (policy?.times ?? 0)),
    };
    const jobsBefore = hasUserWorkload ? 0 : await countStartedJobs(fleet);
    const burstTimings = {
      burstFromMs: STAGE_LENGTHS.before * attemptMs,
      burstToMs: STAGE_LENGTHS.before * attemptMs + burstMs,
      attemptMs,
    };
    const sampleValues = async () => ({ ...burstTimings, ...(!hasUserWorkload && { jobs: (await countStartedJobs(fleet)) - jobsBefore }) });
    await trial.measure('main', load, { purpose: 'disruption', skipsUsage: true, sample: sampleValues, sharesArrivals: true });
  }

  const protections = [false, true].flatMap((cancels) => [false, true].map((sheds) => ({ sheds, cancels })));
  return protections.flatMap(({ sheds, cancels }) =>
    (Object.keys(RETRY_POLICIES) as Factors['retries'][]).map((retries): Arm<Factors, PhaseName> => {
      const isHeadline = (!sheds && !cancels) || (sheds !== cancels && retries !== (sheds ? 'no retries' : 'backoff with a budget'));
      return {
        name: [retries, sheds && 'load shedding', cancels && 'cancellation'].filter(Boolean).join(', '),
        topology: applyLogNormalServiceTimes({ ...stateless(replicas), server: { cancels } }),
        load: { workload, concurrency: 1, durationMs: burstMs, timeoutMs: 10 * attemptMs, clients: 60 },
        tags: { retries, sheds, cancels },
        warmupCalls: 0,
        // Cancellation cannot be configured on a user's server.
        referenceOnly: cancels && !isReference,
        repeats: [isHeadline ? 1 : 0, 1],
        procedure: (trial) => measureBurst(trial, { retries, sheds, cancels }),
      };
    }),
  );
}

const getFinalWindow = (load: LoadResult, { values }: Phase) =>
  mergeCounts(getSlicesInRange(load, load.durationMs - STAGE_LENGTHS.last * (values.attemptMs ?? 0), load.durationMs));

/** From the burst's end to the last slice in which many calls failed. Undefined where they were failing to the end. */
function computeRecoverySeconds(load: LoadResult, phase: Phase): number | undefined {
  const isFailing = (window: Parameters<typeof failuresOf>[0]): boolean =>
    failedCalls(window) > STILL_FAILING_SHARE * failuresOf(window)[1];
  if (isFailing(getFinalWindow(load, phase))) return undefined;
  return Math.max(0, (load.slices.findLastIndex(isFailing) + 1) * load.sliceMs - (phase.values.burstToMs ?? 0)) / 1000;
}

const computeOverloadMetrics = (arm: RecordedArm | undefined) => ({
  succeeded: getComplement(shareOver(arm, 'main', failuresOf)),
  goodputPerSec: meanOver(arm, 'main', goodputPerSec),
  stillFailing: shareOver(arm, 'main', (load, phase) => failuresOf(getFinalWindow(load, phase))),
  recoverySeconds: meanOver(arm, 'main', computeRecoverySeconds),
  retries: totalOver(arm, 'main', (load) => count(load, 'retries')),
  wasted: meanOver(arm, 'main', (load, { values: { jobs } }) => jobs && Math.max(0, 1 - count(load, 'ok') / jobs)),
});

const computeMeasures = (armRecords: RecordedArm[]) => ({
  rows: rowsOf(armRecords, computeOverloadMetrics),
  simpleRetries: computeOverloadMetrics(armWith(armRecords, { retries: 'immediate retries', sheds: false, cancels: false })),
});

type Measures = ReturnType<typeof computeMeasures>;

const claims: Claim<Measures>[] = [
  {
    id: 'simply-retry',
    statement: 'Since any replica can take a call, clients can simply retry',
    rule: shareAtMost(
      STILL_FAILING_SHARE,
      'calls that still fail long after a burst, with immediate retries',
      ({ simpleRetries }) => simpleRetries.stillFailing,
    ),
  },
];

const describeOverload = ({
  name,
  succeeded,
  recoverySeconds: seconds,
  stillFailing,
  wasted,
}: Measures['rows'][number]): Finding | undefined =>
  mergeFindings(
    finding({ succeeded }, (shown) => `${capitalizeText(name)}: ${shown.succeeded.share} of calls succeeded.`),
    isKnown(seconds)
      ? finding({ recoverySeconds: seconds }, (shown) =>
          shown.recoverySeconds.value > 0
            ? `The fleet recovered ${shown.recoverySeconds} s after the burst.`
            : 'The fleet recovered at once.',
        )
      : finding({ stillFailing }, (shown) => `The fleet did not recover: ${shown.stillFailing.percent} of calls were failing at the end.`),
    finding({ wasted }, (shown) => `${shown.wasted.percent} of the work that it began was wasted.`),
  );

function selectBestArm(rows: Measures['rows']): BestConfiguration | undefined {
  // Up to 2 percentage points of success rate do not justify retries without a budget.
  const getScore = ({ succeeded, tags }: Measures['rows'][number]): number =>
    getValueOrDefault(succeeded, 0) - (tags.retries === 'immediate retries' ? 0.02 : 0);
  const [best] = rows.toSorted((a, b) => getScore(b) - getScore(a));
  const summary = best && finding({ succeeded: best.succeeded }, (shown) => `${shown.succeeded.share} of calls succeeded.`);
  return (
    summary &&
    best && {
      arm: best.name,
      why: summary.text,
      duty: best.tags.cancels ? 'The server must cancel a call that its client has aborted.' : undefined,
    }
  );
}

const createRetryStormHeadline = ({ stillFailing }: Measures['simpleRetries']): Headline | undefined =>
  createHeadline(
    'risk',
    finding(
      { stillFailing },
      (shown) =>
        shown.stillFailing.value > STILL_FAILING_SHARE &&
        `After a short overload, immediate retries kept ${shown.stillFailing.share} of calls failing.`,
    ),
    { clause: 'limit retries' },
  );

const buildSection = ({ rows, simpleRetries }: Measures, armRecords: RecordedArm[], run: RunInfo): Section => ({
  findings: armsWith(rows, { headline: true }).map(describeOverload),
  headlines: [createRetryStormHeadline(simpleRetries)],
  best: selectBestArm(rows),
  remarks: [
    'The load goes from 60% of the fleet’s saturation throughput to 180%, and back. Load shedding is the balancer refusing calls that would wait too long. Cancellation is the server stopping a call that its client has aborted.',
    ...getBareServerNotes(run),
  ],
  tables: [
    table('During and after a burst', rows, {
      'calls that succeeded': ({ succeeded }) => formatProportionCell(succeeded),
      'goodput (calls/s)': (row) => row.goodputPerSec,
      retries: ({ retries }) => retries,
      'work wasted': ({ wasted }) => formatCell(wasted, ({ percent }) => percent),
      'recovered after (s)': (row) => (isKnown(row.stillFailing) && !isKnown(row.recoverySeconds) ? 'never' : row.recoverySeconds),
    }),
  ],
  charts: [
    bars('Calls that succeeded, during and after a burst', '% of calls', rows, ({ succeeded }) => scaleEstimate(succeeded, 100)),
    ...createFirstTrialCharts(armsWith(armRecords, { headline: true }), 'main', (arm, phase) => {
      const { burstFromMs: atMs = 0, burstToMs: endMs = 0 } = phase.values;
      return timeline(capitalizeText(arm.name), { ...phase, faults: [{ kind: 'burst', atMs, endMs }] });
    }),
  ],
});

export default defineScenario({
  question: 'After a burst above capacity, does the fleet recover?',
  takesOwnServer: true,
  dependsOnToolTimes: true,
  options: ['replicas', 'rate', 'duration', 'routing'],
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: buildSection,
});
