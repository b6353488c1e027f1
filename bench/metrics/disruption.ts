// Measures the impact of a fault, in the same way for all fault injection scenarios.
import { sumValues } from '../core/lists.ts';
import type { ArmRecord, LoadResult, Phase, Slice } from '../core/records.ts';
import { count, failedCalls, failuresOf, formatFailuresByKind, mergeCounts, mergeHistograms } from './calls.ts';
import { meanOver, quantileOver, shareOver, totalOver } from './samples.ts';

/** A client that is still failing this close to the end has not recovered. */
const FINAL_WINDOW_MS = 500;

export const getSlicesInRange = ({ slices, sliceMs }: LoadResult, fromMs: number, toMs: number): Slice[] =>
  slices.slice(Math.max(0, Math.ceil(fromMs / sliceMs)), Math.floor(toMs / sliceMs));

export const getLastFaultEndMs = ({ faults }: Phase): number => Math.max(...faults.map(({ endMs }) => endMs));

const getFinalWindowCounts = (load: LoadResult) => mergeCounts(load.slices.slice(-Math.ceil(FINAL_WINDOW_MS / load.sliceMs) - 1));

const isStillFailing = (load: LoadResult): boolean => failedCalls(getFinalWindowCounts(load)) > 0;

/** From the first fault to the end of the last slice with a failed call. Undefined if calls were still failing at the end. */
function getRecoveryMs(load: LoadResult, { faults }: Phase): number | undefined {
  if (isStillFailing(load)) return undefined;
  const lastFailureEndMs = (load.slices.findLastIndex((slice) => failedCalls(slice) > 0) + 1) * load.sliceMs;
  // Calls in flight were due before the fault, and the resolution is one slice.
  return failedCalls(load) === 0 ? 0 : Math.max(load.sliceMs, lastFailureEndMs - (faults[0]?.atMs ?? 0));
}

/** Counts only the faulted replicas. By Little's law, calls in flight are the rate times the latency. */
function estimateCallsInFlight(load: LoadResult, { faults }: Phase, replicas: number): number {
  const faultedReplicaCount = sumValues(faults.map(({ replica }) => (replica === undefined ? 0 : 1)));
  return ((load.ratePerSec ?? 0) * (mergeHistograms([load]).getQuantileMs(0.5) / 1000) * faultedReplicaCount) / replicas;
}

/** Counts are summed over all trials of `arm`. */
export function disruptionOf(arm: ArmRecord | undefined) {
  const sumCounter = (name: string) => totalOver(arm, 'main', (load) => count(load, name));
  const sumLedgerValue = (name: string) => totalOver(arm, 'main', (_, { values }) => values[name]);
  return {
    failed: shareOver(arm, 'main', failuresOf),
    failedAtTheEnd: shareOver(arm, 'main', (load) => failuresOf(getFinalWindowCounts(load))),
    kinds: formatFailuresByKind(arm, 'main'),
    inFlight: totalOver(arm, 'main', (load, phase) => estimateCallsInFlight(load, phase, arm?.replicas ?? 1)),
    clientsAffected: shareOver(arm, 'main', (load) => [count(load, 'clients.affected'), load.clients]),
    sessionsLost: shareOver(arm, 'main', (load) => [count(load, 'sessions.lost'), count(load, 'sessions.opened')]),
    retries: sumCounter('retries'),
    networkErrors: sumCounter('failed:network'),
    trialsStillFailing: shareOver(arm, 'main', (load) => [Number(isStillFailing(load)), 1]),
    recoveryMs: meanOver(arm, 'main', getRecoveryMs),
    ratePerSec: meanOver(arm, 'main', (load) => load.ratePerSec),
    p50Ms: quantileOver(arm, 'main', 0.5),
    p99Ms: quantileOver(arm, 'main', 0.99),
    effectsLost: sumLedgerValue('effectsLost'),
    effectsUnacknowledged: sumLedgerValue('effectsUnacknowledged'),
    effectsDoubled: sumLedgerValue('effectsDoubled'),
  };
}

export type DisruptionMetrics = ReturnType<typeof disruptionOf>;
