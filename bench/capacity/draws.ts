// Random samples for the simulation. Every rate and objective reuses them (common random numbers), so results are monotonic.
import { Histogram } from '../core/histogram.ts';
import { getOwnValue, sumValues } from '../core/lists.ts';
import { createSeededRandom } from '../core/random.ts';
import type { Pause } from './model.ts';
import { BOUND_SIGNS, type ConfidenceBound, getPausedShare, type ReplicaModel, type ToolModel } from './model.ts';

export const SIMULATED_CALL_COUNT = 120_000;
/** For the decisions that a search takes between phases, whose time counts against its budget. */
export const COARSE_CALL_COUNT = 30_000;
const MIN_HOLD_MS = 1e-3;
/** Relative standard errors of a secondary resource's throughput and of the frequency of pauses. */
const SECONDARY_ERRORS = { rate: 0.04, pause: 0.08 };
/** Shift of each error source, in standard errors. All are shifted together, so each z-score is lower than it would be alone. */
const Z_SCORES = { times: 0.9, rate: 1.1, waits: 0.9 };

/** One FIFO queue. */
export interface SimulatedQueue {
  slots: number;
  /** Time for which each call holds a slot, or zero if it uses none. */
  holdMs: Float32Array;
}

export interface SimulationSamples {
  /** Each call's index in `model.tools`. */
  tool: Uint16Array;
  /** Service time, or Infinity for a call that fails at any load. */
  serviceMs: Float32Array;
  /** In the order in which a call passes through them. */
  queues: SimulatedQueue[];
  pause?: Pause;
  admits: number;
  maxPerSec: number;
  /** Ratio of measured to simulated queueing delay, for a replica that receives every `stride`-th arrival. */
  waitFactor(stride: number): number;
}

const shuffledIndicesByCount = new Map<number, Uint32Array>();

function createShuffledIndices(callCount: number): Uint32Array {
  const random = createSeededRandom(1);
  const indices = Uint32Array.from({ length: callCount }, (_, position) => position);
  for (let position = callCount - 1; position > 0; position--) {
    const other = Math.floor(random() * (position + 1));
    [indices[position], indices[other]] = [indices[other] as number, indices[position] as number];
  }
  return indices;
}

/** Returns `count` evenly spaced quantiles of a tool's service times, each shifted by `z` standard errors of its rank. */
function sampleServiceTimes({ latency, failed }: ToolModel, count: number, z: number): Float32Array {
  const histogram = Histogram.merge([latency]);
  const buckets = histogram.buckets();
  const samples = histogram.count + failed;
  const timesMs = new Float32Array(count);
  let [bucket, cumulativeCount] = [0, buckets[0]?.count ?? 0];
  for (let position = 0; position < count; position++) {
    const share = (position + 0.5) / count;
    // The failure share stays as measured. Only the latencies of successful calls are shifted.
    const shiftedRank = Math.min(histogram.count, samples * (share + z * Math.sqrt((share * (1 - share)) / samples)));
    while (cumulativeCount < shiftedRank && bucket < buckets.length - 1) cumulativeCount += buckets[++bucket]?.count ?? 0;
    timesMs[position] = share * samples > histogram.count ? Number.POSITIVE_INFINITY : (buckets[bucket]?.ms ?? 0);
  }
  return timesMs;
}

/**
 * By Kingman's formula, queueing delay is proportional to the squared coefficient of variation of interarrival times (1 / stride) plus
 * that of slot hold times. A `factor` above 1 may mean more variable hold times, which matters more when arrivals are regular, or fewer
 * slots, which does not. Single-replica data cannot distinguish the two, so this returns their geometric mean.
 */
function computeEvenArrivalsFactor(factor: number, holdVariation: number, stride: number): number {
  if (factor <= 1) return 1;
  const realVariation = factor * (1 + holdVariation) - 1;
  return Math.sqrt((1 / stride + realVariation) / (1 / stride + holdVariation) / factor);
}

