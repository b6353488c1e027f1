import { createOverviewSection } from '../analysis/overview.ts';
import type { FleetSizing, Plan } from '../capacity/planner.ts';
import { getCallsPerArrival } from '../capacity/search/mix.ts';
import { SEARCH_TIMEOUT_MS } from '../capacity/search/procedure.ts';
import { evaluatePlans } from '../capacity/verification.ts';
import { formatNumber } from '../core/format.ts';
import type { Topology } from '../fleet/topology.ts';
import { CLIENT_MIXES, createRedisSessionTopology } from './scaling/arms.ts';
import type { Arm, Scenario } from './scenario.ts';
import { warmUpFastTools } from './search-driver.ts';
import { applyLogNormalServiceTimes, slotPoolWorkload } from './shared.ts';

const VERIFICATION_STATUSES = { held: 'passed', missed: 'failed', inconclusive: 'inconclusive' } as const;

function createPlanTopology({ protocol, routing, replicas }: Plan & FleetSizing): Topology {
  // Without a session id, only a cookie can keep a client on its replica.
  if (routing === 'sticky') return { protocol, replicas, routing: protocol === 'session' ? 'sticky' : 'cookie' };
  return protocol === 'session' ? { ...createRedisSessionTopology(replicas), routing } : { protocol, replicas, routing };
}

/** Runs each planned fleet with its spares, or one zone, killed. */
export const createVerificationScenario = (plans: (Plan & FleetSizing)[], ratePerSec: number): Scenario => ({
  question: `Does each planned fleet sustain ${formatNumber(ratePerSec)} calls/s with its spare replicas killed?`,
  takesOwnServer: true,
  options: ['rate', 'duration', 'objectives'],
  analyse: (arms, { objective }) => ({
    ...createOverviewSection(arms),
    assertions: [...evaluatePlans(plans, arms, objective)].map(([name, { verdict, text }]) => ({
      group: 'plans',
      name,
      status: VERIFICATION_STATUSES[verdict],
      message: text,
    })),
  }),
  arms: ({ workload = slotPoolWorkload, durationMs = 15_000, givenTimeoutMs = SEARCH_TIMEOUT_MS }) =>
    plans.map(
      (plan): Arm => ({
        name: plan.name,
        topology: applyLogNormalServiceTimes(createPlanTopology(plan)),
        load: {
          workload,
          ratePerSec: ratePerSec / getCallsPerArrival(workload),
          durationMs,
          warmupMs: 1000,
          timeoutMs: givenTimeoutMs,
          ...CLIENT_MIXES[plan.clients],
        },
        warmupCalls: 0,
        async procedure(trial) {
          const { fleet } = trial;
          // A plan is for the time after the balancer has noticed. `failover` measures the moment itself.
          await fleet.remove(plan.replicas - plan.serving, 0);
          await warmUpFastTools(trial);
          // As many clients on each replica, which is what a plan for even clients assumes.
          const clients = plan.clients === 'even' ? { clients: 12 * plan.serving } : {};
          await trial.measure('main', clients, { purpose: 'capacity' });
        },
      }),
    ),
});
