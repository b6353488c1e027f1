import type { Section } from '../analysis/analysis.ts';
import { createFirstTrialCharts, createSeries, createTimeSeriesChart, getTimeSeries, timeline } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import { finding, formatCell, formatProportionCell, mergeFindings, table } from '../analysis/findings.ts';
import type { SearchPhase } from '../capacity/fit.ts';
import { type Objective, parseObjectives } from '../capacity/objectives.ts';
import { formatObjectives } from '../capacity/plan-text.ts';
import { createSearchDriver } from '../capacity/search/procedure.ts';
import { findSaturationRate } from '../capacity/search/search.ts';
import { evaluateObjective } from '../capacity/trials.ts';
import { capitalizeText } from '../core/format.ts';
import { sumValues } from '../core/lists.ts';
import type { ArmRecord, Counts, Phase, RunInfo, Slice } from '../core/records.ts';
import { at, inTurn, scaleIn, scaleOut } from '../fleet/faults.ts';
import type { Topology } from '../fleet/topology.ts';
import { allOf, atMost, shareAtLeast, shareAtMost } from '../judging/rules.ts';
import {
  armWith,
  count,
  countCallsByReplica,
  countCompletedCalls,
  failedCalls,
  formatFailuresByKind,
  mergeCounts,
  phasesOf,
  rowsOf,
} from '../metrics/calls.ts';
import { getSlicesInRange } from '../metrics/disruption.ts';
import { isKnown, type Measured } from '../metrics/measured.ts';
import { meanOver, shareOver, totalOver } from '../metrics/samples.ts';
import { type Arm, defineScenario, type Settings } from './scenario.ts';
import { createSearchOptions, warmUpFastTools } from './search-driver.ts';
import { applyLogNormalServiceTimes, getBareServerNotes, getReplicaCount, slotPoolWorkload, stateless, sticky } from './shared.ts';

type Factors = { hasShortSessions: boolean };
type PhaseName = SearchPhase | 'main';
type RecordedArm = ArmRecord<Factors, PhaseName>;

/** A fraction of saturation throughput. Three times this overloads the initial replicas, but not twice as many. */
const BASELINE_LOAD_SHARE = 0.37;
const BASELINE_MS = 1500;
const SATURATION_SEARCH_BUDGET_MS = 60_000;
/** The fleet doubles, so the new replicas' share is half. This is 80% of that. */
const TARGET_TRAFFIC_SHARE = 0.4;
/** A single slice can pass by chance. */
const MIN_CONSECUTIVE_SLICES = 2;

function createArms(settings: Settings): Arm<Factors, PhaseName>[] {
  const { workload = slotPoolWorkload, ratePerSec, durationMs: spikeMs = 6000, timeoutMs = 2000 } = settings;
  const replicas = getReplicaCount(settings, 2);
  const spikeEndMs = BASELINE_MS + spikeMs;
  const faults = [inTurn(at(BASELINE_MS, scaleOut(replicas)), at(spikeEndMs + BASELINE_MS / 2, scaleIn(replicas)))];
  const createArm = (name: string, topology: Topology, arrivalsPerClient?: number): Arm<Factors, PhaseName> => ({
    name,
    topology: applyLogNormalServiceTimes({ ...topology, runsAsPid1: true }),
    load: {
      workload,
      concurrency: 1,
      durationMs: spikeEndMs + 2 * BASELINE_MS,
      timeoutMs,
      clients: 60,
      arrivalsPerClient,
      onSessionLost: 'resend',
    },
    tags: { hasShortSessions: arrivalsPerClient !== undefined },
    warmupCalls: 0,
    repeats: [topology.protocol === 'stateless' ? 3 : 1, 3],
    async procedure(trial) {
      await warmUpFastTools(trial);
      const searchOptions = createSearchOptions(
        trial.settings,
        { routing: 'round-robin', clients: 'even', replicas },
        SATURATION_SEARCH_BUDGET_MS,
      );
      const baselinePerSec = ratePerSec ?? BASELINE_LOAD_SHARE * (await findSaturationRate(createSearchDriver(trial), searchOptions));
      const createStage = (durationMs: number, multiplier: number) => ({
        durationMs,
        fromPerSec: multiplier * baselinePerSec,
        toPerSec: multiplier * baselinePerSec,
      });
      const stages = [createStage(BASELINE_MS, 1), createStage(spikeMs, 3), createStage(2 * BASELINE_MS, 1)];
      await trial.measure('main', { stages }, { faults, sample: async () => ({ spikeEndMs }) });
    },
  });
  return [
    createArm('stateless', stateless(replicas)),
    createArm('sessions of 10 calls', sticky(replicas), 10),
    { ...createArm('long-lived sessions', sticky(replicas)), id: 'sessions-that-stay' },
  ];
}

