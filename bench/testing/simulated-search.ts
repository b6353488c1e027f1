// The capacity search on simulated servers whose true capacity can be computed.

import { concludeCapacity } from '../capacity/estimate.ts';
import { parseObjectives } from '../capacity/objectives.ts';
import { createPlanner } from '../capacity/planner.ts';
import { buildReplicaProfiles } from '../capacity/profile.ts';
import { ONE_REPLICA } from '../capacity/search/procedure.ts';
import { searchServerCapacity } from '../capacity/search/server-search.ts';
import {
  createConstantSampler,
  createLogNormalSampler,
  createLongTailSampler,
  createSimulatedDriver,
  createSimulatedWorkload,
  createUniformSampler,
} from './simulated.ts';

const BUDGET_MS = 117_000;
export const createSingleTool = (slotMs, freeMs) => [{ name: 'work', slotMs, freeMs }];
const SEARCH = { name: 'search', weight: 75, slotMs: createLogNormalSampler(60, 0.8) };
const LOOKUP = { name: 'lookup', weight: 23, freeMs: createUniformSampler(10, 25) };
const SUMMARIZE_MS = createUniformSampler(2000, 8000);

/** Each entry: the server, its objective, and an upper bound on one replica's capacity. */
export const SIMULATED_SERVERS = {
  constant: [{ slots: 4, tools: createSingleTool(createConstantSampler(20)) }, 'p99<50ms', 200],
  'log-normal': [{ slots: 4, tools: createSingleTool(createLogNormalSampler(12.13, 1)) }, 'p99<185ms', 200],
  'long-tailed': [{ slots: 4, tools: createSingleTool(createLongTailSampler(10.26, 0.05, 20)) }, 'p99<300ms', 200],
  mixed: [{ slots: 8, tools: [SEARCH, { name: 'summarize', weight: 2, freeMs: SUMMARIZE_MS }, LOOKUP] }, 'search:p95<300ms', 130],
  'CPU-bound': [{ slots: 1, tools: createSingleTool(createLogNormalSampler(4, 0.5), createUniformSampler(2, 6)) }, 'p99<40ms', 230],
  'load-shedding': [{ slots: 4, admits: 12, tools: createSingleTool(createLogNormalSampler(17, 0.6)) }, 'p99<200ms', 200],
  'slow slot holder': [
    { slots: 16, tools: [SEARCH, { name: 'summarize', weight: 2, slotMs: SUMMARIZE_MS }, LOOKUP] },
    'search:p95<400ms',
    100,
  ],
  'two pools': [
    {
      pools: [4, 2],
      tools: [
        { name: 'search', weight: 70, slotMs: createLogNormalSampler(40, 0.5) },
        { name: 'write', weight: 30, pool: 1, slotMs: createLogNormalSampler(55, 0.5) },
      ],
    },
    'p95<250ms',
    110,
  ],
  'blocking tool': [
    {
      tools: [
        { name: 'query', weight: 20, loopMs: createLogNormalSampler(95, 0.3) },
        { name: 'status', weight: 80, loopMs: createUniformSampler(0.5, 1.5), freeMs: createUniformSampler(5, 15) },
      ],
    },
    'p95<350ms',
    50,
  ],
  pauses: [{ slots: 4, pause: { everyMs: 1500, forMs: 150 }, tools: createSingleTool(createLogNormalSampler(19, 0.3)) }, 'p95<160ms', 200],
};

export const createObjectives = (thresholds) => parseObjectives({ thresholds, maxErrorShare: 0.001 });

/** Even seeds search a URL, and odd ones a server that the search restarts. */
export async function runSimulatedSearch(server, thresholds, seed, { busyIntervalsMs, isLive = seed % 2 === 0, ...overrides } = {}) {
  const objectives = createObjectives(thresholds);
  const { driver, phases, trialCallsMs, callsBySecond } = createSimulatedDriver(server, seed, { isLive, busyIntervalsMs });
  const options = {
    workload: createSimulatedWorkload(server),
    objectives,
    fleet: ONE_REPLICA,
    deadlineMs: BUDGET_MS,
    trialCallsMs,
    isLive,
  };
  await searchServerCapacity(driver, { ...options, ...overrides }, true);
  const subjects = buildReplicaProfiles(
    [{ protocol: 'stateless', routing: 'direct', replicas: 1, tags: {}, trials: [{ phases }] }],
    objectives,
  );
  const [subject] = subjects;
  const planning = { objectives: { thresholds, maxErrorShare: 0.001 }, subjects };
  return {
    capacity: concludeCapacity(subject, subject.fleets[0], objectives),
    createPlannerFor: (planThresholds = thresholds) => createPlanner(planning, createObjectives(planThresholds)),
    seconds: driver.nowMs() / 1000,
    subject,
    phases,
    callsBySecond,
    objectives,
  };
}
