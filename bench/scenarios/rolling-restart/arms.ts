import { at, type RolloutOptions, rollingRestart } from '../../fleet/faults.ts';
import type { Topology } from '../../fleet/topology.ts';
import type { Arm, Settings } from '../scenario.ts';
import { applyLogNormalServiceTimes, createSteadyLoad, getReplicaCount, stateless, sticky } from '../shared.ts';
import { measureRestartWithSlowCalls } from './slow-calls.ts';

export type RollingRestartFactors = {
  drain: RolloutOptions['drain'];
  nginx: 'default' | 'tuned';
  front: 'balancer' | 'kubernetes';
  hasShortSessions: boolean;
};

const DRAIN_LABELS = { none: 'abrupt', calls: 'calls drained', sessions: 'sessions drained' };
const SESSION_WAIT_MS = 3000;
const PRE_STOP_SECONDS = 3;
/** Session draining helps only sessions that end. These last about 0.7 s at the default rate. */
const SHORT_SESSIONS = { clients: 30, arrivalsPerClient: 5 };

export function createRollingRestartArms(settings: Settings): Arm<RollingRestartFactors, 'main'>[] {
  const load = createSteadyLoad(settings);
  const [sessions, roundRobin] = [sticky(getReplicaCount(settings)), stateless(getReplicaCount(settings))];
  const createArm = (
    label: string,
    topology: Topology,
    drain: RolloutOptions['drain'],
    isHeadline: boolean,
    hasShortSessions = false,
  ): Arm<RollingRestartFactors, 'main'> => ({
    name: `${label}, ${DRAIN_LABELS[drain]}${topology.nginx ? ', nginx defaults' : ''}`,
    topology: applyLogNormalServiceTimes({ ...topology, runsAsPid1: drain !== 'none' }),
    load: { ...load, ...(hasShortSessions && SHORT_SESSIONS) },
    faults: [at(load.durationMs / 4, rollingRestart({ drain, sessionWaitMs: SESSION_WAIT_MS }))],
    procedure: settings.isReference
      ? undefined
      : (trial) => measureRestartWithSlowCalls(trial, { drain, sessionWaitMs: SESSION_WAIT_MS }, load.durationMs / 4),
    isGated: drain === 'calls' && !topology.nginx && !hasShortSessions && topology.routing !== 'service',
    tags: {
      drain,
      nginx: topology.nginx ? 'default' : 'tuned',
      front: topology.routing === 'service' || topology.preStopSeconds ? 'kubernetes' : 'balancer',
      hasShortSessions,
    },
    repeats: [isHeadline ? 1 : 0, 3],
  });
  const defaults = { nginx: { marksDown: true } };
  const service: Topology = { ...roundRobin, routing: 'service' };
  return [
    createArm('sessions', sessions, 'none', false),
    createArm('sessions', sessions, 'calls', true),
    createArm('sessions', sessions, 'sessions', false),
    createArm('sessions', { ...sessions, ...defaults }, 'calls', false),
    createArm('short sessions', sessions, 'calls', false, true),
    createArm('short sessions', sessions, 'sessions', true, true),
    createArm('stateless', roundRobin, 'none', true),
    createArm('stateless', roundRobin, 'calls', true),
    createArm('stateless', { ...roundRobin, ...defaults }, 'none', false),
    createArm('stateless', { ...roundRobin, ...defaults }, 'calls', true),
    createArm('stateless, preStop pause', { ...roundRobin, preStopSeconds: PRE_STOP_SECONDS }, 'calls', true),
    createArm('stateless, plain Service', service, 'calls', true),
    createArm('stateless, plain Service, preStop pause', { ...service, preStopSeconds: PRE_STOP_SECONDS }, 'calls', true),
  ];
}
