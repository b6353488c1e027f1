import { waitUntil } from '../../core/clock.ts';
import { InvalidTrialError } from '../../core/errors.ts';
import type { HealthChecks } from '../../fleet/balancers/balancer.ts';
import type { BalancerName } from '../../fleet/balancers/index.ts';
import type { NetworkConditions } from '../../fleet/fault-proxy.ts';
import { at, impair } from '../../fleet/faults.ts';
import type { Topology } from '../../fleet/topology.ts';
import { count } from '../../metrics/calls.ts';
import type { Arm, Settings, Trial } from '../scenario.ts';
import {
  applyBareServer,
  applyLogNormalServiceTimes,
  echoWorkload,
  getArrivalRate,
  getReplicaCount,
  stateless,
  sticky,
} from '../shared.ts';

export const FAILURE_MODES = ['slow', 'fails fast', 'dark', 'replies 503'] as const;
export const ROUND_TRIPS_MS = [0, 20, 100] as const;

export type FailureMode = (typeof FAILURE_MODES)[number];
export type DegradedFactors = { part: 'sick replica' | 'distance'; health: HealthChecks; balancer: string };
export type DegradedPhaseName = FailureMode | `${number} ms${'' | ', with discovery'}`;

const NETWORK_BY_FAILURE_MODE: Record<FailureMode, NetworkConditions> = {
  slow: { roundTripMs: 250 },
  'fails fast': { trouble: 'reset' },
  dark: { trouble: 'dark' },
  'replies 503': { trouble: 'http-503' },
};
const HEALTHY_MS = 250;
/** Poll interval and timeout for the balancer to return a replica to rotation after the previous failure mode. */
const RECOVERY = { stepMs: 250, limitMs: 10_000 };
const NEW_CLIENT_COUNT = 8;
const CALLS_PER_CONVERSATION = 4;
const fastEffectWorkload = { mix: [{ steps: [{ tool: 'effect', args: { key: 0, ms: 20 } }] }] };

/** The next fault would affect no calls while the replica is still out of rotation. */
async function waitForReplicaRecovery({ send }: Trial<DegradedPhaseName>): Promise<void> {
  const isInRotation = async (): Promise<boolean> => count(await send({ durationMs: RECOVERY.stepMs }), 'replica:r1') > 0;
  if (!(await waitUntil(isInRotation, RECOVERY.limitMs)))
    throw new InvalidTrialError('the balancer did not return replica r1 to rotation.');
}