const getJoinTimeMs = ({ faults }: Phase): number => faults[0]?.endMs ?? 0;

const getSlicesSinceJoin = (phase: Phase): Slice[] =>
  getSlicesInRange(phase.load, getJoinTimeMs(phase), phase.values.spikeEndMs ?? phase.load.durationMs);

/** Time from when the new replicas joined until `predicate` is true. If it never is, the rest of the spike is a lower bound. */
function computeTimeToCondition(
  arm: RecordedArm | undefined,
  predicate: (slice: Slice) => boolean,
): { seconds: Measured; never: Measured } {
  const findFirstMatchIndex = (slices: Slice[]): number =>
    slices.findIndex(
      (_, startIndex) =>
        startIndex + MIN_CONSECUTIVE_SLICES <= slices.length &&
        slices.slice(startIndex, startIndex + MIN_CONSECUTIVE_SLICES).every(predicate),
    );
  const seconds = meanOver(arm, 'main', ({ sliceMs }, phase) => {
    const slices = getSlicesSinceJoin(phase);
    if (slices.length < MIN_CONSECUTIVE_SLICES) return undefined;
    const slicesTaken = findFirstMatchIndex(slices) < 0 ? slices.length : findFirstMatchIndex(slices) + 1;
    return ((Math.ceil(getJoinTimeMs(phase) / sliceMs) + slicesTaken) * sliceMs - getJoinTimeMs(phase)) / 1000;
  });
  return { seconds, never: shareOver(arm, 'main', (_, phase) => [Number(findFirstMatchIndex(getSlicesSinceJoin(phase)) < 0), 1]) };
}

function isMeetingObjectives(slice: Slice, objectives: Objective[]): boolean {
  // A slice that has only percentiles comes from a run whose one objective is a p99.
  if (slice.p99Ms !== null && Object.keys(slice.tools).length === 0)
    return failedCalls(slice) === 0 && slice.p99Ms <= (objectives[0]?.limitMs ?? 0);
  return failedCalls(slice) === 0 && objectives.every((objective) => evaluateObjective({ tools: slice.tools, burst: 1 }, objective).isMet);
}

function computeSpikeMetrics(arm: RecordedArm | undefined, objectives: Objective[]) {
  const countNewReplicaCalls = (window: { counts: Counts }): number =>
    sumValues(
      Object.entries(countCallsByReplica(window)).flatMap(([name, calls]) => (Number(name.slice(1)) > (arm?.replicas ?? 0) ? calls : [])),
    );
  return {
    startSeconds: meanOver(arm, 'main', (_, phase) => (getJoinTimeMs(phase) - (phase.faults[0]?.atMs ?? 0)) / 1000),
    toShare: computeTimeToCondition(
      arm,
      (slice) => countCompletedCalls(slice) > 0 && countNewReplicaCalls(slice) >= TARGET_TRAFFIC_SHARE * countCompletedCalls(slice),
    ),
    toObjective: computeTimeToCondition(arm, (slice) => isMeetingObjectives(slice, objectives)),
    onNewReplicas: shareOver(arm, 'main', (_, phase) => [
      countNewReplicaCalls(mergeCounts(getSlicesSinceJoin(phase))),
      count(mergeCounts(getSlicesSinceJoin(phase)), 'ok'),
    ]),
    kinds: formatFailuresByKind(arm, 'main'),
    sessionsLost: totalOver(arm, 'main', (load) => count(load, 'sessions.lost')),
  };
}

