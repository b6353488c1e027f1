// Every verdict of every claim, from numbers alone.
import { expect, test } from 'vitest';
import { evaluateClaim, mergeClaimResults } from '../analysis/claims.ts';
import { createExactEstimate, createPointEstimate, createUnknownEstimate } from '../metrics/measured.ts';
import { estimateProportion, estimateProportionDifference } from '../metrics/statistics.ts';
import { SCENARIOS } from './index.ts';

const NOT_RUN = createUnknownEstimate('not-run');
const createInterval = (low, high) => ({ value: (low + high) / 2, interval: [low, high], n: 5 });
const createFaultMeasures = (failed, inFlight = 7) => ({
  failed: estimateProportion(failed, 800),
  inFlight: createExactEstimate(inFlight),
});
const createMigrationMeasures = (inRollOut, atLastStep, inControl = 0) => ({
  rollOut: estimateProportion(inRollOut, 1000),
  beyondReload: estimateProportionDifference(estimateProportion(atLastStep, 1000), estimateProportion(inControl, 1000)),
});
const createAuthMeasures = (RS256, ES256, introspection) => ({
  extraUs: { RS256, ES256, introspection, 'a cache of verified tokens': createInterval(0, 50) },
});
const [LOW_COST, BORDERLINE_COST, HIGH_COST] = [createInterval(50, 150), createInterval(150, 250), createInterval(500, 900)];
const createColdStartMeasures = (firstResultMs, failed = 0) => ({ stateless: { firstResultMs, failed: createExactEstimate(failed) } });
const createRoundTripMeasures = (overrides) => ({
  extraCpu: createInterval(0, 0.2),
  completedAcrossReplicas: estimateProportion(3300, 3300),
  badAccepted: estimateProportion(0, 300),
  ...overrides,
});

/** For a claim that one metric decides: measures for the verdicts holds, does-not-hold, too-close and not-measured. */
const createSingleMetricCases = (wrap, holds, refuted, ...inconclusive) => ({
  holds: [wrap(holds)],
  'does-not-hold': [wrap(refuted)],
  'too-close': inconclusive.map(wrap),
  'not-measured': [wrap(NOT_RUN)],
});

const createSharedStoreCases = (key) =>
  createSingleMetricCases(
    (figure) => ({ [key]: figure }),
    estimateProportion(330, 330),
    estimateProportion(110, 330),
    estimateProportion(40, 40),
  );

