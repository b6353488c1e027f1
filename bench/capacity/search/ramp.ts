// Finds how many calls a fleet serves at a time, by doubling the concurrency until calls queue.

import { calculateMean } from '../../core/lists.ts';
import type { LoadResult } from '../../core/records.ts';
import { mergeToolLatency } from '../../core/tool-metrics.ts';
import { count, countCompletedCalls, getElapsedMs, isUsablePhase, mergeHistograms } from '../../metrics/calls.ts';
import type { Workload } from '../../workload/types.ts';
import { computeSlowdown, isSheddingLoad } from '../fit.ts';
import { getIsolatedTool } from '../resources.ts';
import type { SearchState } from './state.ts';

export const INITIAL_PER_SEC = 10;
const MAX_CONCURRENCY = 4096;
/** A step lasts for `callCount` calls, so that its median is meaningful, and for `callsPerClient` of each client. */
const STEP = { minMs: 400, maxMs: 1200, isolatedMaxMs: 700, maxBudgetShare: 0.025, callCount: 60, callsPerClient: 3 };
/** The longest queue that is probed, as a multiple of the knee's concurrency. */
const MAX_QUEUE_FACTOR = 8;
/** At twice a server's concurrency limit, the queueing delay equals the service time. This is nearly that. */
const MIN_WAIT_SHARE = 0.75;
/** A step that reached this share of its rate cap, and left clients idle, was limited by the cap and not by its concurrency. */
const CAPPED_SHARE = 0.7;
const MIN_BUSY_CLIENT_SHARE = 0.85;
/** Until the server saturates, twice the concurrency gives at least this many times the throughput. */
const MIN_GROWTH_FACTOR = 1.5;

export interface SaturatedKnee {
  kind: 'saturated';
  concurrency: number;
  perSec: number;
  /** Set where one more concurrent call is rejected. */
  admits?: number;
}

/** An `unsaturated` ramp ended at a rate limit, --max-rate or the budget, or at a limit of the generator or the host. */
export type Knee = SaturatedKnee | { kind: 'unsaturated'; perSec: number; wasRejected: boolean };

const getThroughputPerSec = (load: LoadResult): number => (countCompletedCalls(load) * 1000) / getElapsedMs(load) || 0;

/** Whether the clients as a whole spend much of their time in a queue. A rare tool that queues while the others do not is too little. */
function isQueueing(unqueuedLoads: LoadResult[], load: LoadResult): boolean {
  return Object.keys(load.tools).some((tool) => {
    const [unqueued, loaded] = [mergeToolLatency(unqueuedLoads, tool), mergeToolLatency([load], tool)];
    const { byMs, noiseMs } = computeSlowdown(unqueued, loaded);
    const queueLength = (byMs * loaded.count) / getElapsedMs(load);
    return byMs > noiseMs && byMs > MIN_WAIT_SHARE * unqueued.getQuantileMs(0.5) && queueLength > 0.25 * (load.concurrency ?? 1);
  });
}

