// Each scenario runs twice, without and with an injected defect, and its metric must show the difference.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openRun } from '../cli/analysers.ts';
import { at, rollingRestart } from '../fleet/faults.ts';
import { runExperiment } from '../runner/runner.ts';
import { skipUnlessAvailable } from '../testing/prerequisites.ts';
import { buildAppCommand, createTempDirectory } from '../testing/servers.ts';
import { conversation } from '../workload/types.ts';
import { createScenarioExperiment } from './experiment.ts';
import { SCENARIOS } from './index.ts';

const objective = { thresholds: ['p99<50ms'], p99Ms: 50, maxErrorShare: 0.001 };

const SKIPPED_PHASE = { problems: [{ kind: 'busy-host', host: { scope: 'machine', cores: 2, busyShare: 1 } }] };

/** Runs the arms that match, and of their phases only those in `phases`. Resolves to the scenario's measures. */
async function runAndMeasure(name, { arms, phases = ['main'], settings, warmupCalls = 50, server, isBare }, injectDefect = (arm) => arm) {
  const scenario = SCENARIOS.get(name);
  const shortenArm = ({ procedure, ...arm }) => ({
    ...arm,
    warmupCalls,
    warmsUntilSteady: false,
    procedure:
      procedure &&
      ((trial) =>
        procedure({
          ...trial,
          send: (changes) => trial.send(changes?.durationMs < 500 ? changes : { ...changes, maxArrivals: 1 }),
          measure: (phase, ...rest) => (phases.includes(phase) ? trial.measure(phase, ...rest) : SKIPPED_PHASE),
        })),
  });
  const selectArms = (allArms) =>
    allArms
      .filter((arm) => arms.test(arm.name))
      .map(applyServerSettings(isBare ? { implementation: 'bare' } : {}))
      .map(injectDefect);
  const filteredScenario = {
    ...scenario,
    hasDefaultRate: false,
    arms: (armSettings) => selectArms(scenario.arms(armSettings)).map(shortenArm),
  };
  const target = { name: '', access: {}, own: server && { launch: { command: server }, path: '/mcp' } };
  const request = { scenarios: new Map([[name, filteredScenario]]), target, protocol: 'auto', repeats: 1 };
  const experiment = createScenarioExperiment({ ...request, settings: { objective, isReference: true, replicas: [2], ...settings } });
  function execute(runner, targets) {
    // A busy test machine must not hide the finding, so no phase is excluded because of it.
    const addTrial = runner.writer.addTrial.bind(runner.writer);
    runner.writer.addTrial = (_name, trial) =>
      addTrial(name, { ...trial, phases: trial.phases.map((phase) => ({ ...phase, problems: [] })) });
    return experiment.execute(runner, targets);
  }
  const environment = { runtime: 'local', balancer: settings?.balancers?.[0] ?? 'embedded', comparesBalancers: true, generatorCount: 1 };
  const options = {
    ...environment,
    seed: 1,
    out: join(createTempDirectory(), 'run'),
    signal: new AbortController().signal,
    reporter: { line() {}, status() {} },
  };
  const { run, scenarios } = openRun(
    await runExperiment({ ...experiment, execute }, { ...options, onWriteFailure: expect.fail }, ({ dir }) => dir),
  );
  expect([scenarios[0].error, scenarios[0].voided]).toEqual([undefined, []]);
  expect(JSON.stringify([scenarios[0].findings.map(({ text }) => text), scenarios[0].tables])).not.toMatch(/NaN|undefined|n\/a/);
  return scenario.measure(run.scenarios[0].arms, run);
}

const applyServerSettings = (server) => (arm) => ({ ...arm, topology: { ...arm.topology, server: { ...arm.topology.server, ...server } } });

const applyRouting = (routing) => (arm) => ({ ...arm, topology: { ...arm.topology, routing } });

const withoutTokenCheck = (arm) => ({
  ...arm,
  procedure: (trial) => trial.fleet.replace(trial.fleet.replica(0), 0, { auth: undefined }).then(() => arm.procedure(trial)),
});

const withoutLegacySupport = (arm) => ({
  ...arm,
  procedure: ({ measure }) =>
    measure('roll out', {}, { faults: [at(100, rollingRestart({ drain: 'calls', change: { modern: true, legacy: 'none' } }))] }),
});

const withoutDrain = (arm) => ({ ...arm, faults: [at(300, rollingRestart({ drain: 'none' }))] });

const HEAVY_SOAK = { durationMs: 3000, ratePerSec: 500 };

