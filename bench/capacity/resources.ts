// Fits a model with several resources, from phases that saturated each tool by itself and then the whole mix.

import { Histogram } from '../core/histogram.ts';
import { getOwnValue, pickByPrefix, sumValues } from '../core/lists.ts';
import type { LoadResult, Phase, ToolMetrics } from '../core/records.ts';
import { mergeToolLatency, mergeToolMetrics } from '../core/tool-metrics.ts';
import { getElapsedMs, goodputPerSec } from '../metrics/calls.ts';
import { computeSlowdown, estimateRateError, fitReplicaModel, getLoadsByPhaseName, getPhaseToolShares, isSheddingLoad } from './fit.ts';
import type { Pause, ReplicaModel, SecondaryResource, ToolModel } from './model.ts';
import { getPausedShare, WAIT_RATIO_PRIOR } from './model.ts';
import { removePausedCalls } from './pauses.ts';

/** The step name of a request that does no work. If load delays it, that load blocks the whole process. */
export const CONTROL_STEP = '(tools/list)';
/** The control request must be delayed by this share of the saturated tool's own queueing delay. */
const MIN_CONTROL_DELAY_SHARE = 0.15;
/** Tools cannot share a pool if their separate utilizations add up to more than this. */
const MAX_SHARED_UTILIZATION = 1.3;
/** Concurrency limits within this factor of each other are taken as equal. */
const SAME_LIMIT_FACTOR = 1.5;
/** Slow tools use the pool if the fast tools occupy less than this share of it in the mix. */
const MAX_FAST_OCCUPANCY = 0.85;
/** Tools in one queue have the same mean queueing delay, within this factor. */
const SAME_WAIT_FACTOR = 3;
const RIVAL_LIMIT_FACTOR = 1.6;

interface ToolLimit {
  tool: ToolModel;
  serviceMs: number;
  /** The share of a resource that one call uses per second of its service time is `1 / slots`. Undefined if no limit was found. */
  slots?: number;
  error: number;
  admits?: number;
  /** Whether its limit also delays the control request. */
  blocksProcess: boolean;
  isSlow: boolean;
  /** The highest throughput that it reached by itself. */
  reachedPerSec: number;
}

export const getIsolatedTool = ({ values }: Phase): string | undefined => Object.keys(pickByPrefix(values, 'isolated:'))[0];

export const selectMixPhases = (phases: Phase[]): Phase[] => phases.filter((phase) => getIsolatedTool(phase) === undefined);

/** The phases of one tool, in the form of a search on a workload of only that tool. */
export function selectToolPhases(phases: Phase[], name: string): Phase[] {
  const serialPhases = phases.filter((phase) => phase.name === 'alone' && getIsolatedTool(phase) === undefined);
  return [
    ...serialPhases.map((phase) => ({ ...phase, values: { [`share:${name}`]: 1 } })),
    ...phases
      .filter((phase) => getIsolatedTool(phase) === name)
      .map((phase) => ({ ...phase, values: { admits: phase.values.admits ?? 0 } })),
  ];
}

export const getControlMs = (phases: Phase[]): number =>
  mergeToolLatency(getLoadsByPhaseName(phases, 'control'), CONTROL_STEP).getQuantileMs(0.25) || 0.1;

export function doesBlockProcess(toolPhases: Phase[], { name, latency }: ToolModel, controlMs: number): boolean {
  const loads = getLoadsByPhaseName(toolPhases, 'interference');
  const waitMs = mergeToolLatency(loads, name).getMeanMs() - Histogram.merge([latency]).getMeanMs();
  // The mean, because an event loop serves many control requests in each gap between two blocking calls.
  const controlDelayMs = mergeToolLatency(loads, CONTROL_STEP).getMeanMs() - controlMs;
  // A call that takes many turns of an event loop waits far longer than the control request, which still waits for one call's work.
  const demandMs = sumValues(loads.map(({ durationMs }) => durationMs)) / mergeToolLatency(loads, name).count;
  return controlDelayMs > Math.max(controlMs / 2, Math.min(MIN_CONTROL_DELAY_SHARE * waitMs, demandMs / 2));
}

