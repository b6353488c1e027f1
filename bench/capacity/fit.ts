// Fits a queueing model of one replica to the phases of a capacity search.
import { Histogram } from '../core/histogram.ts';
import { getOwnValue, pickByPrefix, sumValues } from '../core/lists.ts';
import type { LoadResult, Phase, ToolMetrics } from '../core/records.ts';
import { countToolFailures, mergeToolLatency, mergeToolMetrics } from '../core/tool-metrics.ts';
import { count, countCompletedCalls, failedCalls, getElapsedMs, isUsablePhase, mergeHistograms } from '../metrics/calls.ts';
import { getSquaredStandardError } from '../metrics/intervals.ts';
import type { Pause } from './model.ts';
import { getPausedShare, type ReplicaModel, type ToolModel, WAIT_RATIO_PRIOR } from './model.ts';
import { removePausedCalls } from './pauses.ts';

/** The phases of a search by their saved names, with the label of each. */
export const SEARCH_PHASE_LABELS = {
  'first use': 'new arguments',
  repeat: 'repeated arguments',
  'warm-up': 'warm-up',
  alone: 'serial calls',
  'slow tools': 'slow tools',
  control: 'control requests',
  ramp: 'ramp',
  'queue limit': 'queue limit',
  saturation: 'saturation',
  interference: 'interference',
  'own times': 'service times',
  checkpoint: 'drift check',
  recovery: 'recovery check',
  'rate limit': 'rate limit',
  trial: 'trial',
  confirmation: 'confirmation',
};

export type SearchPhase = keyof typeof SEARCH_PHASE_LABELS;

/** Concurrency up to this fraction of the slot count is assumed not to queue. The margin covers error in the slot estimate. */
const UNQUEUED_SHARE = 0.92;

/** No two stretches of saturation agree better than this, whatever their length. */
const MIN_RATE_ERROR = 0.005;
const RATE_BATCHES = 12;
/** Under load, calls that are slower than this factor times their service time have queued. */
const MAX_UNQUEUED_SLOWDOWN = 1.5;

export const getLoadsByPhaseName = (phases: Phase[], ...names: SearchPhase[]): LoadResult[] =>
  phases.flatMap((phase) => (names.includes(phase.name as SearchPhase) && isUsablePhase(phase) ? phase.load : []));

/** Each tool's share of the calls, as the workload's weights give it. */
export const getPhaseToolShares = (phases: Phase[]): Record<string, number> =>
  pickByPrefix(Object.assign({}, ...phases.map(({ values }) => values)), 'share:');

/** Returns the increase in a tool's median latency under load, and its noise bound from the spread of the service times. */
export function computeSlowdown(unqueued: Histogram, loaded: Histogram): { byMs: number; noiseMs: number } {
  const spreadMs = unqueued.count < 4 ? unqueued.getQuantileMs(1) / 2 : unqueued.getQuantileMs(0.75) - unqueued.getQuantileMs(0.25);
  return {
    byMs: loaded.getQuantileMs(0.5) - unqueued.getQuantileMs(0.5) || 0,
    noiseMs: 2 * spreadMs * Math.sqrt(1 / unqueued.count + 1 / loaded.count),
  };
}

/** Tools in one queue have similar queueing delay. If none shows any, as with load shedding, all are assumed to share the limit. */
function findQueuedTools(names: string[], slow: string[], light: LoadResult[], saturated: LoadResult[]): string[] {
  const slowdowns = names.map((name) => {
    const unqueued = mergeToolLatency(light, name);
    return { name, ownMs: unqueued.getQuantileMs(0.5), ...computeSlowdown(unqueued, mergeToolLatency(saturated, name)) };
  });
  const significant = slowdowns.filter(({ ownMs, byMs, noiseMs }) => byMs > noiseMs && byMs > 0.1 * ownMs);
  // A slow tool has few samples, so its median can vary by seconds. Prefer fast tools as the reference if one clearly queues.
  const fast = significant.filter(({ name }) => !slow.includes(name));
  const referenceTools = fast.some(({ ownMs, byMs, noiseMs }) => byMs - noiseMs > ownMs / 2) ? fast : significant;
  const waitMs = Math.max(0, ...referenceTools.map(({ byMs, noiseMs }) => byMs - noiseMs));
  return waitMs > 0 ? slowdowns.flatMap(({ name, byMs }) => (byMs > waitMs / 2 ? name : [])) : names;
}

/** Little's law: the mean number of slots that the tools in `names` occupy at their throughput in `loads`. */
const computeBusySlots = (names: string[], unqueued: LoadResult[], loads: LoadResult[]): number =>
  sumValues(names.map((name) => mergeToolLatency(loads, name).count * mergeToolLatency(unqueued, name).getMeanMs() || 0)) /
  sumValues(loads.map((load) => getElapsedMs(load)));

