import type { Section } from '../analysis/analysis.ts';
import { createSeries } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import { finding, formatIntervalCell, table } from '../analysis/findings.ts';
import { capitalizeText, formatNumber } from '../core/format.ts';
import { createRange } from '../core/lists.ts';
import type { ArmRecord, LoadResult, Protocol, RunInfo, TrialRecord } from '../core/records.ts';
import { allOf, atLeast, atMost } from '../judging/rules.ts';
import { createMeasurementAssertion } from '../judging/verdict.ts';
import { armWith, count, countCompletedCalls, describeFailures, failedShare, mergeCounts, rowsOf } from '../metrics/calls.ts';
import { createUnknownEstimate, isKnown, isLowerBoundAbove, isUpperBoundBelow, type Measured, scaleEstimate } from '../metrics/measured.ts';
import { type DataPoint, estimateMean, estimateSlope, MIN_SAMPLES } from '../metrics/statistics.ts';
import { type Arm, defineScenario, type Settings } from './scenario.ts';
import { echoWorkload, getArrivalRate, readFleetMemoryBytes } from './shared.ts';

type Factors = { deletes: boolean };
type RecordedArm = ArmRecord<Factors, 'round'>;
type LoadCounter = (load: LoadResult) => number;

/** Caps abandoned sessions so that they fit in a replica's memory, regardless of the soak's duration. */
const MAX_SESSIONS = 5000;
const MAX_FAILED_SHARE = 0.01;
const DAY_MS = 86_400_000;
/** Minimum growth per call that counts as a leak. Resident memory also grows when the runtime resizes its heap. */
const LEAK_BYTES_PER_CALL = { heap: 200, resident: 1000 };

function createArms(settings: Settings): Arm<Factors, 'round'>[] {
  const { workload = echoWorkload, isReference, full } = settings;
  const ratePerSec = getArrivalRate(settings, isReference ? 400 : 200);
  const { durationMs = isReference ? (full ? 15_000 : 10_000) : 60_000 } = settings;
  const rounds = durationMs > 120_000 ? 40 : 12;
  const arrivalsPerClient = Math.max(5, Math.ceil((ratePerSec * durationMs) / 1000 / MAX_SESSIONS));
  const createArm = (name: string, protocol: Protocol, deletes: boolean): Arm<Factors, 'round'> => ({
    name,
    topology: { protocol, routing: 'direct', replicas: 1, server: { sessionIdleMs: DAY_MS } },
    load: {
      workload,
      ratePerSec,
      durationMs: durationMs / rounds,
      clients: 20,
      arrivalsPerClient,
      lazySessions: true,
      abandonSessions: !deletes,
    },
    tags: { deletes },
    warmupCalls: 5000,
    purpose: 'counts',
    repeats: [1, 3],
    async procedure({ fleet, measure }) {
      // Sampled after the round's clients have disconnected, so that only retained memory counts.
      const sampleAfterwards = async () => ({ liveBytes: await readFleetMemoryBytes(fleet) });
      for (const _round of createRange(rounds)) await measure('round', {}, { sampleAfterwards });
    },
  });
  return [
    createArm('sessions, with DELETE', 'session', true),
    createArm('sessions, no DELETE', 'session', false),
    createArm('stateless', 'stateless', true),
  ];
}

/** Memory after each round, against the running total of `read`. */
function getMemoryPoints({ phases }: TrialRecord, read: LoadCounter): DataPoint[] {
  let total = 0;
  return phases.flatMap(({ load, values }): DataPoint[] => {
    total += read(load);
    return Number.isFinite(values.liveBytes) ? [[total, values.liveBytes as number]] : [];
  });
}

/** Calls that fail queue up or skip the tool's work, so the memory that they leave says nothing about a leak. */
const hasTooManyFailures = ({ phases }: TrialRecord): boolean =>
  failedShare(mergeCounts(phases.map(({ load }) => load))) > MAX_FAILED_SHARE;

/** The first half of a trial is left out, since caches and compiled code still grow there. */
function computeTrialSlope(trial: TrialRecord, read: LoadCounter): Measured {
  if (hasTooManyFailures(trial)) return createUnknownEstimate('calls-failed');
  const points = getMemoryPoints(trial, read);
  return points.length === 0
    ? createUnknownEstimate('no-reading')
    : estimateSlope(points.slice(Math.max(0, Math.floor(points.length / 2) - 1)));
}

