import { at, freeze, kill } from '../../fleet/faults.ts';
import type { Topology } from '../../fleet/topology.ts';
import type { ArmLoadOverrides } from '../../runner/experiment.ts';
import type { Arm, Settings } from '../scenario.ts';
import {
  applyLogNormalServiceTimes,
  createSteadyLoad,
  FAULT_TIMEOUT_MS,
  getReplicaCount,
  RETRY_DELAY_MS,
  stateless,
  sticky,
} from '../shared.ts';

export type FailoverFactors = { fault: 'kill' | 'freeze'; retry: 'nobody' | 'the client' | 'nginx'; keepsDeadId: boolean };

interface Variant {
  name: string;
  /** Where the name has changed. */
  id?: string;
  topology: Topology;
  retry: FailoverFactors['retry'];
  clients?: ArmLoadOverrides;
  /** The fault kinds for which this variant runs without --full. */
  headline: FailoverFactors['fault'][];
}

export function createFailoverArms(settings: Settings): Arm<FailoverFactors, 'main'>[] {
  const load = createSteadyLoad(settings);
  const { durationMs, timeoutMs = FAULT_TIMEOUT_MS } = load;
  const [sessions, roundRobin] = [sticky(getReplicaCount(settings)), stateless(getReplicaCount(settings))];
  const retry = { times: 2, afterMs: timeoutMs / 2.5, pauseMs: RETRY_DELAY_MS };
  const faultsByKind = { kill: kill(0, durationMs / 4), freeze: freeze(0, Math.max(durationMs / 2, timeoutMs * 1.3)) };
  const retriesInNginx = { ...roundRobin, nginx: { retriesSentCalls: true }, readTimeoutMs: Math.round(retry.afterMs) };
  const reinitializes = { onSessionLost: load.onSessionLost === 'never' ? 'resend' : load.onSessionLost };
  const variants: Variant[] = [
    {
      name: 'sessions, client re-initializes',
      id: 'sessions-client-shakes-hands-again',
      topology: sessions,
      retry: 'nobody',
      clients: reinitializes,
      headline: ['kill'],
    },
    {
      name: 'sessions, client reuses the expired session ID',
      id: 'sessions-client-keeps-the-dead-id',
      topology: sessions,
      retry: 'nobody',
      clients: { onSessionLost: 'never' },
      headline: ['kill'],
    },
    { name: 'sessions, client also retries', topology: sessions, retry: 'the client', clients: { ...reinitializes, retry }, headline: [] },
    { name: 'stateless, no retries', id: 'stateless-nobody-retries', topology: roundRobin, retry: 'nobody', headline: ['kill', 'freeze'] },
    { name: 'stateless, client retries', topology: roundRobin, retry: 'the client', clients: { retry }, headline: ['kill'] },
    { name: 'stateless, nginx retries', topology: retriesInNginx, retry: 'nginx', headline: [] },
  ];
  return (['kill', 'freeze'] as const).flatMap((fault) =>
    variants.map((variant) => ({
      name: `${fault}: ${variant.name}`,
      id: variant.id && `${fault}-${variant.id}`,
      topology: applyLogNormalServiceTimes(variant.topology),
      load: { ...load, ...variant.clients },
      faults: [at(durationMs / 4, faultsByKind[fault])],
      tags: { fault, retry: variant.retry, keepsDeadId: variant.clients?.onSessionLost === 'never' },
      isGated: fault === 'kill' && variant.retry === 'nobody' && (variant.clients ?? load).onSessionLost === load.onSessionLost,
      repeats: [variant.headline.includes(fault) ? 1 : 0, 3],
    })),
  );
}