function createUnhealthyReplicaArms(settings: Settings): Arm<DegradedFactors, DegradedPhaseName>[] {
  const {
    workload = fastEffectWorkload,
    isReference,

    durationMs: unhealthyMs = 2000,
    balancers = ['nginx'],
  } = settings;
  const { timeoutMs = 1000 } = settings;
  const ratePerSec = getArrivalRate(settings, isReference ? 300 : 100);
  const [sessions, roundRobin] = [sticky(getReplicaCount(settings)), stateless(getReplicaCount(settings))];

  function createArm(
    topology: Topology,
    balancer: BalancerName,
    health: HealthChecks,
    defaultModes: readonly FailureMode[],
  ): Arm<DegradedFactors, DegradedPhaseName> {
    const failureModes = settings.full ? FAILURE_MODES : defaultModes;
    const label =
      topology.protocol === 'session' ? 'sessions' : topology.routing === 'least-conn' ? 'stateless, least connections' : 'stateless';
    async function procedure(trial: Trial<DegradedPhaseName>): Promise<void> {
      for (const [index, failureMode] of failureModes.entries()) {
        if (index > 0 && health !== 'none') await waitForReplicaRecovery(trial);
        await trial.measure(
          failureMode,
          {},
          { faults: [at(HEALTHY_MS, impair(failureMode, NETWORK_BY_FAILURE_MODE[failureMode], unhealthyMs))], settleMs: 0 },
        );
      }
    }
    return {
      name: `${label}, ${balancer}, ${health === 'none' ? 'no' : health} checks`,
      // The balancer must time out before the client does, or it never detects an unresponsive replica.
      topology: applyLogNormalServiceTimes({ ...topology, balancer, health, hasSeam: true, readTimeoutMs: Math.round(0.7 * timeoutMs) }),
      load: { workload, ratePerSec, durationMs: HEALTHY_MS + unhealthyMs, timeoutMs, clients: 30, onSessionLost: 'resend' },
      tags: { part: 'sick replica', health, balancer },
      repeats: [defaultModes.length > 0 ? 1 : 0, 1],
      procedure,
    };
  }

  // Only HAProxy has active checks, so the comparison uses it when it is available.
  const primaryBalancer = balancers.includes('haproxy') ? 'haproxy' : (balancers[0] as BalancerName);
  const passiveCheckBalancer = primaryBalancer === 'embedded' ? 'nginx' : primaryBalancer;
  const hasSecondaryNginx = primaryBalancer === 'haproxy' && balancers.includes('nginx');
  return [
    createArm(roundRobin, primaryBalancer, 'none', FAILURE_MODES),
    createArm({ ...roundRobin, routing: 'least-conn' }, primaryBalancer, 'none', ['slow', 'fails fast']),
    createArm(roundRobin, passiveCheckBalancer, 'passive', FAILURE_MODES),
    createArm(roundRobin, 'haproxy', 'active', FAILURE_MODES),
    createArm(sessions, primaryBalancer, 'none', primaryBalancer === 'haproxy' ? [] : ['dark']),
    createArm(sessions, passiveCheckBalancer, 'passive', []),
    createArm(sessions, 'haproxy', 'active', ['dark']),
    ...(hasSecondaryNginx
      ? [createArm(roundRobin, 'nginx', 'none', ['dark']), createArm(roundRobin, 'nginx', 'passive', ['dark', 'replies 503'])]
      : []),
  ];
}

function createNetworkLatencyArms({ workload = echoWorkload, timeoutMs }: Settings): Arm<DegradedFactors, DegradedPhaseName>[] {
  const configuredSteps = workload.mix[0]?.steps ?? [];
  const calls = configuredSteps.length > 1 ? configuredSteps : new Array(CALLS_PER_CONVERSATION).fill(configuredSteps[0]);
  const steps = calls.map((step, index) => ({ ...step, thinkMs: undefined, name: index === 0 ? 'first' : 'later' }));
  const createWorkload = (...conversationSteps: typeof steps) => ({ ...workload, mix: [{ name: 'whole', steps: conversationSteps }] });
  return (['session', 'stateless'] as const).map((protocol) => ({
    name: `${protocol === 'session' ? 'sessions' : protocol}, network latency`,
    id: `${protocol === 'session' ? 'sessions' : protocol}-far-away`,
    topology: applyBareServer({ protocol, routing: 'direct', replicas: 1, hasSeam: true }),
    load: {
      workload: createWorkload(...steps),
      concurrency: NEW_CLIENT_COUNT,
      maxArrivals: NEW_CLIENT_COUNT,
      durationMs: 60_000,
      lazySessions: true,
      timeoutMs,
    },
    tags: { part: 'distance', health: 'none', balancer: 'none' },
    purpose: 'latency',
    repeats: [3, 3],
    async procedure({ fleet, measure }) {
      for (const roundTripMs of ROUND_TRIPS_MS) {
        await fleet.setNetwork({ roundTripMs });
        await measure(`${roundTripMs} ms`, {}, { skipsUsage: true });
        const discoveryLoad = { workload: createWorkload({ discover: true }, steps[0]) };
        if (protocol === 'stateless') await measure(`${roundTripMs} ms, with discovery`, discoveryLoad, { skipsUsage: true });
      }
    },
  }));
}

export const createDegradedArms = (settings: Settings): Arm<DegradedFactors, DegradedPhaseName>[] => [
  ...createUnhealthyReplicaArms(settings),
  ...createNetworkLatencyArms(settings),
];