const CASES = {
  'overhead meta-bytes': createSingleMetricCases(
    (extraBytes) => ({ extraBytes }),
    createExactEstimate(238),
    createExactEstimate(501),
    createInterval(450, 550),
  ),
  'overhead marginal-cpu': {
    holds: [{ extraCpu: { relative: createInterval(-0.02, 0.08) } }],
    'holds-only-if': [{ extraCpu: { relative: createInterval(0.6, 1), absolute: createInterval(200, 300) } }],
    'does-not-hold': [{ extraCpu: { relative: createInterval(6, 10), absolute: createInterval(2100, 3000) } }],
    'too-close': [{ extraCpu: { relative: createInterval(0.05, 0.3) } }, { extraCpu: { relative: createPointEstimate(0.8, 2) } }],
    'not-measured': [{ extraCpu: { relative: NOT_RUN } }],
  },
  'overhead log-volume': createSingleMetricCases(
    (logGrowth) => ({ logGrowth }),
    createExactEstimate(0.2),
    createExactEstimate(0.3),
    createInterval(0.2, 0.3),
  ),
  'failover failover': {
    holds: [{ plain: createFaultMeasures(0) }],
    'holds-only-if': [{ plain: createFaultMeasures(8), retried: createFaultMeasures(0) }],
    'does-not-hold': [{ plain: createFaultMeasures(8), retried: createFaultMeasures(1) }],
    'too-close': [{ plain: createFaultMeasures(0, 2) }, { plain: createFaultMeasures(1), retried: createFaultMeasures(0, 2) }],
    'not-measured': [{ plain: { failed: NOT_RUN } }, { plain: createFaultMeasures(8), retried: { failed: NOT_RUN } }],
  },
  'failover failover-sessions': createSingleMetricCases(
    (failedAtTheEnd) => ({ keepsDeadId: { failedAtTheEnd }, reinitializing: { failedAtTheEnd: estimateProportion(0, 150) } }),
    estimateProportion(50, 150),
    estimateProportion(0, 150),
    estimateProportion(8, 150),
  ),
  'rolling-restart restart': {
    holds: [{ abrupt: createFaultMeasures(0) }],
    // A drain would fix it, but cannot be the condition of a claim that says "without draining".
    'does-not-hold': [{ abrupt: createFaultMeasures(28), drained: createFaultMeasures(0) }],
    'too-close': [{ abrupt: createFaultMeasures(0, 2) }],
    'not-measured': [{ abrupt: { failed: NOT_RUN } }],
  },
  'rolling-restart restart-sessions': createSingleMetricCases(
    (sessionsLost) => ({ undrainedSessions: { sessionsLost } }),
    estimateProportion(90, 180),
    estimateProportion(0, 90),
    estimateProportion(9, 90),
  ),
  'scaling spare-capacity': createSingleMetricCases(
    (stickySpare) => ({ stickySpare }),
    createInterval(0.25, 0.35),
    createInterval(0, 0.1),
    createInterval(0.1, 0.3),
  ),
  'scaling near-limit': {
    holds: [{ gain: { even: createInterval(0.2, 0.4) } }],
    'holds-only-if': [{ gain: { even: createInterval(-0.05, 0.05), skewed: createInterval(1, 2) } }],
    'does-not-hold': [{ gain: { even: createInterval(-0.05, 0.05), skewed: createInterval(-0.05, 0.05) } }],
    'too-close': [{ gain: { even: createInterval(0, 0.2) } }, { gain: { even: createPointEstimate(0.4) } }],
    'not-measured': [{ gain: { even: NOT_RUN } }],
  },
  'balancing round-robin-enough': {
    holds: [
      {
        latencyCuts: [createInterval(0, 0.2), createInterval(0, 0.1)],
        capacityGains: [createInterval(0, 0.05), createInterval(-0.05, 0.05)],
      },
    ],
    'does-not-hold': [
      { latencyCuts: [createInterval(0, 0.1), createInterval(0.6, 0.8)], capacityGains: [createInterval(0, 0.05), NOT_RUN] },
      { latencyCuts: [createInterval(0, 0.1)], capacityGains: [createInterval(0.2, 0.4)] },
    ],
    'too-close': [{ latencyCuts: [createPointEstimate(0.8)], capacityGains: [createPointEstimate(0.3)] }],
    'not-measured': [{ latencyCuts: [], capacityGains: [] }],
  },
  'degraded sick-replica': {
    holds: [{ unchecked: [estimateProportion(0, 300), estimateProportion(1, 300)] }],
    'holds-only-if': [
      {
        unchecked: [estimateProportion(0, 300), estimateProportion(100, 300)],
        activelyChecked: [estimateProportion(0, 300), estimateProportion(0, 300)],
      },
    ],
    'does-not-hold': [
      {
        unchecked: [estimateProportion(100, 300), estimateProportion(100, 300)],
        activelyChecked: [estimateProportion(100, 300), estimateProportion(0, 300)],
      },
    ],
    'too-close': [{ unchecked: [estimateProportion(0, 10)], activelyChecked: [estimateProportion(0, 10)] }],
    'not-measured': [{ unchecked: [NOT_RUN], activelyChecked: [NOT_RUN] }],
  },
  'degraded first-result': createSingleMetricCases(
    (farSaving) => ({ farSaving }),
    createInterval(0.4, 0.5),
    createInterval(0, 0.05),
    createPointEstimate(0.5),
  ),
  'overload simply-retry': createSingleMetricCases(
    (stillFailing) => ({ simpleRetries: { stillFailing } }),
    estimateProportion(0, 240),
    estimateProportion(240, 240),
    estimateProportion(0, 10),
  ),
  'spike scale-out': createSingleMetricCases(
    (seconds) => ({ stateless: { toShare: { seconds } } }),
    createInterval(0.2, 0.5),
    createInterval(4, 6),
    createPointEstimate(0.25),
  ),
  'spike scale-out-sessions': createSingleMetricCases(
    (onNewReplicas) => ({ longSessions: { onNewReplicas }, shortSessions: { onNewReplicas: estimateProportion(1000, 2400) } }),
    estimateProportion(0, 2400),
    estimateProportion(1200, 2400),
    estimateProportion(0, 20),
  ),
  'affinity replay': {
    holds: [{ stateless: { replaysRefused: createExactEstimate(0) } }],
    'does-not-hold': [{ stateless: { replaysRefused: createExactEstimate(1) } }],
    'not-measured': [{ stateless: { replaysRefused: createUnknownEstimate('one-replica') } }],
  },
  'affinity round-robin': createSingleMetricCases(
    (completed) => ({ stateless: { completed } }),
    estimateProportion(3100, 3100),
    estimateProportion(3000, 3100),
    estimateProportion(155, 155),
  ),
  'affinity round-robin-sessions': createSingleMetricCases(
    (completed) => ({ unpinnedSessions: { completed }, stickySessions: { completed: estimateProportion(155, 155) } }),
    estimateProportion(1, 155),
    estimateProportion(155, 155),
    estimateProportion(9, 10),
  ),
  'cold-start scale-to-zero': {
    holds: [createColdStartMeasures(createInterval(250, 300))],
    'holds-only-if': [createColdStartMeasures(createInterval(5000, 6000))],
    'does-not-hold': [
      createColdStartMeasures(createInterval(250, 300), 1),
      createColdStartMeasures(createUnknownEstimate('no-reading'), 3),
    ],
    'too-close': [createColdStartMeasures(createInterval(1500, 2500)), createColdStartMeasures(createPointEstimate(250))],
    'not-measured': [{ stateless: { firstResultMs: NOT_RUN, failed: NOT_RUN } }],
  },
  'state no-shared-store': createSharedStoreCases('carriedSurvived'),
  'round-trips no-shared-store': createSharedStoreCases('completedAcrossReplicas'),
  'tasks no-shared-store': createSharedStoreCases('fromMemory'),
  'subscriptions no-shared-store': createSharedStoreCases('deliveredWithNoBus'),
  'round-trips request-state': {
    holds: [createRoundTripMeasures({})],
    'does-not-hold': [
      createRoundTripMeasures({ extraCpu: createInterval(1.5, 2) }),
      createRoundTripMeasures({ badAccepted: estimateProportion(1, 300) }),
      createRoundTripMeasures({ completedAcrossReplicas: estimateProportion(1650, 3300) }),
    ],
    'too-close': [createRoundTripMeasures({ completedAcrossReplicas: estimateProportion(1100, 1100) })],
    'not-measured': [createRoundTripMeasures({ badAccepted: NOT_RUN })],
  },
  'round-trips request-state-replay': createSingleMetricCases(
    (replaysAccepted) => ({ replaysAccepted }),
    estimateProportion(40, 40),
    estimateProportion(0, 40),
    estimateProportion(1, 1),
  ),
  'auth token-check': {
    holds: [createAuthMeasures(LOW_COST, LOW_COST, LOW_COST)],
    'holds-only-if': [createAuthMeasures(LOW_COST, LOW_COST, HIGH_COST)],
    'does-not-hold': [createAuthMeasures(LOW_COST, HIGH_COST, HIGH_COST)],
    'too-close': [createAuthMeasures(LOW_COST, BORDERLINE_COST, HIGH_COST), createAuthMeasures(LOW_COST, LOW_COST, BORDERLINE_COST)],
    'not-measured': [createAuthMeasures(LOW_COST, NOT_RUN, HIGH_COST)],
  },
  'tasks tasks': {
    holds: [{ fromMemory: estimateProportion(320, 320) }],
    'holds-only-if': [{ fromMemory: estimateProportion(0, 320), withStore: NOT_RUN, withAffinity: estimateProportion(320, 320) }],
    'does-not-hold': [
      { fromMemory: estimateProportion(0, 320), withStore: estimateProportion(100, 320), withAffinity: estimateProportion(100, 320) },
    ],
    'too-close': [
      { fromMemory: estimateProportion(0, 36), withStore: estimateProportion(36, 36), withAffinity: estimateProportion(36, 36) },
    ],
    'not-measured': [{ fromMemory: estimateProportion(0, 320), withStore: NOT_RUN, withAffinity: estimateProportion(100, 320) }],
  },
  'discovery list-cache': { 'not-measured': [{ saving: createExactEstimate(0.997) }, { saving: createExactEstimate(0) }] },
  'migration old-clients': {
    holds: [{ inMemory: createMigrationMeasures(0, 0) }, { inMemory: createMigrationMeasures(0, 1, 2) }],
    'holds-only-if': [
      { inMemory: createMigrationMeasures(0, 390), inRedis: createMigrationMeasures(0, 1, 1), sessionless: createMigrationMeasures(60, 0) },
    ],
    'does-not-hold': [
      { inMemory: createMigrationMeasures(0, 390), inRedis: createMigrationMeasures(0, 50), sessionless: createMigrationMeasures(60, 0) },
    ],
    'too-close': [{ inMemory: createMigrationMeasures(8, 0) }],
    'not-measured': [
      { inMemory: { rollOut: NOT_RUN, beyondReload: NOT_RUN } },
      {
        inMemory: {
          rollOut: estimateProportion(0, 1000),
          beyondReload: estimateProportionDifference(estimateProportion(0, 1000), NOT_RUN),
        },
      },
    ],
  },
  'soak session-memory': {
    ...createSingleMetricCases(
      (sessionBytes) => ({ sessionBytes, statelessLeak: createInterval(0, 0.3) }),
      createInterval(13_000, 15_000),
      createInterval(100, 300),
      createPointEstimate(14_000),
    ),
    'does-not-hold': [
      { sessionBytes: createInterval(100, 300), statelessLeak: createInterval(0, 0.3) },
      { sessionBytes: createInterval(13_000, 15_000), statelessLeak: createInterval(20, 30) },
    ],
  },
};