/** A slow tool's first calls ran concurrently, and may have queued behind each other. They are left out if later calls were much faster. */
function getSlowToolCalls(mixPhases: Phase[], name: string): ToolMetrics | undefined {
  const [first, ...others] = getLoadsByPhaseName(mixPhases, 'slow tools');
  const later = [...others, ...getLoadsByPhaseName(mixPhases, 'trial', 'confirmation')];
  const initial = first ? [first] : [];
  const didQueue = mergeToolLatency(later, name).getQuantileMs(0.5) < 0.5 * mergeToolLatency(initial, name).getQuantileMs(0.5);
  return getOwnValue(mergeToolMetrics(didQueue ? later : [...initial, ...later]), name);
}

function fitToolLimit(phases: Phase[], name: string, share: number, controlMs: number, pause: Pause | undefined): ToolLimit | undefined {
  const toolPhases = selectToolPhases(phases, name);
  const isolated = fitReplicaModel(toolPhases, 1, pause);
  const steps = getLoadsByPhaseName(toolPhases, 'ramp');
  const serialLoads = [...getLoadsByPhaseName(toolPhases, 'alone'), ...steps.filter(({ concurrency }) => concurrency === 1)];
  const serialMs = mergeToolLatency(serialLoads, name).getMeanMs();
  const unqueued = [
    ...serialLoads,
    ...steps.filter((load) => load.concurrency !== 1 && mergeToolLatency([load], name).getMeanMs() < 1.15 * serialMs),
  ];
  const isSlow = Number.isNaN(serialMs);
  const calls =
    isolated?.tools[0] ?? (isSlow ? getSlowToolCalls(selectMixPhases(phases), name) : getOwnValue(mergeToolMetrics(unqueued), name));
  if (!calls || calls.latency.buckets.length === 0) return undefined;
  const measured = { name, share, usesSlot: false, latency: calls.latency, failed: calls.failed };
  const tool = pause ? removePausedCalls(measured, pause) : measured;
  return {
    tool,
    serviceMs: Histogram.merge([tool.latency]).getMeanMs(),
    slots: isolated?.slots,
    error: isolated?.maxPerSecError ?? 0,
    admits: isolated?.admits,
    blocksProcess: isolated !== undefined && doesBlockProcess(toolPhases, tool, controlMs),
    isSlow,
    reachedPerSec: Math.max(0, ...steps.map(goodputPerSec)),
  };
}

interface Resource extends SecondaryResource {
  limits: ToolLimit[];
}

const getHoldMs = ({ holdShares }: Resource, { tool, serviceMs }: ToolLimit): number =>
  (getOwnValue(holdShares, tool.name) ?? 0) * serviceMs;

const getMixHoldMs = (resource: Resource): number =>
  sumValues(resource.limits.map((limit) => limit.tool.share * getHoldMs(resource, limit)));

const getMaxPerSec = (resource: Resource): number => (1000 * resource.slots) / getMixHoldMs(resource);

/** Little's law: the mean number of slots that `limits` occupy at their throughput in `loads`. */
const countBusySlots = (resource: Resource, limits: ToolLimit[], loads: LoadResult[]): number =>
  sumValues(limits.map((limit) => mergeToolLatency(loads, limit.tool.name).count * getHoldMs(resource, limit))) /
  sumValues(loads.map((load) => getElapsedMs(load)));