const computeMeasures = (armRecords: RecordedArm[], { objective }: RunInfo) => ({
  rows: rowsOf(armRecords, (arm) => computeSpikeMetrics(arm, parseObjectives(objective))),
  stateless: computeSpikeMetrics(armWith(armRecords, { protocol: 'stateless' }), parseObjectives(objective)),
  shortSessions: computeSpikeMetrics(armWith(armRecords, { protocol: 'session', hasShortSessions: true }), parseObjectives(objective)),
  longSessions: computeSpikeMetrics(armWith(armRecords, { protocol: 'session', hasShortSessions: false }), parseObjectives(objective)),
});

type Measures = ReturnType<typeof computeMeasures>;

const claims: Claim<Measures>[] = [
  {
    id: 'scale-out',
    statement: 'A new stateless replica shares load at once',
    rule: atMost(1, 's', 'the time until new replicas serve 80% of their share', (measures) => measures.stateless.toShare.seconds),
  },
  {
    id: 'scale-out-sessions',
    statement: 'With sessions, a new replica gets only new sessions',
    rule: allOf(
      shareAtMost(0.05, 'calls that new replicas serve when sessions are long-lived', ({ longSessions }) => longSessions.onNewReplicas),
      shareAtLeast(0.05, 'calls that new replicas serve when sessions are short', ({ shortSessions }) => shortSessions.onNewReplicas),
    ),
  },
];

function formatTimeToCondition({ seconds, never }: ReturnType<typeof computeTimeToCondition>): string {
  if (isKnown(seconds) && isKnown(never) && never.value > 0) return formatCell(never, ({ ofTotal }) => `never, in ${ofTotal} trials`);
  return formatCell(seconds, (shown) => `after ${shown} s`);
}

function buildSection({ rows }: Measures, armRecords: RecordedArm[], run: RunInfo): Section {
  const latencyObjectives = parseObjectives(run.objective).filter(({ limitMs }) => limitMs !== undefined);
  const p99 = latencyObjectives.find(({ tool, allowedShare }) => !tool && allowedShare === 0.01);
  const latency = armRecords.flatMap((arm) =>
    phasesOf(arm)
      .slice(0, 1)
      .map((phase) =>
        createSeries(
          arm,
          getTimeSeries(phase, ({ p99Ms }) => p99Ms),
        ),
      ),
  );
  return {
    findings: rows.map(({ name, toShare, toObjective, onNewReplicas }) =>
      mergeFindings(
        finding(
          { onNewReplicas },
          (shown) =>
            `${capitalizeText(name)}: once they had joined, the new half of the fleet served ${shown.onNewReplicas.percent} of the spike.`,
        ),
        finding({ toShareSeconds: toShare.seconds }, () => `It reached its share: ${formatTimeToCondition(toShare)}.`),
        finding(
          { toObjectiveSeconds: toObjective.seconds },
          () =>
            latencyObjectives.length > 0 && `${formatObjectives(latencyObjectives)} passed again: ${formatTimeToCondition(toObjective)}.`,
        ),
      ),
    ),
    remarks: getBareServerNotes(run),
    tables: [
      table('Times are measured from when the new replicas joined the balancer', rows, {
        'startup time (s)': ({ startSeconds }) => startSeconds,
        'calls that they served': ({ onNewReplicas }) => formatProportionCell(onNewReplicas),
        'reached their share': ({ toShare }) => formatTimeToCondition(toShare),
        'objective passed': ({ toObjective }) => (latencyObjectives.length > 0 ? formatTimeToCondition(toObjective) : 'none given'),
        'calls failed': ({ kinds }) => kinds,
        'sessions lost scaling in': ({ sessionsLost }) => sessionsLost,
      }),
    ],
    charts: [
      ...createFirstTrialCharts(armRecords, 'main', (arm, phase) => timeline(capitalizeText(arm.name), phase)),
      {
        ...createTimeSeriesChart('p99 of successful calls', 'ms, log scale', { faults: [] }, latency),
        logY: true,
        rule: p99 && { y: p99.limitMs ?? 0, label: p99.text },
      },
    ],
  };
}

export default defineScenario({
  question: 'When load triples and the fleet doubles, how soon do the new replicas help?',
  takesOwnServer: true,
  dependsOnToolTimes: true,
  options: ['replicas', 'rate', 'duration', 'objectives', 'routing', 'grace'],
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: buildSection,
});