// Columns: scenario, defect, selection, defect injector, metric, and the expected range without and with the defect.
test.for([
  [
    'rolling-restart',
    'a replica that does not drain',
    { arms: /^stateless, calls drained$/, settings: { durationMs: 1200 } },
    withoutDrain,
    ({ drained }) => drained.failed,
    [0, 0],
    [0.001, 1],
  ],
  [
    'spike',
    'new replicas that get no calls',
    { arms: /stateless/, settings: { durationMs: 2500, ratePerSec: 80, replicas: [1] } },
    applyRouting('cookie'),
    ({ stateless }) => stateless.onNewReplicas,
    [0.45, 0.55],
    [0, 0.1],
  ],
  [
    'degraded',
    'a balancer that does not check health',
    {
      arms: /^stateless, haproxy, active/,
      phases: ['fails fast'],
      settings: { durationMs: 1600, balancers: ['haproxy'] },
      needs: 'haproxy',
    },
    (arm) => ({ ...arm, topology: { ...arm.topology, health: 'none' } }),
    ({ activelyChecked }) => activelyChecked[1],
    [0, 0.05],
    [0.35, 0.65],
  ],
  [
    'overload',
    'a server that keeps working for clients that have disconnected',
    { arms: /^no retries, cancellation$/, settings: { replicas: [1] } },
    applyServerSettings({ cancels: false }),
    ({ rows }) => rows[0].succeeded,
    [0.6, 1],
    [0, 0.6],
  ],
  [
    'affinity',
    'sessions with no affinity',
    { arms: /sessions, cookie/, settings: { durationMs: 500 } },
    applyRouting('round-robin'),
    ({ rows }) => rows[0].completed,
    [1, 1],
    [0, 0.7],
  ],
  [
    'state',
    'a cart kept in the process',
    { arms: /with the client/, settings: { durationMs: 1000 } },
    applyServerSettings({ cart: 'session' }),
    ({ carriedSurvived }) => carriedSurvived,
    [1, 1],
    [0, 0],
  ],
  [
    'round-trips',
    'an unshared key',
    { arms: /requestState, HMAC/, phases: ['state of 1000 B'] },
    applyServerSettings({ requestState: {} }),
    ({ costs }) => ({ value: Number('value' in costs[0].sizes[1].bytes) }),
    [1, 1],
    [0, 0],
  ],
  ['auth', 'no token check', { arms: /cache/, phases: ['expiry'] }, withoutTokenCheck, ({ rows }) => rows[0].acceptedLate, [0, 0], [1, 1]],
  [
    'tasks',
    'an unshared store',
    { arms: /Redis/, settings: { durationMs: 500 }, needs: 'redis' },
    applyServerSettings({ taskStore: 'memory' }),
    ({ withStore }) => withStore,
    [1, 1],
    [0, 0.9],
  ],
  [
    'discovery',
    'a ttlMs of zero',
    { arms: /^10 tools/, phases: ['returning'] },
    applyServerSettings({ cacheTtlMs: 0 }),
    ({ saving }) => saving,
    [0.9, 1],
    [-0.1, 0.1],
  ],
  [
    'subscriptions',
    'no bus',
    { arms: /listen.*Redis/, settings: { durationMs: 1000 }, needs: 'redis' },
    applyServerSettings({ bus: 'process' }),
    ({ rows }) => rows[0].delivered,
    [1, 1],
    [0.4, 0.6],
  ],
  [
    'migration',
    'a server that drops 2025',
    { arms: /without sessions.*re-initialize/, phases: ['roll out'], settings: { durationMs: 500, ratePerSec: 100 } },
    withoutLegacySupport,
    ({ sessionless }) => sessionless.rollOut,
    [0, 0.15],
    [0.3, 1],
  ],
  [
    'soak',
    'a leak per call',
    { arms: /stateless/, phases: ['round'], warmupCalls: 5000, settings: HEAVY_SOAK, isBare: true },
    applyServerSettings({ leakBytesPerCall: 5000 }),
    ({ rows }) => rows[0].bytesPerCall,
    [-1000, 1000],
    [4000, 6000],
  ],
])('%s detects %s', async ([name, _defect, selection, injectDefect, read, baselineRange, defectRange], context) => {
  if (selection.needs) skipUnlessAvailable(context, selection.needs);
  for (const [[min, max], transformArm] of [[baselineRange], [defectRange, injectDefect]]) {
    const { value } = read(await runAndMeasure(name, selection, transformArm));
    expect(value).toBeGreaterThanOrEqual(min);
    expect(value).toBeLessThanOrEqual(max);
  }
});

test('cold-start includes a slow start in the latency of the waiting call', async () => {
  const selection = {
    arms: /^stateless$/,
    server: `sleep 1; ${buildAppCommand()}`,
    settings: { workload: conversation({ tool: 'echo' }) },
  };
  const { stateless } = await runAndMeasure('cold-start', selection);
  expect([stateless.firstResultMs.value > 1000, stateless.failed.value]).toEqual([true, 0]);
});

test('soak measures the memory of sessions that are never freed', async () => {
  const { sessionBytes } = await runAndMeasure('soak', { arms: /no DELETE/, phases: ['round'], warmupCalls: 2000, settings: HEAVY_SOAK });
  expect(sessionBytes.value).toBeGreaterThan(5000);
});

test('the reference server rejects invalid state, and a replay only with single use', async (context) => {
  skipUnlessAvailable(context, 'redis');
  const phases = ['altered', 'expired', 'another user', 'another request', 'missing', 'replayed', 'honest'];
  expect(await runAndMeasure('round-trips', { arms: /^(AEAD|HMAC, single)/, phases })).toMatchObject({
    badAccepted: { count: 0, n: 200 },
    replaysAccepted: { count: 20, n: 20 },
    singleUseReplaysAccepted: { count: 0, n: 20 },
  });
});

test('balancing detects that fast calls queue behind long ones under round-robin', async () => {
  const settings = {
    replicas: [4],
    balancers: ['embedded'],
    durationMs: 3000,
    objective: { thresholds: [], maxErrorShare: 0.001, isGate: true },
  };
  const { latencyCuts } = await runAndMeasure('balancing', { arms: /long-tailed/, phases: ['round-robin', 'least-conn'], settings });
  expect(latencyCuts[0].value).toBeGreaterThan(0.1);
});

test('degraded charges a session at least two more round trips for its first result', async () => {
  const { distances } = await runAndMeasure('degraded', { arms: /network latency/, phases: ['100 ms'] });
  const { sessions, stateless } = distances.at(-1);
  // A connection and a call take one each. A session adds its handshake, and a second connection once its stream holds the first.
  expect([sessions.firstMs.value > 400, Math.floor(stateless.firstMs.value / 100)]).toEqual([true, 2]);
});