/** Queueing delay is undetectable in a rare, slow tool's latency. It is inferred to use a slot if the fast tools occupy fewer with it. */
function hasSlowToolsInPool(fast: string[], slow: string[], unqueued: LoadResult[], ramp: LoadResult[], saturated: LoadResult[]): boolean {
  const slotsWithoutSlowTools = Math.max(...ramp.slice(-1).map((load) => computeBusySlots(fast, unqueued, [load])));
  const slotsWithSlowTools = computeBusySlots(fast, unqueued, saturated);
  return (
    slotsWithoutSlowTools - slotsWithSlowTools > Math.max(0.15 * slotsWithoutSlowTools, computeBusySlots(slow, unqueued, saturated) / 2)
  );
}

/**
 * Relative standard error of the saturation throughput: the larger of the estimates from service time variance and from batch means.
 * With `isStratified`, each tool's calls are weighted by their hold time, so only the variance within a tool counts.
 */
export function estimateRateError(pooled: ToolModel[], saturated: LoadResult[], isStratified = false): number {
  const histograms = pooled.map(({ latency }) => Histogram.merge([latency]));
  const weights = pooled.map(({ holdShare = 1 }, index) => (isStratified ? holdShare * (histograms[index] as Histogram).getMeanMs() : 1));
  const sumWeightedCalls = (parts: Pick<LoadResult, 'tools'>[], getFactor = (_index: number): number => 1): number =>
    sumValues(pooled.map(({ name }, index) => mergeToolLatency(parts, name).count * (weights[index] as number) * getFactor(index)));
  const getWeightedVariance = (index: number): number =>
    (weights[index] as number) *
    Math.max(0, (histograms[index] as Histogram).getMeanMs(2) / (histograms[index] as Histogram).getMeanMs() ** 2 - 1);
  const computeMoment = (power: number): number =>
    sumValues(pooled.map(({ share, latency }) => share * Histogram.merge([latency]).getMeanMs(power))) /
    sumValues(pooled.map(({ share }) => share));
  const calls = sumValues(pooled.map(({ name }) => mergeToolLatency(saturated, name).count));
  const errorFromServiceTimes = isStratified
    ? Math.sqrt(sumWeightedCalls(saturated, getWeightedVariance)) / sumWeightedCalls(saturated)
    : Math.sqrt(Math.max(0, computeMoment(2) / computeMoment(1) ** 2 - 1) / calls);
  const batchMs = Math.max(sumValues(saturated.map(({ durationMs }) => durationMs)) / RATE_BATCHES, 10 * computeMoment(1));
  const rates = saturated.flatMap(({ slices, sliceMs, durationMs }) => {
    const size = Math.ceil(batchMs / sliceMs);
    const batches = Array.from({ length: Math.floor(durationMs / sliceMs / size) }, (_, index) =>
      slices.slice(index * size, (index + 1) * size),
    );
    return batches.map((batch) => sumWeightedCalls(batch) / size / sliceMs);
  });
  const errorFromBatches =
    rates.length >= 4 && !isStratified ? Math.sqrt(getSquaredStandardError(rates)) / (sumValues(rates) / rates.length) : 0;
  return Math.hypot(Math.max(errorFromServiceTimes, errorFromBatches || 0), MIN_RATE_ERROR);
}

/** Selects the closed-loop phases, in ascending concurrency, whose concurrency is below the slot count estimated from them. */
function selectUnqueuedLoads(phases: Phase[], estimateSlots: (unqueued: LoadResult[]) => number, replicas: number): LoadResult[] {
  const unqueued = getLoadsByPhaseName(phases, 'alone', 'slow tools');
  const candidates = getLoadsByPhaseName(phases, 'ramp', 'own times').toSorted((a, b) => (a.concurrency ?? 0) - (b.concurrency ?? 0));
  for (const load of candidates) {
    const clientCount = load.concurrency ?? 0;
    if (!isSheddingLoad(load) && (clientCount === 1 || clientCount <= (UNQUEUED_SHARE * estimateSlots([...unqueued, load])) / replicas))
      unqueued.push(load);
  }
  return unqueued;
}

/** Tool errors are rejections if they are so fast that they make up most of a closed loop's calls. */
const countFastToolErrors = (load: LoadResult): number =>
  (load.concurrency ?? 0) > 1 && count(load, 'failed:tool-error') > count(load, 'ok') ? count(load, 'failed:tool-error') : 0;

/** Rejected calls return immediately, so a closed loop above the server's admission limit has a high error rate. */
export const isSheddingLoad = (load: LoadResult): boolean =>
  failedCalls(load) >= 3 &&
  count(load, 'failed:http-error') +
    count(load, 'failed:rpc-error') +
    count(load, 'failed:network') +
    count(load, 'failed:error-as-text') +
    countFastToolErrors(load) >
    0.05 * countCompletedCalls(load);