/** Uses stratified sampling, so each quantile occurs at its exact frequency and the simulation adds little sampling error. */
export function drawSimulationSamples(
  model: ReplicaModel,
  confidenceBound: ConfidenceBound,
  callCount = SIMULATED_CALL_COUNT,
): SimulationSamples {
  const shuffledIndices = shuffledIndicesByCount.get(callCount) ?? createShuffledIndices(callCount);
  shuffledIndicesByCount.set(callCount, shuffledIndices);
  const [tool, serviceMs, holdMs] = [new Uint16Array(callCount), new Float32Array(callCount), new Float32Array(callCount)];
  const totalShare = sumValues(model.tools.map(({ share }) => share));
  let [filled, cumulativeShare, heldCalls, heldMs, heldSquaresMs2] = [0, 0, 0, 0, 0];
  for (const [index, toolModel] of model.tools.entries()) {
    cumulativeShare += toolModel.share;
    const timesMs = sampleServiceTimes(
      toolModel,
      Math.round((callCount * cumulativeShare) / totalShare) - filled,
      -BOUND_SIGNS[confidenceBound] * Z_SCORES.times,
    );
    for (let position = 0; position < timesMs.length; position++) {
      const callIndex = shuffledIndices[filled++] as number;
      tool[callIndex] = index;
      serviceMs[callIndex] = timesMs[position] as number;
      if (!toolModel.usesSlot || timesMs[position] === Number.POSITIVE_INFINITY) continue;
      const ms = Math.max((toolModel.holdShare ?? 1) * (timesMs[position] as number), MIN_HOLD_MS);
      holdMs[callIndex] = ms;
      heldCalls++;
      heldMs += ms;
      heldSquaresMs2 += ms * ms;
    }
  }
  // Hold time is proportional to service time, scaled so that the slots yield the measured saturation throughput.
  const slots = Math.max(1, Math.min(model.admits ?? Number.POSITIVE_INFINITY, Math.round(model.slots)));
  const maxPerSec = model.maxPerSec * Math.exp(BOUND_SIGNS[confidenceBound] * Z_SCORES.rate * model.maxPerSecError);
  const scale = (slots * 1000 * callCount) / maxPerSec / heldMs;
  for (let call = 0; call < callCount; call++) (holdMs[call] as number) *= scale;
  const measuredFactor = Math.exp(model.waitLog.value - BOUND_SIGNS[confidenceBound] * Z_SCORES.waits * model.waitLog.error);
  const holdVariation = (heldSquaresMs2 * heldCalls) / heldMs ** 2 - 1;
  const otherQueues = (model.otherResources ?? []).map((resource) => {
    const wholeSlots = Math.max(1, Math.round(resource.slots));
    const holdScale = (wholeSlots / resource.slots) * Math.exp(-BOUND_SIGNS[confidenceBound] * SECONDARY_ERRORS.rate);
    const holdShares = model.tools.map(({ name }) => getOwnValue(resource.holdShares, name) ?? 0);
    const getHoldMs = (ms: number, call: number): number =>
      Number.isFinite(ms) ? holdScale * (holdShares[tool[call] as number] as number) * ms : 0;
    return { isShared: resource.isShared, slots: wholeSlots, holdMs: serviceMs.map(getHoldMs) };
  });
  const queues = [{ isShared: model.isShared, slots, holdMs }, ...otherQueues].sort((a, b) => Number(!a.isShared) - Number(!b.isShared));
  const pause = model.pause && {
    ...model.pause,
    everyMs: model.pause.everyMs * Math.exp(BOUND_SIGNS[confidenceBound] * SECONDARY_ERRORS.pause),
  };
  return {
    waitFactor: (stride) => measuredFactor * computeEvenArrivalsFactor(Math.exp(model.waitLog.value), holdVariation, stride),
    tool,
    serviceMs,
    queues,
    pause,
    admits: model.admits ?? Number.POSITIVE_INFINITY,
    maxPerSec: maxPerSec * (1 - getPausedShare(model)),
  };
}

/** The samples of `calls`, in that order. */
export function selectSamples(samples: SimulationSamples, calls: Uint32Array): SimulationSamples {
  function select<Values extends Float32Array | Uint16Array>(values: Values, selected: Values): Values {
    for (let index = 0; index < calls.length; index++) selected[index] = values[calls[index] as number] as number;
    return selected;
  }
  return {
    ...samples,
    tool: select(samples.tool, new Uint16Array(calls.length)),
    serviceMs: select(samples.serviceMs, new Float32Array(calls.length)),
    queues: samples.queues.map(({ slots, holdMs }) => ({ slots, holdMs: select(holdMs, new Float32Array(calls.length)) })),
  };
}

const gapsByStride = new Map<number, Float32Array>();

/** Interarrival times of every `stride`-th Poisson arrival, as one replica sees under round-robin, normalized to a mean of 1. */
export function getInterarrivalGaps(stride: number): Float32Array {
  let gaps = gapsByStride.get(stride);
  if (!gaps) {
    const random = createSeededRandom(2);
    const raw = new Float32Array(SIMULATED_CALL_COUNT);
    let total = 0;
    for (let position = 0; position < SIMULATED_CALL_COUNT; position++) {
      let product = 1;
      for (let arrival = 0; arrival < stride; arrival++) product *= 1 - random();
      raw[position] = -Math.log(product);
      total += raw[position] as number;
    }
    gaps = raw.map((gap) => (gap * SIMULATED_CALL_COUNT) / total);
    gapsByStride.set(stride, gaps);
  }
  return gaps;
}