/** Yields the throughput after each step, so that the caller can interleave several ramps or stop one early. */
export async function* runRamp(state: SearchState, workload: Workload, serialLoads: LoadResult[]): AsyncGenerator<number, Knee> {
  const { isLive, fleet, objectives, maxPerSec = Number.POSITIVE_INFINITY } = state.options;
  const steps: LoadResult[] = [];
  let latencyMs = mergeToolLatency(serialLoads, state.isolatedTool).getMeanMs() || 0;

  async function runStep(name: 'ramp' | 'queue limit', concurrency: number, capPerSec?: number): Promise<LoadResult | undefined> {
    const sampleMs = Math.max(
      Math.min(
        state.isolatedTool === undefined ? STEP.maxMs : STEP.isolatedMaxMs,
        STEP.maxBudgetShare * state.history.budgetMs,
        (STEP.callCount * latencyMs) / concurrency,
      ),
      STEP.callsPerClient * latencyMs,
    );
    const durationMs = Math.round(Math.max(STEP.minMs, name === 'ramp' ? sampleMs : 0));
    if (state.remainingMs < 2 * durationMs) return undefined;
    const warmupMs = concurrency > 1 ? Math.ceil(latencyMs) : 0;
    const phase = await state.runClosedLoop(name, workload, { concurrency, durationMs, warmupMs, capPerSec });
    return isUsablePhase(phase) ? phase.load : undefined;
  }

  /** Bisects for the highest concurrency at which no call is rejected. */
  async function findAdmissionLimit(admitted: number, rejected: number): Promise<number | undefined> {
    if (rejected - admitted <= 1) return admitted;
    const middle = (admitted + rejected) >> 1;
    const load = await runStep('queue limit', middle);
    return load && (isSheddingLoad(load) ? findAdmissionLimit(admitted, middle) : findAdmissionLimit(middle, rejected));
  }

  /** A server may reject calls only when its queue is longer than at the knee. Tries the longest that the objectives would allow. */
  async function probeQueue(kneeConcurrency: number, perSec: number): Promise<{ admits?: number; probes: LoadResult[] }> {
    const probes: LoadResult[] = [];
    const limitMs = Math.min(...objectives.flatMap((objective) => objective.limitMs ?? []));
    // An admission limit applies to the whole server, so only the first tool to saturate looks for one.
    const wasProbed = state.history.phases.some((phase) => phase.name === 'queue limit' && getIsolatedTool(phase) !== state.isolatedTool);
    const maxConcurrency = Math.min(
      (wasProbed ? 2 : MAX_QUEUE_FACTOR) * kneeConcurrency,
      Math.ceil((perSec * limitMs) / 1000),
      MAX_CONCURRENCY,
    );
    for (let previous = kneeConcurrency; previous < maxConcurrency && fleet.replicas === 1; previous *= 2) {
      const concurrency = Math.min(maxConcurrency, 2 * previous);
      const load = await runStep('queue limit', concurrency);
      if (!load) break;
      if (isSheddingLoad(load)) return { admits: await findAdmissionLimit(previous, concurrency), probes };
      probes.push(load);
    }
    return { probes };
  }

  let concurrency = isLive ? 1 : fleet.replicas;
  let capPerSec = Math.min(maxPerSec, isLive ? 2 * INITIAL_PER_SEC : maxPerSec);
  for (;;) {
    const load = await runStep('ramp', concurrency, capPerSec);
    const previous = steps.at(-1);
    const reachedPerSec = Math.max(0, ...steps.map(getThroughputPerSec));
    if (!load) return { kind: 'unsaturated', perSec: reachedPerSec, wasRejected: false };
    if (isSheddingLoad(load)) {
      const mayBeAdmissionLimit = previous?.concurrency && previous.concurrency < concurrency && count(load, 'status:429') === 0;
      const admits = mayBeAdmissionLimit ? await findAdmissionLimit(previous.concurrency as number, concurrency) : undefined;
      if (admits) return { kind: 'saturated', concurrency: admits, perSec: reachedPerSec, admits };
      return { kind: 'unsaturated', perSec: reachedPerSec, wasRejected: true };
    }
    // Steps with half the concurrency may have begun to queue, so the baseline stops short of them.
    const baseline = [...serialLoads, ...steps.filter((step) => (step.concurrency ?? 1) <= Math.max(1, concurrency / 4))];
    steps.push(load);
    const perSec = getThroughputPerSec(load);
    // A fast server's calls take longer with every client, while its throughput still rises.
    if (previous && perSec < MIN_GROWTH_FACTOR * getThroughputPerSec(previous) && isQueueing(baseline, load)) {
      const { admits, probes } = await probeQueue(concurrency, perSec);
      // A few slow calls can make a short step look like a knee.
      const hasGrownAgain = calculateMean(probes.map(getThroughputPerSec)) > MIN_GROWTH_FACTOR * perSec;
      if (!hasGrownAgain) return { kind: 'saturated', concurrency, perSec, admits };
    }
    const hasIdleClients = (perSec * mergeHistograms([load]).getMeanMs()) / 1000 < MIN_BUSY_CLIENT_SHARE * concurrency;
    const wasCapped = perSec >= CAPPED_SHARE * capPerSec && (hasIdleClients || capPerSec >= maxPerSec);
    if ((wasCapped && capPerSec >= maxPerSec) || concurrency >= MAX_CONCURRENCY) return { kind: 'unsaturated', perSec, wasRejected: false };
    latencyMs = mergeHistograms([load]).getMeanMs() || latencyMs;
    if (isLive) capPerSec = Math.min(maxPerSec, 2 * (wasCapped ? capPerSec : 1.25 * perSec));
    if (!wasCapped) concurrency *= 2;
    yield perSec;
  }
}

export async function findKnee(state: SearchState, workload: Workload, serialLoads: LoadResult[]): Promise<Knee> {
  const ramp = runRamp(state, workload, serialLoads);
  for (;;) {
    const step = await ramp.next();
    if (step.done) return step.value;
  }
}