/** Open-loop trials at a rate at which hardly a call queues. */
const selectLightLoadTrials = (phases: Phase[]): LoadResult[] =>
  getLoadsByPhaseName(
    phases.filter(({ values }) => values.isLightLoad),
    'trial',
  );

/** Returns undefined if no valid phase saturated the fleet, or if the fleet shed load at saturation. */
export function fitReplicaModel(phases: Phase[], replicas: number, pause?: Pause): ReplicaModel | undefined {
  const saturated = getLoadsByPhaseName(phases, 'saturation');
  if (saturated.length === 0 || saturated.some(isSheddingLoad)) return undefined;
  const shares = getPhaseToolShares(phases);
  const names = Object.keys(shares);
  const slow = Object.keys(mergeToolMetrics(getLoadsByPhaseName(phases, 'slow tools'))).filter(
    (name) => mergeToolLatency(getLoadsByPhaseName(phases, 'ramp'), name).count === 0,
  );
  const ramp = getLoadsByPhaseName(phases, 'ramp').filter((load) => !isSheddingLoad(load));
  const light = [
    ...getLoadsByPhaseName(phases, 'alone', 'slow tools'),
    ...ramp.filter(({ concurrency }) => concurrency === 1),
    ...selectLightLoadTrials(phases),
  ];
  const serviceTimeLoads = getLoadsByPhaseName(phases, 'own times');

  const queuedTools = findQueuedTools(names, slow, [...light, ...serviceTimeLoads], saturated);
  const fast = queuedTools.filter((name) => !slow.includes(name));
  const unqueued = [
    ...selectUnqueuedLoads(phases, (loads) => computeBusySlots(fast, loads, slow.length > 0 ? ramp.slice(-1) : saturated), replicas),
    ...selectLightLoadTrials(phases),
  ];
  const pooled = fast.length === 0 ? queuedTools : [...fast, ...(hasSlowToolsInPool(fast, slow, unqueued, ramp, saturated) ? slow : [])];

  const trials = getLoadsByPhaseName(phases, 'trial');
  const allLoads = [...saturated, ...trials];
  const mayQueueElsewhere = (name: string): boolean =>
    !slow.includes(name) &&
    mergeToolLatency(allLoads, name).getMeanMs() > MAX_UNQUEUED_SLOWDOWN * mergeToolLatency(unqueued, name).getMeanMs();
  const tools = names.flatMap((name): ToolModel[] => {
    const usesSlot = pooled.includes(name);
    const calls: ToolMetrics | undefined =
      getOwnValue(mergeToolMetrics(usesSlot || mayQueueElsewhere(name) ? unqueued : [...unqueued, ...allLoads]), name) ??
      getOwnValue(mergeToolMetrics(allLoads), name);
    const tool = calls && { name, share: shares[name] as number, usesSlot, ...calls };
    return tool ? [pause ? removePausedCalls(tool, pause) : tool] : [];
  });
  const inPool = tools.filter(({ usesSlot, latency }) => usesSlot && latency.buckets.length > 0);
  const pooledCalls = sumValues(inPool.map(({ name }) => mergeToolLatency(saturated, name).count + countToolFailures(saturated, name)));
  const maxPerSec =
    (1000 * pooledCalls) /
    sumValues(inPool.map(({ share }) => share)) /
    sumValues(saturated.map((load) => getElapsedMs(load))) /
    replicas /
    (1 - getPausedShare({ pause }));
  if (!(maxPerSec > 0)) return undefined;
  const busySlotCount = (maxPerSec * sumValues(inPool.map(({ share, latency }) => share * Histogram.merge([latency]).getMeanMs()))) / 1000;
  // A few long calls can inflate the slot estimate. The concurrency of any service time phase that queued is an upper bound on it.
  const queuedConcurrencies = serviceTimeLoads
    .filter((load) => !unqueued.includes(load) && !isSheddingLoad(load))
    .map(({ concurrency = 0 }) => concurrency);
  const slots = Math.min(busySlotCount, ...queuedConcurrencies.map((clientCount) => clientCount / UNQUEUED_SHARE));
  const admits = phases.findLast(({ values }) => values.admits)?.values.admits;
  return {
    tools,
    slots,
    maxPerSec,
    maxPerSecError: estimateRateError(inPool, saturated),
    admits: admits && admits / replicas,
    pause,
    waitLog: WAIT_RATIO_PRIOR,
  };
}

/** The time that queues and connections take to reach their steady state. The slowest tool that holds a slot sets it. */
export function getWarmupMs(loads: LoadResult[], model: ReplicaModel | undefined): number {
  const medianMs = mergeHistograms(loads).getQuantileMs(0.5) || 0;
  const holdTimesMs =
    model?.tools.flatMap(({ usesSlot, latency }) => (usesSlot ? Histogram.merge([latency]).getQuantileMs(0.5) || 0 : [])) ?? [];
  return Math.round(Math.max(200, 3 * medianMs, ...holdTimesMs));
}