/** A tool with a higher limit than the others holds a slot for only a part of its service time. */
function createPool(limits: ToolLimit[]): Resource {
  const lowest = Math.min(...limits.flatMap(({ slots }) => slots ?? []));
  const similar = limits.filter(({ slots = Number.POSITIVE_INFINITY }) => slots < SAME_LIMIT_FACTOR * lowest);
  const weights = similar.map(({ error }) => 1 / error ** 2);
  const slots = sumValues(similar.map((limit, index) => (limit.slots as number) * (weights[index] as number))) / sumValues(weights);
  const getHoldShare = (limit: ToolLimit): number => (similar.includes(limit) ? 1 : slots / (limit.slots ?? slots));
  return { slots, limits, isShared: false, holdShares: Object.fromEntries(limits.map((limit) => [limit.tool.name, getHoldShare(limit)])) };
}

/** Every call passes through the event loop or the worker threads. One whose limit is elsewhere costs about as much as the control request. */
function createSharedResource(limits: ToolLimit[], controlMs: number): Resource {
  const slots = Math.min(...limits.flatMap((limit) => (limit.blocksProcess ? (limit.slots as number) : [])));
  const getHoldShare = ({ blocksProcess, slots: toolSlots = slots, serviceMs, reachedPerSec }: ToolLimit): number =>
    blocksProcess ? slots / toolSlots : Math.min(serviceMs, controlMs, (0.5 * 1000 * slots) / reachedPerSec) / serviceMs;
  return { slots, limits, isShared: true, holdShares: Object.fromEntries(limits.map((limit) => [limit.tool.name, getHoldShare(limit)])) };
}

/** Groups the tools that queue at saturation into one pool, unless their throughput shows that they have several. */
function createPools(limits: ToolLimit[], saturated: LoadResult[]): Resource[] {
  const getWaitMs = ({ tool, serviceMs }: ToolLimit): number => mergeToolLatency(saturated, tool.name).getMeanMs() - serviceMs;
  const isQueued = (limit: ToolLimit): boolean => {
    const { byMs, noiseMs } = computeSlowdown(Histogram.merge([limit.tool.latency]), mergeToolLatency(saturated, limit.tool.name));
    return !limit.isSlow && !limit.blocksProcess && (byMs > noiseMs || getWaitMs(limit) > limit.serviceMs);
  };
  const pooled = limits.filter(({ slots, blocksProcess }) => slots !== undefined && !blocksProcess);
  const getUtilization = ({ tool, serviceMs, slots = 1 }: ToolLimit): number => (tool.share * serviceMs) / slots;
  const [busiest] = pooled.toSorted((a, b) => getUtilization(b) - getUtilization(a));
  if (!busiest) return [];
  const hasSimilarWait = (limit: ToolLimit): boolean =>
    Math.abs(Math.log(getWaitMs(limit) / getWaitMs(busiest))) < Math.log(SAME_WAIT_FACTOR);
  const queued = limits.filter((limit) => limit !== busiest && isQueued(limit) && hasSimilarWait(limit));
  const candidate = createPool([busiest, ...queued]);
  const utilization = countBusySlots(candidate, candidate.limits, saturated) / candidate.slots;
  const members = utilization > MAX_SHARED_UTILIZATION ? [busiest] : candidate.limits;
  return [createPool(members), ...pooled.filter((limit) => !members.includes(limit)).map((limit) => createPool([limit]))];
}

/** Queueing delay is undetectable in a slow tool's latency, so it is inferred to use `resource` if it displaces the fast tools. */
function addSlowTools(resource: Resource, slowLimits: ToolLimit[], saturated: LoadResult[]): Resource {
  const fastLimits = resource.limits.filter(({ isSlow }) => !isSlow);
  const holdShares = { ...resource.holdShares, ...Object.fromEntries(slowLimits.map(({ tool }) => [tool.name, 1])) };
  const extended = { ...resource, holdShares, limits: [...fastLimits, ...slowLimits] };
  const freeSlots = resource.slots - countBusySlots(resource, fastLimits, saturated);
  const isDisplaced = freeSlots > Math.max((1 - MAX_FAST_OCCUPANCY) * resource.slots, countBusySlots(extended, slowLimits, saturated) / 2);
  return slowLimits.length > 0 && isDisplaced ? extended : resource;
}

