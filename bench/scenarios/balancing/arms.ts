import type { SearchPhase } from '../../capacity/fit.ts';
import type { Routing } from '../../capacity/model.ts';
import { parseObjectives } from '../../capacity/objectives.ts';
import { bisectRate } from '../../capacity/search/bisect.ts';
import { getCallsPerArrival } from '../../capacity/search/mix.ts';
import { createSearchDriver, SEARCH_TIMEOUT_MS } from '../../capacity/search/procedure.ts';
import { findSaturationRate } from '../../capacity/search/search.ts';
import type { Objectives } from '../../core/records.ts';
import type { BalancerName } from '../../fleet/balancers/index.ts';
import type { Arm, Settings, Trial } from '../scenario.ts';
import { createSearchOptions, warmUpFastTools } from '../search-driver.ts';
import { applyBareServer, getReplicaCount, slotPoolWorkload, stateless } from '../shared.ts';

export type BalancingFactors = { balancer: BalancerName; shape: ServiceTimeDistribution | 'yours'; p99Ms: number };
/** A routing's first phase runs at the load common to all routings. The others bisect its capacity. */
export type BalancingPhaseName = SearchPhase | Routing;
type ServiceTimeDistribution = keyof typeof P99_MS;

export const BALANCING_POLICIES: Routing[] = ['round-robin', 'least-conn', 'two-choices', 'sticky'];
/** The objective for each reference tool: about one and a half times its own p99, or more where a millisecond would matter. */
const P99_MS = { constant: 25, 'log-normal': 50, 'long-tailed': 150 };
const POOL = { slots: 4, serviceMs: 10 };
/** As fractions of the fleet's saturation throughput. */
const COMMON_LOAD_SHARE = 0.8;
const SEARCH_RANGE = { from: 0.5, to: 1 };
const SATURATION_SEARCH_BUDGET_MS = 30_000;

/** The user's objectives if there are any, or else the default for the service time distribution. */
export const getBalancingObjectives = ({ p99Ms }: BalancingFactors, userObjectives: Objectives) =>
  parseObjectives(userObjectives.isGate || p99Ms === 0 ? userObjectives : { ...userObjectives, thresholds: [`p99<${p99Ms}ms`] });

export function createBalancingArms(settings: Settings): Arm<BalancingFactors, BalancingPhaseName>[] {
  const {
    workload = slotPoolWorkload,
    balancers = ['nginx'],
    full,
    routing: selectedRouting,
    ratePerSec,
    givenTimeoutMs = SEARCH_TIMEOUT_MS,
  } = settings;
  const hasUserWorkload = settings.workload !== undefined;
  const { durationMs = (hasUserWorkload ? 3500 : 1600) * (full ? 2 : 1) } = settings;
  const replicas = getReplicaCount(settings, 4);
  const clients = 12 * replicas;

  async function measureRoutings(trial: Trial<BalancingPhaseName>, factors: BalancingFactors, shouldSearch: boolean): Promise<void> {
    await warmUpFastTools(trial);
    const searchOptions = createSearchOptions(
      trial.settings,
      { routing: 'round-robin', clients: 'even', replicas },
      SATURATION_SEARCH_BUDGET_MS,
    );
    const knownPerSec = ratePerSec
      ? ratePerSec / COMMON_LOAD_SHARE
      : hasUserWorkload
        ? undefined
        : (1000 * replicas * POOL.slots) / POOL.serviceMs;
    const saturationPerSec = knownPerSec ?? (await findSaturationRate(createSearchDriver(trial), searchOptions));
    const objectives = getBalancingObjectives(factors, settings.objective);
    const steps = shouldSearch && objectives.some(({ limitMs }) => limitMs !== undefined) ? (full ? 4 : 3) : 1;
    const routings = selectedRouting ? [selectedRouting] : BALANCING_POLICIES;
    const sampleValues = async () => ({ fullPerSec: saturationPerSec * getCallsPerArrival(workload) });
    for (const routing of trial.repeat % 2 ? routings.toReversed() : routings) {
      // Without a session id, only a cookie can keep a client on its replica.
      await trial.fleet.reconfigure(routing === 'sticky' ? 'cookie' : routing);
      await bisectRate({ ...SEARCH_RANGE, first: COMMON_LOAD_SHARE, steps }, objectives, (share, step) => {
        const load = { ratePerSec: share * saturationPerSec, durationMs, warmupMs: durationMs / 6 };
        return trial.measure(routing, load, { purpose: 'capacity', skipsUsage: true, sample: sampleValues, sharesArrivals: step === 0 });
      });
    }
  }

  const shapes = hasUserWorkload ? ['yours' as const] : (Object.keys(P99_MS) as ServiceTimeDistribution[]);
  return balancers.flatMap((balancer, index) =>
    shapes.map((shape): Arm<BalancingFactors, BalancingPhaseName> => {
      const tags = { balancer, shape, p99Ms: shape === 'yours' ? 0 : P99_MS[shape] };
      const server = shape === 'yours' ? {} : { ...POOL, toolTimes: shape };
      return {
        name: shape === 'yours' ? balancer : `${balancer}, ${shape} tool`,
        topology: applyBareServer({ ...stateless(replicas), balancer, server }),
        load: { workload, concurrency: 1, durationMs, timeoutMs: givenTimeoutMs, clients },
        tags,
        warmupCalls: 0,
        // The second balancer only confirms the first, unless --full asks for more.
        repeats: index === 0 ? [1, 3] : [shape === shapes.at(-1) ? 1 : 0, 1],
        procedure: (trial) => measureRoutings(trial, tags, index === 0 || full),
      };
    }),
  );
}
