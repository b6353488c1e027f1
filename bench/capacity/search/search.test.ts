// The search's behaviour on simulated servers and a simulated clock.
import { expect, test } from 'vitest';
import { createRange } from '../../core/lists.ts';
import { computeTrueCapacity, createLogNormalSampler } from '../../testing/simulated.ts';
import { createSingleTool, runSimulatedSearch, SIMULATED_SERVERS } from '../../testing/simulated-search.ts';
import { collectPlanNotes } from '../plan-text.ts';
import { createPlanner } from '../planner.ts';
import { evaluateTrial } from '../trials.ts';
import { ONE_REPLICA } from './procedure.ts';

const [CONSTANT_SERVER, CONSTANT_THRESHOLD] = SIMULATED_SERVERS.constant;
/** From a simulation of a million calls. */
const CONSTANT_CAPACITY_PER_SEC = 140.4;
const RATE_LIMITED_SERVER = { slots: 50, allowsPerSec: 100, tools: createSingleTool(createLogNormalSampler(5, 0.5)) };
const getDiagnosisIds = ({ subject }) => subject.diagnoses.map(({ id }) => id);

test('the search ends with a trial at the advised rate on a new process, and one replica is planned for that rate', async () => {
  const { capacity, subject, phases, createPlannerFor } = await runSimulatedSearch(CONSTANT_SERVER, [CONSTANT_THRESHOLD], 1);
  expect(phases.slice(-2).map(({ name, values }) => [name, values.isRestarted, values.callsPerSec])).toEqual([
    ['warm-up', 1, undefined],
    ['confirmation', undefined, capacity.perSec],
  ]);
  expect(capacity.perSec / CONSTANT_CAPACITY_PER_SEC).toBeCloseTo(0.9, 0.8);
  expect(subject.diagnoses).toMatchObject([{ id: 'concurrency-limit', value: 4 }]);
  const countReplicas = (ratePerSec) => createPlannerFor()({ ratePerSec, spare: 0, routing: 'sticky' })[0].replicas;
  expect([countReplicas(capacity.perSec), countReplicas(1.02 * capacity.perSec)]).toEqual([1, 2]);
});

test('a failed confirmation is followed by one at a lower rate, and no trial returns above a failed rate', async () => {
  // The process that serves the confirmation is a fifth slower than the one that was modelled.
  let startCount = 0;
  function getServiceMs(_, servedCount) {
    if (servedCount === 1) startCount++;
    return startCount > 1 ? 24 : 20;
  }
  const server = { slots: 4, tools: createSingleTool(getServiceMs) };
  const { capacity, subject, phases, objectives } = await runSimulatedSearch(server, [CONSTANT_THRESHOLD], 1);
  const confirmedRates = phases.flatMap(({ name, values }) => (name === 'confirmation' ? values.callsPerSec : []));
  expect(confirmedRates.length).toBeGreaterThan(1);
  expect(capacity.perSec).toBe(confirmedRates.at(-1));
  const { trials } = subject.fleets[0];
  for (const [index, trial] of trials.entries())
    if (evaluateTrial(trial, objectives).verdict.startsWith('failed'))
      expect(Math.max(...trials.slice(index + 1).map(({ ratePerSec }) => ratePerSec))).toBeLessThan(trial.ratePerSec);
});

test.for([
  ['two pools', (model) => [model.slots, ...model.otherResources.map(({ slots }) => slots)].map(Math.round).sort(), [2, 4]],
  ['blocking tool', (model) => [model.isShared, Math.round(model.slots)], [true, 1]],
  ['slow slot holder', (model) => model.tools.map(({ usesSlot }) => usesSlot), [true, true, false]],
  ['pauses', (model) => Math.round(model.pause.durationMs / 50), 3],
  ['long-tailed', (model) => model.pause, undefined],
])('%s: the model has the server’s structure', async ([name, getStructure, expected]) => {
  const [server, threshold] = SIMULATED_SERVERS[name];
  expect(getStructure((await runSimulatedSearch(server, [threshold], 1)).subject.model)).toEqual(expected);
});

test('the service time of a blocking tool includes no queueing, and the tool is named', async () => {
  const [server, threshold] = SIMULATED_SERVERS['blocking tool'];
  const { subject } = await runSimulatedSearch(server, [threshold], 2);
  const maxMs = Object.fromEntries(subject.serviceTimes.map(({ name, latency }) => [name, latency.maxUs / 1000]));
  expect([maxMs.query < 300, maxMs.status < 40]).toEqual([true, true]);
  expect(subject.diagnoses).toMatchObject([{ id: 'event-loop-blocking', tool: 'query' }]);
});

test('phases that a busy host disturbs are repeated or cut, and the result stays the same', async () => {
  const busyIntervalsMs = [
    [1500, 4500],
    [30_000, 33_000],
  ];
  const { capacity, phases } = await runSimulatedSearch(CONSTANT_SERVER, [CONSTANT_THRESHOLD], 1, { busyIntervalsMs });
  expect(phases.some(({ values }) => values.isRepeat)).toBe(true);
  expect(capacity.perSec / CONSTANT_CAPACITY_PER_SEC).toBeCloseTo(0.9, 0.8);
});

