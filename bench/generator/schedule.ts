import { createSeededRandom } from '../core/random.ts';
import { getClientCount, getExpectedArrivalCount, getStages, type LoadSpec, type OpenLoop, type Stage } from './spec.ts';

export interface Arrival {
  /** Counts up from 0 in the measurement window, and down from -1 in the warm-up. */
  index: number;
  /** Relative to the start of the measurement window. */
  dueMs: number;
  client: number;
  /** In [0, 1): chooses the conversation. */
  mixSample: number;
}

/** Returns the offset in the stage at which the expected number of arrivals reaches `count`. */
function getArrivalTimeMs(count: number, { durationMs, fromPerSec, toPerSec }: Stage): number {
  const slopePerSec2 = (toPerSec - fromPerSec) / (durationMs / 1000);
  // The root of from·t + slope·t²/2 = count, in the form that also holds for a slope of zero.
  return (2000 * count) / (fromPerSec + Math.sqrt(Math.max(0, fromPerSec ** 2 + 2 * slopePerSec2 * count)));
}

/** Sliding-window rate limiter: delays arrivals so that no 1 s window has more than `maxPerSec`. Smaller bursts are unchanged. */
function* limitArrivalRate(arrivals: Iterable<Arrival>, maxPerSec: number, durationMs: number): Generator<Arrival> {
  const recentMs = new Float64Array(Math.max(1, Math.floor(maxPerSec))).fill(Number.NEGATIVE_INFINITY);
  const windowMs = (1000 * recentMs.length) / maxPerSec;
  let oldestIndex = 0;
  for (const arrival of arrivals) {
    const dueMs = Math.max(arrival.dueMs, (recentMs[oldestIndex] as number) + windowMs);
    if (dueMs >= durationMs) return;
    if (arrival.index < 0 && dueMs >= 0) continue;
    recentMs[oldestIndex] = dueMs;
    oldestIndex = (oldestIndex + 1) % recentMs.length;
    yield { ...arrival, dueMs };
  }
}

/** Generates an open loop's arrivals. It reads no clock, so every generator computes the same schedule and takes its shard. */
export const createSchedule = (spec: LoadSpec & OpenLoop): Generator<Arrival> =>
  spec.maxPerSec ? limitArrivalRate(generateArrivals(spec), spec.maxPerSec, spec.durationMs) : generateArrivals(spec);

function* generateArrivals(spec: LoadSpec & OpenLoop): Generator<Arrival> {
  const { warmupMs = 0, heavy } = spec;
  const clients = getClientCount(spec);
  const stages = getStages(spec);
  const firstPerSec = stages[0]?.fromPerSec ?? 0;

  function* generateStageArrivals(stageList: Stage[], beginMs: number, firstIndex: number, step: number, seed: number): Generator<Arrival> {
    const random = createSeededRandom(seed);
    const sampleInterval = (): number => (spec.pacing === 'steady' ? 1 : -Math.log(1 - random()));
    const pickClient = (): number => {
      if (!heavy) return Math.floor(random() * clients);
      return Math.floor(random() < heavy.share ? random() * heavy.clients : heavy.clients + random() * (clients - heavy.clients));
    };
    let index = firstIndex;
    let stageBeginMs = beginMs;
    let count = sampleInterval() - (spec.pacing === 'steady' ? 0.5 : 0);
    for (const stage of stageList) {
      const expected = getExpectedArrivalCount(stage);
      for (; count < expected; count += sampleInterval(), index += step) {
        yield { index, dueMs: stageBeginMs + getArrivalTimeMs(count, stage), client: pickClient(), mixSample: random() };
      }
      count -= expected;
      stageBeginMs += stage.durationMs;
    }
  }

  yield* generateStageArrivals([{ durationMs: warmupMs, fromPerSec: firstPerSec, toPerSec: firstPerSec }], -warmupMs, -1, -1, ~spec.seed);
  yield* generateStageArrivals(stages, 0, 0, 1, spec.seed);
}