/** Relative standard error of the mean time for which the mix holds `resource`, from the sample sizes of its tools. */
function estimateHoldError(resource: Resource, limits: ToolLimit[]): number {
  const variances = limits.map((limit) => {
    const times = Histogram.merge([limit.tool.latency]);
    return ((limit.tool.share * getHoldMs(resource, limit)) ** 2 * (times.getMeanMs(2) / limit.serviceMs ** 2 - 1)) / times.count;
  });
  return Math.sqrt(Math.max(0, sumValues(variances))) / getMixHoldMs(resource);
}

/** Returns undefined if no tool reached a limit, or if the mix was not saturated. */
export function fitResourceModel(phases: Phase[], pause: Pause | undefined): ReplicaModel | undefined {
  const mixPhases = selectMixPhases(phases);
  const saturated = getLoadsByPhaseName(mixPhases, 'saturation');
  if (saturated.length === 0 || saturated.some(isSheddingLoad)) return undefined;
  const controlMs = getControlMs(phases);
  const limits = Object.entries(getPhaseToolShares(phases)).flatMap(
    ([name, share]) => fitToolLimit(phases, name, share, controlMs, pause) ?? [],
  );
  const shared = limits.some(({ blocksProcess }) => blocksProcess) ? [createSharedResource(limits, controlMs)] : [];
  const [busiest, ...others] = [...shared, ...createPools(limits, saturated)].sort((a, b) => getMaxPerSec(a) - getMaxPerSec(b));
  if (!busiest) return undefined;
  const bottleneck = addSlowTools(
    busiest,
    limits.filter(({ isSlow }) => isSlow),
    saturated,
  );

  // Scaling by the calls that really ran removes the noise of a rare tool's share. Slow calls overlap the ends of a phase too much for it.
  const hasSlowTools = bottleneck !== busiest;

  const busySlots = countBusySlots(bottleneck, bottleneck.limits, saturated) / (1 - getPausedShare({ pause }));
  const isolationError = Math.min(...bottleneck.limits.flatMap(({ slots, error }) => (slots === undefined ? [] : error)));
  const holdError = estimateHoldError(bottleneck, bottleneck.limits);
  const tools = limits.map(({ tool }): ToolModel => {
    const holdShare = getOwnValue(bottleneck.holdShares, tool.name);
    return { ...tool, usesSlot: holdShare !== undefined, holdShare };
  });
  const saturationError = estimateRateError(
    tools.filter(({ usesSlot }) => usesSlot),
    saturated,
    true,
  );
  // Where the two measurements agree, they are pooled. Otherwise the mix has a cost that no tool has by itself.
  const isConsistent = Math.abs(Math.log(busySlots / bottleneck.slots)) < 2 * Math.hypot(isolationError, saturationError);
  // A closed loop cannot keep the bottleneck busy while its clients wait for another resource with a similar limit.
  const hasRival = others.some((resource) => getMaxPerSec(resource) < RIVAL_LIMIT_FACTOR * getMaxPerSec(bottleneck));
  const mixWeight =
    hasSlowTools || (hasRival && busySlots < bottleneck.slots && busySlots > MAX_FAST_OCCUPANCY * bottleneck.slots)
      ? 0
      : isConsistent
        ? isolationError ** 2 / (isolationError ** 2 + saturationError ** 2)
        : 1;
  const slots = mixWeight * busySlots + (1 - mixWeight) * bottleneck.slots;
  return {
    tools,
    slots: bottleneck.slots,
    maxPerSec: getMaxPerSec({ ...bottleneck, slots }),
    maxPerSecError: Math.hypot(mixWeight * saturationError, (1 - mixWeight) * isolationError, hasSlowTools ? holdError : 0),
    admits: bottleneck.limits.find(({ admits }) => admits)?.admits,
    isShared: bottleneck.isShared,
    otherResources: others.map(({ limits: _limits, ...resource }) => resource),
    pause,
    waitLog: WAIT_RATIO_PRIOR,
  };
}
