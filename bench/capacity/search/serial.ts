// The first measurement of a search: each tool's latency with no queue.

import { sumValues } from '../../core/lists.ts';
import type { LoadResult } from '../../core/records.ts';
import { mergeToolLatency } from '../../core/tool-metrics.ts';
import type { Workload } from '../../workload/types.ts';
import { getStepName } from '../../workload/types.ts';
import {
  equalizeWeights,
  findFastEntries,
  findPossiblySlowEntries,
  findSlowEntries,
  getWorkloadToolShares,
  removeThinkTime,
} from './mix.ts';
import { INITIAL_PER_SEC } from './ramp.ts';
import type { SearchState } from './state.ts';

const SERIAL = { callCount: 12, minCallCount: 5, callsPerEntry: 4, durationMs: 3000 };
/** If six calls all miss an objective, over half of the tool's calls do. */
const SLOW_CALL_COUNT = 6;

export interface SerialResult {
  /** The workload without its slow entries or think time. */
  fastWorkload: Workload;
  serialLoads: LoadResult[];
}

export async function measureSerialCalls(state: SearchState, values: Record<string, number> = {}): Promise<SerialResult> {
  const { workload, trialCallsMs = [], isLive } = state.options;
  const possiblySlow = findPossiblySlowEntries(workload, trialCallsMs);
  const fastEntries = findFastEntries(workload, trialCallsMs);
  const shares = Object.fromEntries(Object.entries(getWorkloadToolShares(workload)).map(([name, share]) => [`share:${name}`, share]));
  const capPerSec = isLive ? INITIAL_PER_SEC : undefined;
  const { load } = await state.runClosedLoop('alone', removeThinkTime(workload, equalizeWeights(fastEntries)), {
    concurrency: 1,
    maxArrivals: Math.max(SERIAL.callCount, SERIAL.callsPerEntry * fastEntries.length),
    durationMs: Math.round(Math.max(SERIAL.durationMs, trialCallsMs.length > 0 ? SERIAL.minCallCount * Math.min(...trialCallsMs) : 0)),
    capPerSec,
    values: { ...shares, ...values },
  });
  if (possiblySlow.length === 0) return { fastWorkload: removeThinkTime(workload), serialLoads: [load] };
  const concurrency = SLOW_CALL_COUNT * possiblySlow.length;
  const { load: slowLoad } = await state.runClosedLoop('slow tools', removeThinkTime(workload, equalizeWeights(possiblySlow)), {
    concurrency,
    maxArrivals: concurrency,
    durationMs: 60_000,
    capPerSec,
  });
  // A preflight call can be slow only because it was the first.
  const latenciesMs = workload.mix.map(({ steps }) =>
    sumValues(steps.map((step) => mergeToolLatency([load, slowLoad], getStepName(step)).getQuantileMs(0.5) || 0)),
  );
  const slowEntries = findSlowEntries(workload, latenciesMs).filter((entry) => possiblySlow.includes(entry));
  return {
    fastWorkload: removeThinkTime(
      workload,
      workload.mix.filter((entry) => !slowEntries.includes(entry)),
    ),
    serialLoads: [load],
  };
}
