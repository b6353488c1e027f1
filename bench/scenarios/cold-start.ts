import type { Section } from '../analysis/analysis.ts';
import { bars } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import { finding, formatIntervalCell, table } from '../analysis/findings.ts';
import { sleepUntil } from '../core/clock.ts';
import { capitalizeText, formatCount } from '../core/format.ts';
import type { ArmRecord, LoadResult, Phase, Protocol } from '../core/records.ts';
import { READY_TIMEOUT_MS } from '../fleet/runtime.ts';
import { allOf, atMost, orOnlyIf, type Rule } from '../judging/rules.ts';
import { armWith, failedCalls, mergeHistograms, rowsOf } from '../metrics/calls.ts';
import { meanOver, totalOver } from '../metrics/samples.ts';
import { type Arm, defineScenario, type Settings, type Trial } from './scenario.ts';
import { echoWorkload } from './shared.ts';

/** Without `callWaits`, as in runs of format 1, the call was sent only once the replica was ready. */
type Factors = { probes: boolean; callWaits: boolean };
type RecordedArm = ArmRecord<Factors, 'main'>;

const FAST_START_LIMIT_MS = 2000;
/** As a platform's activator does, the client retries the call until a replica accepts it. */
const ACTIVATOR_RETRY_POLICY = { times: READY_TIMEOUT_MS, afterMs: READY_TIMEOUT_MS, pauseMs: 10, onlyUnanswered: true };

/** Runs after the generator's warm-up. Stops the replica, then starts a new one when the next call is sent. */
async function measureColdStart({ fleet, measure }: Trial<'main'>): Promise<void> {
  await fleet.replica(0).slot.stop(0);
  async function startReplicaDuringLoad(originEpochMs: number): Promise<Record<string, number>> {
    await sleepUntil(originEpochMs);
    const startedMs = performance.now();
    await fleet.startReplica(fleet.replica(0));
    return { readyMs: performance.now() - startedMs };
  }
  await measure('main', {}, { alongside: startReplicaDuringLoad, skipsUsage: true });
}

function createArms({ workload = echoWorkload, timeoutMs = 0 }: Settings): Arm<Factors, 'main'>[] {
  const firstCall = workload.mix[0]?.steps.slice(0, 1) ?? [];
  const createArm = (name: string, protocol: Protocol, probes: boolean): Arm<Factors, 'main'> => ({
    name,
    topology: { protocol, routing: 'direct', replicas: 1 },
    load: {
      workload: {
        ...workload,
        mix: [{ name: 'first', steps: probes && protocol === 'stateless' ? [{ discover: true }, ...firstCall] : firstCall }],
      },
      era: probes && protocol !== 'stateless' ? 'probing' : undefined,
      concurrency: 1,
      maxArrivals: 1,
      durationMs: READY_TIMEOUT_MS,
      timeoutMs: READY_TIMEOUT_MS + timeoutMs,
      lazySessions: true,
      retry: ACTIVATOR_RETRY_POLICY,
    },
    tags: { probes, callWaits: true },
    repeats: [3, 5],
    referenceOnly: probes && protocol !== 'stateless',
    procedure: measureColdStart,
  });
  return [
    createArm('sessions', 'session', false),
    createArm('sessions, after a refused 2026 probe', 'session', true),
    createArm('sessionless', 'sessionless', false),
    createArm('stateless', 'stateless', false),
    createArm('stateless, with server/discover', 'stateless', true),
  ];
}

function computeColdStartMetrics(arm: RecordedArm | undefined) {
  const firstResultMs = (load: LoadResult, { values }: Phase): number =>
    mergeHistograms([load], 'conversation').getQuantileMs(1) + (arm?.tags.callWaits ? 0 : (values.readyMs ?? 0));
  return {
    readyMs: meanOver(arm, 'main', (_, { values }) => values.readyMs),
    firstResultMs: meanOver(arm, 'main', firstResultMs),
    failed: totalOver(arm, 'main', failedCalls),
  };
}

const computeMeasures = (armRecords: RecordedArm[]) => ({
  rows: rowsOf(armRecords, computeColdStartMetrics),
  stateless: computeColdStartMetrics(armWith(armRecords, { protocol: 'stateless', probes: false, callWaits: true })),
});

type Measures = ReturnType<typeof computeMeasures>;

const createColdStartRule = (limitMs: number): Rule<Measures> =>
  allOf(
    atMost(limitMs, 'ms', 'the time from zero replicas to the first result', ({ stateless }) => stateless.firstResultMs),
    atMost(0, '', 'the number of cold calls that fail', ({ stateless }) => stateless.failed),
  );

const claims: Claim<Measures>[] = [
  {
    id: 'scale-to-zero',
    statement: 'Stateless servers can scale to zero and answer a cold request',
    rule: orOnlyIf(createColdStartRule(FAST_START_LIMIT_MS), 'clients can wait that long', createColdStartRule(READY_TIMEOUT_MS)),
    assumes: () => ({ text: "The call is retried until the replica listens. A platform's scheduling delay is not included." }),
  },
];

const buildSection = ({ rows }: Measures): Section => ({
  findings: rows.flatMap(({ name, firstResultMs, failed }) => [
    finding({ firstResultMs }, (shown) => `${capitalizeText(name)}: the first result came after ${shown.firstResultMs.in('ms')}.`),
    finding(
      { failed },
      (shown) => shown.failed.value > 0 && `${capitalizeText(name)}: ${formatCount(shown.failed.value, 'cold call')} failed.`,
    ),
  ]),
  tables: [
    table('From zero replicas, with 95% intervals', rows, {
      'time to readiness (ms)': ({ readyMs }) => formatIntervalCell(readyMs),
      'until the first result (ms)': ({ firstResultMs }) => formatIntervalCell(firstResultMs),
      'calls failed': ({ failed }) => failed,
    }),
  ],
  charts: [bars('From zero replicas to the first result', 'ms, with 95% intervals', rows, ({ firstResultMs }) => firstResultMs)],
});

export default defineScenario({
  question: 'How long is it from zero replicas to the first result?',
  takesOwnServer: true,
  options: [],
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: buildSection,
});
