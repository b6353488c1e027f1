// Discrete-event simulation of a fleet. Each replica has FIFO queues, each with a fixed number of slots.
import { createSeededRandom, type Random } from '../core/random.ts';
import { getInterarrivalGaps, type SimulationSamples } from './draws.ts';
import type { Pause, Routing } from './model.ts';

/** Above this fleet size, the arrival variance per replica no longer decreases appreciably. */
export const MAX_SIMULATED_REPLICAS: Record<Routing, number> = { 'round-robin': 32, 'least-conn': 16, 'two-choices': 16, sticky: 1 };

/** Replaces the minimum of the binary min-heap in `heap[from, from + size)` with `timeMs`. */
function replaceEarliest(heap: Float64Array, from: number, size: number, timeMs: number): void {
  let index = 0;
  for (let child = 1; child < size; child = 2 * index + 1) {
    if (child + 1 < size && (heap[from + child + 1] as number) < (heap[from + child] as number)) child++;
    if ((heap[from + child] as number) >= timeMs) break;
    heap[from + index] = heap[from + child] as number;
    index = child;
  }
  heap[from + index] = timeMs;
}

/** Tracks each replica's in-flight calls as a min-heap of completion times. */
class InFlightTracker {
  readonly counts: Int32Array;
  readonly #endsMs: Float64Array[];
  readonly #earliestMs: Float64Array;

  constructor(replicas: number) {
    this.counts = new Int32Array(replicas);
    this.#endsMs = Array.from({ length: replicas }, () => new Float64Array(64));
    this.#earliestMs = new Float64Array(replicas).fill(Number.POSITIVE_INFINITY);
  }

  add(replica: number, endMs: number): void {
    let heap = this.#endsMs[replica] as Float64Array;
    let index = (this.counts[replica] as number)++;
    if (index === heap.length) {
      const grown = new Float64Array(2 * index);
      grown.set(heap);
      heap = this.#endsMs[replica] = grown;
    }
    for (; index > 0 && (heap[(index - 1) >> 1] as number) > endMs; index = (index - 1) >> 1)
      heap[index] = heap[(index - 1) >> 1] as number;
    heap[index] = endMs;
    this.#earliestMs[replica] = heap[0] as number;
  }

  /** Returns the replica with the fewest in-flight calls at `nowMs`. Ties are broken round-robin from `start`, as in real balancers. */
  pickLeastBusy(nowMs: number, start: number): number {
    const { counts } = this;
    let best = start;
    for (let step = 0, replica = start; step < counts.length; step++, replica = replica + 1 === counts.length ? 0 : replica + 1) {
      while ((this.#earliestMs[replica] as number) <= nowMs) this.#completeEarliestCall(replica);
      if ((counts[replica] as number) < (counts[best] as number)) best = replica;
    }
    return best;
  }

  pickBestOfTwo(nowMs: number, random: Random): number {
    const { counts } = this;
    const first = Math.floor(random() * counts.length);
    const second = (first + 1 + Math.floor(random() * (counts.length - 1))) % counts.length;
    for (const replica of [first, second]) while ((this.#earliestMs[replica] as number) <= nowMs) this.#completeEarliestCall(replica);
    return (counts[second] as number) < (counts[first] as number) ? second : first;
  }

  #completeEarliestCall(replica: number): void {
    const heap = this.#endsMs[replica] as Float64Array;
    const remainingCount = --(this.counts[replica] as number);
    replaceEarliest(heap, 0, remainingCount, heap[remainingCount] as number);
    this.#earliestMs[replica] = remainingCount > 0 ? (heap[0] as number) : Number.POSITIVE_INFINITY;
  }
}

/** Work that would start or end during a pause does so at its end. `offsetShare` shifts one replica's pauses against the others'. */
function deferPastPause(timeMs: number, pause: Pause | undefined, offsetShare: number): number {
  if (!pause) return timeMs;
  const periods = timeMs / pause.everyMs + offsetShare;
  const sincePauseMs = (periods - Math.floor(periods)) * pause.everyMs;
  return sincePauseMs < pause.durationMs ? timeMs + pause.durationMs - sincePauseMs : timeMs;
}

export interface SimulatedFleet {
  routing: Routing;
  replicas: number;
}

export const isLoadAwareRouting = ({ routing }: SimulatedFleet): boolean => routing === 'least-conn' || routing === 'two-choices';

/**
 * Returns the latencies of the calls in [`from`, `to`), starting with empty queues. A failed call has Infinity. Under round-robin
 * and sticky routing the replicas are independent, so only one is simulated.
 */
export function simulateLatencies(
  draws: SimulationSamples,
  fleet: SimulatedFleet,
  perReplicaPerSec: number,
  from = 0,
  to = draws.tool.length,
  replayedGaps?: Float32Array,
): Float32Array {
  const { serviceMs, admits, pause } = draws;
  const size = Math.min(fleet.replicas, MAX_SIMULATED_REPLICAS[fleet.routing]);
  const replicas = isLoadAwareRouting(fleet) ? size : 1;
  const random = fleet.routing === 'two-choices' && replicas > 2 ? createSeededRandom(3) : undefined;
  const stride = fleet.routing === 'round-robin' ? size : 1;
  const [gaps, waitFactor] = [replayedGaps ?? getInterarrivalGaps(stride), draws.waitFactor(stride)];
  const meanGapMs = 1000 / perReplicaPerSec / replicas;
  const queues = draws.queues.map(({ slots, holdMs }) => ({ slots, holdMs, freeAtMs: new Float64Array(replicas * slots) }));
  const inFlight = replicas > 1 || Number.isFinite(admits) ? new InFlightTracker(replicas) : undefined;
  const latenciesMs = new Float32Array(to - from);
  let nowMs = 0;
  for (let call = from; call < to; call++) {
    nowMs += (gaps[call] as number) * meanGapMs;
    const replica = (random ? inFlight?.pickBestOfTwo(nowMs, random) : inFlight?.pickLeastBusy(nowMs, call % replicas)) ?? 0;
    const isRejected = inFlight !== undefined && (inFlight.counts[replica] as number) >= admits;
    const pauseOffset = replica / replicas;
    const resumedMs = deferPastPause(nowMs, pause, pauseOffset);
    let startMs = resumedMs;
    for (let queue = 0; queue < queues.length && !isRejected; queue++) {
      const { slots, holdMs, freeAtMs } = queues[queue] as (typeof queues)[number];
      if (!((holdMs[call] as number) > 0)) continue;
      startMs = Math.max(startMs, freeAtMs[replica * slots] as number);
      replaceEarliest(freeAtMs, replica * slots, slots, deferPastPause(startMs + (holdMs[call] as number), pause, pauseOffset));
    }
    const endMs = resumedMs + waitFactor * (startMs - resumedMs) + (serviceMs[call] as number);
    const latencyMs = isRejected ? Number.POSITIVE_INFINITY : deferPastPause(endMs, pause, pauseOffset) - nowMs;
    if (inFlight && latencyMs !== Number.POSITIVE_INFINITY) inFlight.add(replica, nowMs + latencyMs);
    latenciesMs[call - from] = latencyMs;
  }
  return latenciesMs;
}
