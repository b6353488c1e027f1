// Topologies, workloads and helpers shared by scenarios.
import { sumValues } from '../core/lists.ts';
import type { RunInfo } from '../core/records.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { AUDIENCE, type Topology } from '../fleet/topology.ts';
import type { ArmLoad } from '../runner/experiment.ts';
import { conversation } from '../workload/types.ts';
import type { Settings } from './scenario.ts';

export const sticky = (replicas: number): Topology => ({ protocol: 'session', routing: 'sticky', replicas });

export const stateless = (replicas: number): Topology => ({ protocol: 'stateless', routing: 'round-robin', replicas });

/** For routing and timing scenarios. On shared cores the SDK's CPU usage, especially at startup, would dominate the result. */
export const applyBareServer = (topology: Topology): Topology => ({ ...topology, server: { ...topology.server, implementation: 'bare' } });

/** The bare server with realistic service times. `work` has 2 slots and a 10 ms mean, so a replica saturates at 200 calls/s. */
export const applyLogNormalServiceTimes = (topology: Topology): Topology =>
  applyBareServer({ ...topology, server: { toolTimes: 'log-normal', slots: 2, serviceMs: 10, ...topology.server } });

export const getBareServerNotes = ({ environment }: RunInfo): string[] =>
  environment.server === 'reference'
    ? ['This ran on the reference server that has no SDK, to keep the SDK’s CPU usage off the shared cores.']
    : [];

export const getReplicaCount = ({ replicas }: Settings, defaultCount = 3): number => replicas?.[0] ?? defaultCount;

export const echoWorkload = conversation({ tool: 'echo', args: { text: 'hi' } });

export const slotPoolWorkload = conversation({ tool: 'work' });

/** Long enough that a fault always interrupts some in-flight calls. */
const sideEffectWorkload = conversation({ tool: 'effect', args: { key: '{{index}}', ms: 100 } });

export const FAULT_TIMEOUT_MS = 1500;
/** A killed process's sockets close one by one. A retry with no delay can reuse one that is about to close, and fail too. */
export const RETRY_DELAY_MS = 50;

/** --rate, or else the scenario's default, lowered to what the user's server can serve. An arrival is `cost` entries of the mix. */
export const getArrivalRate = (
  { ratePerSec, safeRatePerSec = Number.POSITIVE_INFINITY }: Settings,
  defaultPerSec: number,
  cost = 1,
): number => ratePerSec ?? Math.min(defaultPerSec, safeRatePerSec / cost);

/** Steady load for a trial with faults. A user's server gets clients that, like the official ones, never re-initialize. */
export function createSteadyLoad(settings: Settings): ArmLoad {
  const { workload, durationMs, timeoutMs, isReference } = settings;
  return {
    workload: workload ?? sideEffectWorkload,
    listFailures: !workload,
    ratePerSec: getArrivalRate(settings, isReference ? 200 : 100),
    durationMs: durationMs ?? 4000,
    timeoutMs: timeoutMs ?? FAULT_TIMEOUT_MS,
    clients: 90,
    onSessionLost: settings.onSessionLost ?? (isReference ? 'resend' : 'never'),
  };
}

/** Heap size after garbage collection for the reference server, and resident memory for any other. */
export async function readFleetMemoryBytes(fleet: Fleet): Promise<number> {
  const readings = fleet.replicas.map(async ({ slot }) =>
    fleet.isReference ? (await slot.read('/heap')).heapBytes : ((await slot.usage()).memoryBytes ?? Number.NaN),
  );
  return sumValues((await Promise.all(readings)).map(Number));
}

export async function issueToken(fleet: Fleet, params: Record<string, string>): Promise<{ header: string; expiresAtEpochMs: number }> {
  const reply = await fleet.issuer?.read(`/token?${new URLSearchParams({ resource: AUDIENCE, ...params })}`);
  return { header: `Bearer ${reply?.access_token}`, expiresAtEpochMs: Number(reply?.exp) * 1000 };
}