/** `acrossTrials` is over processes. With under three, `addFallback` is the first one's slope, with a within-process interval. */
function computeMemoryGrowth(arm: RecordedArm | undefined, read: LoadCounter): { acrossTrials: Measured; addFallback: Measured } {
  const slopes = arm?.trials.map((trial) => computeTrialSlope(trial, read)) ?? [];
  const known = slopes.filter(isKnown);
  const acrossTrials = known.length > 0 ? estimateMean(known.map(({ value }) => value)) : (slopes[0] ?? createUnknownEstimate('not-run'));
  return { acrossTrials, addFallback: known.length < MIN_SAMPLES ? (known[0] ?? acrossTrials) : acrossTrials };
}

function computeMeasures(armRecords: RecordedArm[], { environment }: RunInfo) {
  const basis = environment.server === 'reference' ? ('heap' as const) : ('resident' as const);
  const countOpenedSessions: LoadCounter = (load) => count(load, 'sessions.opened');
  const perCall = computeMemoryGrowth(armWith(armRecords, { protocol: 'stateless' }), countCompletedCalls).acrossTrials;
  return {
    basis,
    rows: rowsOf(armRecords, (arm) => ({
      bytesPerCall: computeMemoryGrowth(arm, countCompletedCalls).addFallback,
      bytesPerSession: computeMemoryGrowth(arm, countOpenedSessions).addFallback,
    })),
    sessionBytes: computeMemoryGrowth(armWith(armRecords, { deletes: false }), countOpenedSessions).acrossTrials,
    statelessLeak: scaleEstimate(perCall, 1 / LEAK_BYTES_PER_CALL[basis]),
  };
}

type Measures = ReturnType<typeof computeMeasures>;

const claims: Claim<Measures>[] = [
  {
    id: 'session-memory',
    statement: 'Sessions cost memory that stateless servers do not need',
    rule: allOf(
      atLeast(1000, 'bytes', 'the memory of an active session', ({ sessionBytes }) => sessionBytes),
      atMost(1, 'share', 'the stateless server’s growth per call, as a share of the leak threshold', ({ statelessLeak }) => statelessLeak),
    ),
  },
];

function buildSection({ rows, basis, sessionBytes }: Measures, armRecords: RecordedArm[]): Section {
  const limit = LEAK_BYTES_PER_CALL[basis];
  function describeLeakVerdict({ bytesPerCall, tags }: Measures['rows'][number]): string {
    if (isLowerBoundAbove(bytesPerCall, limit)) return tags.deletes ? 'leaks' : 'grows as sessions are left open';
    return isUpperBoundBelow(bytesPerCall, limit) ? 'no leak found' : 'not enough evidence';
  }
  const lines = armRecords.flatMap((arm) =>
    arm.trials.slice(0, 1).map((trial) =>
      createSeries(
        arm,
        getMemoryPoints(trial, countCompletedCalls).map(([calls, bytes]): DataPoint => [calls, bytes / 1e6]),
      ),
    ),
  );
  const assertions = armRecords.flatMap(({ name, trials }) =>
    trials.filter(hasTooManyFailures).map(({ phases }) => {
      const message = `${describeFailures(phases.map(({ load }) => load))}, so memory growth was not evaluated. Fix those calls, or lower --rate`;
      return createMeasurementAssertion(`soak, ${name}`, 'inconclusive', message);
    }),
  );
  return {
    assertions: assertions.length > 0 ? assertions : undefined,
    findings: [
      finding({ sessionBytes }, (shown) => `An active session uses ${shown.sessionBytes.in('bytes')} of ${basis} memory.`),
      ...rows.map((row) =>
        finding(
          { bytesPerCall: row.bytesPerCall },
          (shown) => `${capitalizeText(row.name)}: ${describeLeakVerdict(row)}. Growth per call is ${shown.bytesPerCall.in('bytes')}.`,
        ),
      ),
    ],
    remarks:
      basis === 'resident' ? ['Resident memory also grows while a runtime sizes its heap. Confirm a leak with a longer --duration.'] : [],
    tables: [
      table(`Growth of ${basis} memory, with 95% intervals; a leak is over ${formatNumber(limit)} bytes per call`, rows, {
        'bytes per call': ({ bytesPerCall }) => formatIntervalCell(bytesPerCall),
        'bytes per session opened': ({ bytesPerSession }) => formatIntervalCell(bytesPerSession),
        verdict: describeLeakVerdict,
      }),
    ],
    charts: [{ kind: 'lines', title: 'Memory under client churn', xLabel: 'calls served', yLabel: `${basis} memory (MB)`, series: lines }],
  };
}

export default defineScenario({
  question: 'How much memory does an active session use, and does memory grow under client churn?',
  takesOwnServer: true,
  options: ['rate', 'duration'],
  hasDefaultRate: true,
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: buildSection,
});