test('a host that stays busy gives no capacity, and no plan', async () => {
  const { capacity, createPlannerFor } = await runSimulatedSearch(CONSTANT_SERVER, [CONSTANT_THRESHOLD], 1, {
    busyIntervalsMs: [[2000, 1e9]],
  });
  expect(capacity.bound).toBe('unknown');
  expect(createPlannerFor()({ ratePerSec: 900, spare: 0 })[0]).toMatchObject({ basis: 'host-limited', replicas: null });
});

test.for([
  ['latency-drift', { slots: 4, tools: createSingleTool((_, servedCount) => 10 + servedCount / 100) }],
  ['no-recovery', { ...CONSTANT_SERVER, failsAfterCalls: 300 }],
])('%s makes a server unsustainable, and no fleet is planned', async ([id, server]) => {
  const result = await runSimulatedSearch(server, ['p95<300ms'], 2);
  expect([result.capacity.bound, getDiagnosisIds(result)]).toEqual(['unsustainable', [id]]);
  expect(result.createPlannerFor()({ ratePerSec: 10, spare: 0 })[0]).toMatchObject({ basis: 'invalid', replicas: null });
});

test('a service time that rises once and then stays is not drift', async () => {
  const server = { slots: 4, tools: createSingleTool((_, servedCount) => (servedCount > 30 ? 20 : 10)) };
  expect(getDiagnosisIds(await runSimulatedSearch(server, ['p95<300ms'], 2))).not.toContain('latency-drift');
});

test('a service time above the objective stops the search within seconds, and the tool is reported', async () => {
  for (const seed of createRange(5)) {
    const { capacity, seconds } = await runSimulatedSearch(SIMULATED_SERVERS.mixed[0], ['p99<300ms'], seed);
    expect([capacity.bound, capacity.obstacle.tool.name, seconds < 20]).toEqual(['unreachable', 'summarize', true]);
  }
});

test('the maximum rate is never exceeded, and the capacity is then a lower bound', async () => {
  const { capacity, callsBySecond, createPlannerFor } = await runSimulatedSearch(CONSTANT_SERVER, [CONSTANT_THRESHOLD], 2, {
    maxPerSec: 60,
  });
  expect([capacity.bound, Math.max(...callsBySecond.filter(Boolean)) <= 61, capacity.perSec > 50]).toEqual(['at-least', true, true]);
  expect(createPlannerFor()({ ratePerSec: 500, spare: 0 })[0]).toMatchObject({
    basis: 'at-least',
    replicas: Math.ceil(500 / capacity.perSec),
  });
});

test('a live server’s load at most doubles between steps, its rate limit is measured, and nothing is extrapolated', async () => {
  const { capacity, phases, subject, objectives, createPlannerFor } = await runSimulatedSearch(RATE_LIMITED_SERVER, ['p95<50ms'], 2);
  const truePerSec = computeTrueCapacity(RATE_LIMITED_SERVER, objectives, ONE_REPLICA, 120, 200_000);
  const rates = phases.filter(({ name }) => name === 'ramp').map(({ load }) => (1000 * load.counts.ok) / load.durationMs);
  expect(rates.slice(1, -1).every((rate, index) => rate < 2.3 * rates[index])).toBe(true);
  expect(subject.diagnoses).toMatchObject([{ id: 'rate-limit', value: expect.closeTo(100, -1) }]);
  expect([capacity.from, capacity.perSec / truePerSec]).toEqual(['trials', expect.closeTo(0.88, 0.5)]);
  const [small, large] = [capacity.perSec, 1000].map((ratePerSec) => createPlannerFor()({ ratePerSec, spare: 0 })[0]);
  expect([small.replicas, large.status]).toEqual([1, 'not-measured']);
});

test('capacity is unknown if the time budget is too short', async () => {
  const server = { slots: 4, tools: createSingleTool(createLogNormalSampler(900, 0.3)) };
  expect((await runSimulatedSearch(server, ['p99<5s'], 1, { deadlineMs: 10_000 })).capacity.bound).toBe('unknown');
});

test('session memory is counted in a plan, or is said to be unknown', async () => {
  const { subject, objectives } = await runSimulatedSearch(CONSTANT_SERVER, [CONSTANT_THRESHOLD], 1);
  const request = { ratePerSec: 100, spare: 0, clients: 1000, routing: 'sticky' };
  function planMemory(bytesPerClient) {
    const subjects = [{ ...subject, protocol: 'session', isInterchangeable: false, replicaBytes: 1e8, bytesPerClient }];
    const plans = createPlanner({ objectives: { thresholds: [CONSTANT_THRESHOLD], maxErrorShare: 0.001 }, subjects }, objectives)(request);
    return [plans[0].memoryBytes, collectPlanNotes(plans, subjects, objectives, request).join().includes('Session memory is unknown')];
  }
  expect([planMemory(1e4), planMemory(undefined)]).toEqual([
    [1.1e8, false],
    [undefined, true],
  ]);
});