const CLAIMS = new Map([...SCENARIOS].flatMap(([name, { claims }]) => claims.map((claim) => [`${name} ${claim.id}`, claim])));

test('every claim is in the table', () => {
  expect([...CLAIMS.keys()].sort()).toEqual(Object.keys(CASES).sort());
});

test.each(Object.entries(CASES))('%s', (name, byVerdict) => {
  const { rule } = CLAIMS.get(name);
  for (const [verdict, cases] of Object.entries(byVerdict))
    expect(cases.map((measures) => rule.judge(measures).verdict)).toEqual(cases.map(() => verdict));
  expect(rule.wording.includes('only if')).toBe('holds-only-if' in byVerdict);
});

test('a claim in parts holds only when all do, and one counterexample refutes it', () => {
  const evaluatePart = (scenario, verdict) =>
    evaluateClaim(CLAIMS.get(`${scenario} no-shared-store`), scenario, CASES[`${scenario} no-shared-store`][verdict][0]);
  const mergeVerdicts = (first, second) => mergeClaimResults([evaluatePart('state', first), evaluatePart('tasks', second)])[0];
  expect([
    mergeVerdicts('holds', 'holds'),
    mergeVerdicts('holds', 'not-measured'),
    mergeVerdicts('not-measured', 'does-not-hold'),
  ]).toMatchObject([
    { verdict: 'holds', value: 100 },
    { verdict: 'not-measured' },
    { verdict: 'does-not-hold', value: expect.closeTo(33.3, 1) },
  ]);
});
