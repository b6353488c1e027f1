// Tests the search and the planner against known capacities, on a simulated clock. SEEDS sets the number of seeds per server.
import { expect, test } from 'vitest';
import { createRange } from '../../core/lists.ts';
import { computeTrueCapacity, doesFleetMeetObjectives } from '../../testing/simulated.ts';
import { createObjectives, runSimulatedSearch, SIMULATED_SERVERS } from '../../testing/simulated-search.ts';
import { createPredictor } from '../profile.ts';
import { ONE_REPLICA } from './procedure.ts';

const SEED_COUNT = Number(process.env.SEEDS ?? 3);
const FIRST_SEED = Number(process.env.FIRST_SEED ?? 1);
const MIN_CORRECT_COUNT = SEED_COUNT - Math.ceil(0.1 * SEED_COUNT);
const PLANNED_REPLICA_COUNT = 20;

test.for(Object.entries(SIMULATED_SERVERS))(
  '%s: the range contains the true capacity, the advised rate is at most 20% below it, and the planned fleet is sufficient',
  { timeout: 900_000 },
  async ([name, [server, threshold, maxPerSec]]) => {
    const objectives = createObjectives([threshold]);
    const truePerSec = computeTrueCapacity(server, objectives, ONE_REPLICA, maxPerSec, 500_000);
    const ratePerSec = PLANNED_REPLICA_COUNT * truePerSec;
    let trueCount = Math.ceil(ratePerSec / maxPerSec);
    while (!doesFleetMeetObjectives(server, objectives, { routing: 'round-robin', replicas: trueCount }, ratePerSec, 500_000)) trueCount++;
    const runs = [];
    for (const index of createRange(SEED_COUNT)) {
      const { capacity, createPlannerFor, seconds } = await runSimulatedSearch(server, [threshold], FIRST_SEED + index);
      runs.push({ ...capacity, seconds, replicas: createPlannerFor()({ ratePerSec, spare: 0, routing: 'round-robin' })[0].replicas });
    }
    const counts = {
      covered: runs.filter(({ range }) => range?.[0] <= truePerSec && truePerSec <= range[1]).length,
      near: runs.filter(({ perSec }) => perSec >= 0.8 * truePerSec).length,
      safe: runs.filter(({ perSec = 0 }) => perSec <= truePerSec).length,
      sufficient: runs.filter(({ replicas }) => replicas >= trueCount).length,
    };
    const seconds = runs.map((run) => Math.round(run.seconds)).sort((a, b) => a - b);
    console.log(
      `${name}: ${truePerSec.toFixed(1)} calls/s, ${JSON.stringify(counts)} of ${SEED_COUNT}, median ${seconds[SEED_COUNT >> 1]} s`,
    );
    expect(Math.min(...Object.values(counts))).toBeGreaterThanOrEqual(MIN_CORRECT_COUNT);
    expect(seconds.at(-1)).toBeLessThan(name === 'constant' ? 60 : 120);
  },
);

test('least connections is predicted as accurately as round-robin', async () => {
  const [server, threshold] = SIMULATED_SERVERS['long-tailed'];
  const { subject, objectives } = await runSimulatedSearch(server, [threshold], 1);
  for (const routing of ['round-robin', 'least-conn']) {
    const truePerSec = computeTrueCapacity(server, objectives, { routing, replicas: 8 }, 1600, 150_000);
    expect((8 * createPredictor(subject, objectives).perReplicaPerSec(routing, 8, 'likely')) / truePerSec).toBeCloseTo(1, 0.7);
  }
});

test('replica counts are monotonic in the rate and the objective, and are multiples of the zone count', async () => {
  const { createPlannerFor } = await runSimulatedSearch(SIMULATED_SERVERS.mixed[0], ['search:p95<300ms'], 3);
  const rates = [10, 100, 130, 400, 900, 1000, 5000, 100_000];
  const countsByObjective = [1000, 400, 300, 280, 270].map((ms) => {
    const createPlans = createPlannerFor([`search:p95<${ms}ms`]);
    return rates.map((ratePerSec) => createPlans({ ratePerSec, spare: 0 }).map(({ replicas }) => replicas ?? Number.POSITIVE_INFINITY));
  });
  expect(countsByObjective[0].flat().every(Number.isFinite)).toBe(true);
  for (const [objectiveIndex, countsByRate] of countsByObjective.entries()) {
    for (const [rateIndex, counts] of countsByRate.entries()) {
      for (const easierCounts of [countsByRate[rateIndex - 1], countsByObjective[objectiveIndex - 1]?.[rateIndex]])
        expect(counts.some((count, row) => count < easierCounts?.[row])).toBe(false);
    }
  }
  expect([12, 15]).toContain(createPlannerFor()({ ratePerSec: 900, spare: 0, zones: 3 })[0].replicas);
});
