import type { SearchPhase } from '../../capacity/fit.ts';
import type { Routing } from '../../capacity/model.ts';
import type { ClientMix } from '../../capacity/profile.ts';
import { createSearchDriver, SEARCH_TIMEOUT_MS } from '../../capacity/search/procedure.ts';
import { searchFleetCapacity } from '../../capacity/search/search.ts';
import type { Topology } from '../../fleet/topology.ts';
import type { ArmLoadOverrides } from '../../runner/experiment.ts';
import type { Arm, Settings, Trial } from '../scenario.ts';
import { createSearchOptions, warmUpFastTools } from '../search-driver.ts';
import { applyLogNormalServiceTimes, echoWorkload, readFleetMemoryBytes, slotPoolWorkload, stateless, sticky } from '../shared.ts';

export type ScalingFactors = { clients: ClientMix };
export type ScalingPhaseName = SearchPhase | 'sessions';

const MEMORY_SAMPLE_SESSIONS = 1000;
/** Time budget of each fleet's search. The smallest fleet's search also fits the model that plans use. */
const BUDGETS_MS = {
  reference: { smallest: 18_000, others: 13_000, full: 30_000 },
  own: { smallest: 90_000, others: 30_000, full: 120_000 },
};

export const createRedisSessionTopology = (replicas: number): Topology => ({
  ...sticky(replicas),
  routing: 'round-robin',
  redis: true,
  server: { legacy: 'redis-session' },
});

const TOPOLOGIES = { 'sessions, sticky': sticky, 'sessions in Redis': createRedisSessionTopology, 'stateless, round-robin': stateless };

/** Five of 96 long-lived clients make half of the skewed calls. */
export const CLIENT_MIXES: Record<ClientMix, ArmLoadOverrides> = {
  even: { clients: 96 },
  skewed: { clients: 96, heavy: { clients: 5, share: 0.5 } },
};

async function measureSessionMemory({ fleet, measure, settings }: Trial<ScalingPhaseName>): Promise<void> {
  const before = await readFleetMemoryBytes(fleet);
  const sampleValues = async () => ({ bytesPerClient: Math.max(0, (await readFleetMemoryBytes(fleet)) - before) / MEMORY_SAMPLE_SESSIONS });
  await measure(
    'sessions',
    { workload: settings.workload ?? echoWorkload, clients: MEMORY_SAMPLE_SESSIONS, concurrency: 1, maxArrivals: 1 },
    { sample: sampleValues },
  );
}

export function createScalingArms(settings: Settings): Arm<ScalingFactors, ScalingPhaseName>[] {
  const {
    replicas: sizes = settings.full ? [1, 2, 4, 8] : [1, 4, 8],
    workload = slotPoolWorkload,
    givenTimeoutMs = SEARCH_TIMEOUT_MS,
    durationMs: trialMs,
    budgetMs,
    full,
  } = settings;
  const budgets = BUDGETS_MS[settings.workload ? 'own' : 'reference'];
  const skewedSize = sizes.findLast((size) => size <= 4) ?? sizes[0];

  function getRepeatCounts({ replicas, redis }: Topology, clients: ClientMix): [number, number] {
    if (clients === 'even') return redis ? [0, 1] : [1, 3];
    // Skew needs several replicas. Redis sessions are routed as stateless calls are, so one size shows it.
    if (replicas === 1 || (redis && replicas !== skewedSize)) return [0, 0];
    return replicas === skewedSize && !redis ? [1, 3] : [0, 1];
  }

  function createArm(name: string, topology: Topology, clients: ClientMix): Arm<ScalingFactors, ScalingPhaseName> {
    const { replicas, routing } = topology;
    const isSmallest = clients === 'even' && replicas === sizes[0];
    const defaultBudgetMs = Math.max(isSmallest ? budgets.smallest : budgets.others, full ? budgets.full : 0, 4 * (trialMs ?? 0));
    return {
      name: `${name}${clients === 'skewed' ? ', skewed clients' : ''} × ${replicas}`,
      topology: applyLogNormalServiceTimes(topology),
      load: { workload, concurrency: 1, durationMs: 1000, timeoutMs: givenTimeoutMs, ...CLIENT_MIXES[clients] },
      tags: { clients },
      warmupCalls: 0,
      mainPhase: 'saturation',
      repeats: getRepeatCounts(topology, clients),
      referenceOnly: topology.redis,
      async procedure(trial) {
        await warmUpFastTools(trial);
        if (routing === 'sticky' && isSmallest) await measureSessionMemory(trial);
        const fleet = { routing: trial.fleet.topology.routing as Routing, clients, replicas };
        await searchFleetCapacity(
          createSearchDriver(trial),
          { ...createSearchOptions(trial.settings, fleet, budgetMs ?? defaultBudgetMs), trialMs },
          isSmallest,
        );
      },
    };
  }

  return (['even', 'skewed'] as const).flatMap((clients) =>
    Object.entries(TOPOLOGIES).flatMap(([name, createTopology]) =>
      sizes.map((replicas) => createArm(name, createTopology(replicas), clients)),
    ),
  );
}
