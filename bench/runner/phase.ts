import { setTimeout as sleep } from 'node:timers/promises';
import { getEpochMs, sleepUntil } from '../core/clock.ts';
import { mapValues, waitForAll } from '../core/lists.ts';
import type { HostLoad } from '../core/problem.ts';
import type { FaultRecord, Phase, PhasePurpose, ResourceUsage } from '../core/records.ts';
import type { Fault, FaultTimeline } from '../fleet/faults.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Runtime } from '../fleet/runtime.ts';
import { computeUsageDelta, sumUsage } from '../fleet/usage.ts';
import type { GeneratorPool } from '../generator/generators.ts';
import type { ArrivalCounts } from '../generator/spec.ts';
import { isClosedLoop, type LoadSpec } from '../generator/spec.ts';
import { count } from '../metrics/calls.ts';
import { detectProblems } from '../metrics/problems.ts';
import type { Journal } from '../store/journal.ts';
import type { MeasureOptions } from './experiment.ts';
import { startHostMonitor } from './host.ts';
import { reconcileSideEffects } from './ledger.ts';

const SETTLE_MS = 1000;
/** Maximum load duration while waiting for slow faults, such as a rollout. */
export const MAX_FAULT_WAIT_MS = 3_600_000;

export interface PhaseContext {
  generators: GeneratorPool;
  signal: AbortSignal;
  journal: Journal;

  /** Absent when the server is not ours to watch. */
  fleet?: Fleet;
  serverHost: Runtime['host'];
}

function getDefaultPurpose(spec: LoadSpec, faults: Fault[]): PhasePurpose {
  if (faults.length > 0) return 'disruption';
  return isClosedLoop(spec) && !spec.maxArrivals ? 'capacity' : 'latency';
}

/** Runs the faults and resolves to their actual start and end times. */
async function injectFaults(faults: Fault[], fleet: Fleet, originEpochMs: number, signal: AbortSignal): Promise<FaultRecord[]> {
  const records: FaultRecord[] = [];
  const getElapsedMs = (): number => Math.round(getEpochMs() - originEpochMs);
  const timeline: FaultTimeline = {
    fleet,
    until: (atMs) => sleepUntil(originEpochMs + atMs, signal),
    async record(kind, replica, action) {
      signal.throwIfAborted();
      let atMs = getElapsedMs();
      const outcome = await action(() => {
        atMs = getElapsedMs();
      });
      const { forced, exitAfterMs, exitCode }: Partial<FaultRecord> = Object(outcome);
      records.push({ kind, replica, atMs, endMs: getElapsedMs(), forced: forced || undefined, exitAfterMs, exitCode });
    },
  };
  await waitForAll(faults.map((fault) => fault(timeline)));
  return records;
}

/** Returns a function that reports the fleet's resource usage and the host's CPU utilization since this call. */
async function startResourceMonitor({ fleet, serverHost }: PhaseContext, includesUsage: boolean) {
  // Local readings are cheap, and a virtual machine's utilization can be derived only from the containers' CPU usage.
  const readsUsage = includesUsage || serverHost === 'our-cores' || typeof serverHost === 'object';
  const readUsage = async (): Promise<Record<string, ResourceUsage>> => (fleet && readsUsage ? fleet.usage() : {});
  const before = await readUsage();
  const startMs = performance.now();
  const readHost = startHostMonitor(serverHost);
  return async (generatorCores: number): Promise<{ usage: Record<string, ResourceUsage>; host: HostLoad }> => {
    const elapsedMs = performance.now() - startMs;
    const usage = mapValues(await readUsage(), (after, name) => computeUsageDelta(before[name], after));
    // A restart resets a replica's counters, so clamp negative CPU deltas to zero.
    const { cpuUs } = sumUsage(Object.values(usage).map((part) => ({ ...part, cpuUs: part.cpuUs && Math.max(0, part.cpuUs) })));
    const fleetCores = cpuUs === null ? undefined : cpuUs / 1000 / elapsedMs;
    return { usage: includesUsage ? usage : {}, host: readHost({ generatorCores, fleetCores }) };
  };
}

/** Sends one stretch of load, with its faults, and watches the fleet and the host meanwhile. */
export async function measurePhase(
  context: PhaseContext,
  name: string,
  spec: LoadSpec,
  options: MeasureOptions,
): Promise<{ phase: Phase; arrivalCounts: ArrivalCounts }> {
  const { generators, signal, fleet, journal } = context;
  const { outputs = [], faults: plannedFaults = [], settleMs = SETTLE_MS, purpose = getDefaultPurpose(spec, plannedFaults) } = options;
  const hasFaults = plannedFaults.length > 0;
  const waitsForFaults = hasFaults && !('stages' in spec);
  let readResources: Awaited<ReturnType<typeof startResourceMonitor>>;
  let resources: Awaited<ReturnType<typeof readResources>> | undefined;
  let faults: FaultRecord[] = [];
  let sampled: Record<string, number> = {};

  fleet?.ledger.clear();
  const durationMs = waitsForFaults ? Math.max(MAX_FAULT_WAIT_MS, 2 * spec.durationMs) : spec.durationMs;
  const { load, failedArrivals, startedLateMs, ...arrivalCounts } = await generators.run(
    { ...spec, durationMs, ...(waitsForFaults && { expectedMs: spec.durationMs }) },
    {
      signal,
      outputs: [journal.createOutput(name, purpose), ...outputs],
      async beforeStart() {
        readResources = await startResourceMonitor(context, !hasFaults && !options.skipsUsage);
      },
      async during(originEpochMs, stop) {
        sampled = (await options.alongside?.(originEpochMs)) ?? {};
        if (!hasFaults) return;
        faults = await injectFaults(plannedFaults, fleet as Fleet, originEpochMs, signal);
        await sleep(Math.max(settleMs, originEpochMs + spec.durationMs - getEpochMs()), undefined, { signal }).catch(() => {});
        stop();
      },
      async beforeClose(originEpochMs, { generator, durationMs: measuredMs }) {
        resources = await readResources(generator.cpuUs / 1000 / measuredMs || 0);
        sampled = { ...sampled, ...(await options.sample?.(originEpochMs)) };
      },
    },
  );
  const effects = fleet && spec.listFailures ? await reconcileSideEffects(fleet.ledger, count(load, 'due'), failedArrivals) : {};
  const values = { ...sampled, ...effects, ...(await options.sampleAfterwards?.()) };
  const { usage = {}, host } = resources ?? {};
  const problems = detectProblems(load, { purpose, startedLateMs, faults, host: context.serverHost === 'elsewhere' ? undefined : host });
  return { phase: { name, purpose, load, faults, usage, hostBusyShare: host?.busyShare ?? 0, values, problems }, arrivalCounts };
}
