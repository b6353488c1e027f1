import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../core/clock.ts';
import type { NetworkConditions } from './fault-proxy.ts';
import type { Fleet, Replica } from './fleet.ts';
import type { ServiceSlot } from './runtime.ts';
import type { ServerSettings, Topology } from './topology.ts';

export interface FaultTimeline {
  fleet: Fleet;
  /** Waits until `atMs` after the start of the measurement. */
  until(atMs: number): Promise<void>;
  /** Records when `action` ran. It may call `markStart` to set the start time, and may resolve to a StopResult. */
  record(kind: string, replica: number | undefined, action: (markStart: () => void) => Promise<unknown>): Promise<void>;
}

/** An action injected into the fleet while it is under load. */
export type Fault = (timeline: FaultTimeline) => Promise<void>;

export const inTurn =
  (...faults: Fault[]): Fault =>
  async (timeline) => {
    for (const fault of faults) await fault(timeline);
  };

export const at = (atMs: number, ...faults: Fault[]): Fault => inTurn(({ until }) => until(atMs), ...faults);

export const kill =
  (replica: number, downtimeMs: number): Fault =>
  ({ fleet, record }) =>
    record('kill', replica, (markStart) => fleet.replica(replica).slot.crash(downtimeMs, markStart));

export const freeze =
  (replica: number, durationMs: number): Fault =>
  ({ fleet, record }) =>
    record('freeze', replica, (markStart) => fleet.replica(replica).slot.freeze(durationMs, markStart));

/** Requires a topology with a fault proxy (`hasSeam`). */
export const impair =
  (kind: string, network: NetworkConditions, durationMs: number): Fault =>
  ({ fleet, record }) =>
    record(kind, 0, async (markStart) => {
      await fleet.setNetwork(network);
      markStart();
      await sleep(durationMs);
      await fleet.setNetwork({});
    });

export const stallRedis =
  (durationMs: number): Fault =>
  ({ fleet, record }) =>
    record('redis stall', undefined, (markStart) => (fleet.redis as ServiceSlot).freeze(durationMs, markStart));

export const changeRouting =
  (routing: Topology['routing']): Fault =>
  ({ fleet, record }) =>
    record(`to ${routing}`, undefined, () => fleet.reconfigure(routing));

export const scaleOut =
  (count: number): Fault =>
  ({ fleet, record }) =>
    record('scale out', undefined, () => fleet.grow(count));

/** Takes the newest replicas out of the balancer, then lets their calls finish. */
export const scaleIn =
  (count: number): Fault =>
  ({ fleet, record }) =>
    record('scale in', undefined, async () => ({ forced: await fleet.remove(count, fleet.graceMs) }));

export interface RolloutOptions {
  /** `calls` waits for calls in flight. `sessions` first stops new sessions and waits up to `sessionWaitMs` for the old ones. */
  drain: 'none' | 'calls' | 'sessions';
  sessionWaitMs?: number;
  /** Settings that change in the new version. */
  change?: ServerSettings;
  /** Awaited just before each replica is told to stop. */
  beforeStop?(replica: Replica): Promise<unknown>;
}

async function setDraining(fleet: Fleet, replica: Replica, draining: boolean): Promise<void> {
  replica.draining = draining;
  await fleet.reconfigure();
}

export const rollingRestart =
  ({ drain, sessionWaitMs = 0, change, beforeStop }: RolloutOptions): Fault =>
  async ({ fleet, record }) => {
    for (const [index, replica] of fleet.replicas.entries()) {
      const shouldDrainSessions = drain === 'sessions' && fleet.replicas.length > 1;
      if (shouldDrainSessions) {
        await record('drain', index, async () => {
          await setDraining(fleet, replica, true);
          // A custom server does not report its session count, so the full `sessionWaitMs` elapses.
          await waitUntil(async () => fleet.isReference && (await replica.slot.read('/stats')).sessions === 0, sessionWaitMs, 200);
        });
      }
      const shouldDeregisterFirst = drain === 'calls' && fleet.replicas.length > 1 && fleet.deregistersForMs !== undefined;
      if (shouldDeregisterFirst)
        await record('pre-stop', index, () => setDraining(fleet, replica, true).then(() => sleep(fleet.deregistersForMs)));
      await beforeStop?.(replica);
      await record('restart', index, () => fleet.replace(replica, drain === 'none' ? 0 : fleet.graceMs, change));
      if (shouldDrainSessions || shouldDeregisterFirst) await setDraining(fleet, replica, false);
    }
  };
