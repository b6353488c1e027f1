// Servers on a simulated clock, which share no code with the planner's own simulation.
import { createRange, sumValues } from '../core/lists.ts';
import { createSeededRandom } from '../core/random.ts';
import { buildLoadResult } from '../generator/merge.ts';
import { MetricsRecorder } from '../generator/recorder.ts';
import { createSchedule } from '../generator/schedule.ts';
import { getSliceMs } from '../generator/spec.ts';

const sampleNormal = (random) => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
export const createConstantSampler = (ms) => () => ms;
export const createLogNormalSampler = (medianMs, sigma) => (random) => medianMs * Math.exp(sigma * sampleNormal(random));
export const createUniformSampler = (fromMs, toMs) => (random) => fromMs + random() * (toMs - fromMs);
export const createLongTailSampler = (ms, share, factor) => (random) => (random() < share ? ms * factor : ms);

const LIST_REQUEST = { freeMs: () => 0.3 };
const RESTART_MS = 1000;

/**
 * One replica. A call of a tool blocks the event loop for `loopMs`, holds a slot of its `pool` for `slotMs`, and needs nothing for `freeMs`.
 * `call` must be called in order of time. It returns the latency, or the status of a rejection.
 */
function createSimulatedReplica(
  { slots, pools = [slots], admits = Number.POSITIVE_INFINITY, allowsPerSec, pause, failsAfterCalls },
  random,
) {
  const poolsFreeAtMs = pools.map((slotCount = 1) => new Array(slotCount).fill(Number.NEGATIVE_INFINITY));
  let endsMs = [];
  let [tokens, filledAtMs, loopFreeAtMs, servedCount] = [allowsPerSec, 0, 0, 0];
  // Pauses start at irregular times: one in each period, at an offset that a hash of the period's number gives.
  function skipPause(timeMs) {
    if (!pause) return timeMs;
    const period = Math.floor(timeMs / pause.everyMs);
    const fromMs = period * pause.everyMs + (((period * 7919) % 1009) / 1009) * (pause.everyMs - pause.forMs);
    return timeMs >= fromMs ? Math.max(timeMs, fromMs + pause.forMs) : timeMs;
  }
  function countInFlight(nowMs) {
    endsMs = endsMs.filter((endMs) => endMs > nowMs);
    return endsMs.length;
  }
  function call(tool, nowMs, tracksCalls = Number.isFinite(admits)) {
    if (servedCount >= failsAfterCalls || (tracksCalls && countInFlight(nowMs) >= admits)) return { status: 503 };
    if (allowsPerSec) {
      [tokens, filledAtMs] = [Math.min(allowsPerSec / 5, tokens + ((nowMs - filledAtMs) * allowsPerSec) / 1000), nowMs];
      if (tokens < 1) return { status: 429 };
      tokens--;
    }
    servedCount++;
    let endMs = skipPause(Math.max(nowMs, loopFreeAtMs));
    if (tool.loopMs) endMs = loopFreeAtMs = skipPause(endMs + tool.loopMs(random));
    if (tool.slotMs) {
      const freeAtMs = poolsFreeAtMs[tool.pool ?? 0];
      let slot = 0;
      for (let other = 1; other < freeAtMs.length; other++) if (freeAtMs[other] < freeAtMs[slot]) slot = other;
      endMs = freeAtMs[slot] = skipPause(Math.max(endMs, freeAtMs[slot]) + tool.slotMs(random, servedCount));
    }
    endMs = skipPause(endMs + (tool.freeMs?.(random) ?? 0));
    if (tracksCalls) endsMs.push(endMs);
    return { latencyMs: endMs - nowMs };
  }
  return { call, countInFlight };
}

function pickWeighted(entries, sample) {
  let remainingWeight = sample * sumValues(entries.map(({ weight = 1 }) => weight));
  for (const entry of entries) {
    remainingWeight -= entry.weight ?? 1;
    if (remainingWeight < 0) return entry;
  }
  return entries.at(-1);
}

export const createSimulatedWorkload = ({ tools }) => ({ mix: tools.map(({ name, weight }) => ({ weight, steps: [{ tool: name }] })) });

/** A driver for the search, with its phases and the calls of each second. In `busyIntervalsMs`, other programs add 300 ms to each call. */
export function createSimulatedDriver(server, seed, { isLive = true, busyIntervalsMs = [] } = {}) {
  const random = createSeededRandom(seed);
  let replica = createSimulatedReplica(server, random);
  const phases = [];
  const callsBySecond = [];
  let clockMs = 0;
  const isHostBusy = (atMs = clockMs) => busyIntervalsMs.some(([fromMs, toMs]) => atMs >= fromMs && atMs < toMs);

  async function measure(name, load, values = {}) {
    const {
      workload,
      durationMs,
      warmupMs = 0,
      concurrency,
      maxArrivals = Number.POSITIVE_INFINITY,
      maxPerSec = Number.POSITIVE_INFINITY,
    } = load;
    const originMs = clockMs + 20 + warmupMs;
    const recorder = Object.assign(new MetricsRecorder(durationMs, getSliceMs(load)), { originMs, recordsSilence: true });
    const successes = [];
    let [arrivalCount, lastDueMs] = [0, originMs];
    const isStopped = () => arrivalCount >= maxArrivals || recorder.failed >= load.stopAfterFailures;
    function sendCall(dueMs, mixSample) {
      const { tool, name: stepName = tool } = pickWeighted(workload.mix, mixSample).steps[0];
      const { latencyMs = 0.3, status } = replica.call(server.tools.find((candidate) => candidate.name === tool) ?? LIST_REQUEST, dueMs);
      const endMs = dueMs + latencyMs + (isHostBusy(dueMs) ? 300 : 0);
      const weight = Number(dueMs >= originMs);
      recorder.recordScheduled(dueMs, weight);
      if (!status) successes.push([dueMs, endMs, undefined, stepName, weight]);
      else if (weight) recorder.recordFailure(dueMs, { kind: 'http-error', detail: `HTTP ${status}`, status }, stepName);
      [arrivalCount, lastDueMs, clockMs] = [arrivalCount + weight, dueMs, Math.max(clockMs, endMs)];
      callsBySecond[Math.floor(dueMs / 1000)] = (callsBySecond[Math.floor(dueMs / 1000)] ?? 0) + 1;
      return endMs;
    }
    if (concurrency) {
      const readyAtMs = createRange(concurrency).map(() => originMs - warmupMs);
      for (let nextMs = 0; !isStopped();) {
        const clientIndex = readyAtMs.indexOf(Math.min(...readyAtMs));
        const dueMs = Math.max(nextMs, readyAtMs[clientIndex]);
        if (dueMs >= originMs + durationMs) break;
        nextMs = dueMs + 1000 / maxPerSec;
        readyAtMs[clientIndex] = sendCall(dueMs, random()) + 0.05;
      }
    } else
      for (const { dueMs, mixSample } of createSchedule({ ...load, seed: seed * 1000 + phases.length }))
        if (!isStopped()) sendCall(originMs + dueMs, mixSample);
    for (const success of successes.sort(([, a], [, b]) => a - b)) recorder.recordSuccess(...success);
    const endMs = isStopped() ? Math.max(lastDueMs + 1, concurrency ? clockMs : 0) : originMs + durationMs;
    clockMs = Math.max(clockMs, endMs);
    const start = {
      protocolVersion: '',
      concurrency,
      ratePerSec: load.ratePerSec,
      clients: 1,
      durationMs,
      sliceMs: getSliceMs(load),
      originEpochMs: 0,
    };
    const busyValues = busyIntervalsMs.flatMap(([fromMs, toMs]) =>
      toMs > originMs && fromMs < clockMs ? [[`busy:${Math.round(fromMs - originMs)}`, Math.min(toMs, clockMs) - originMs]] : [],
    );
    const result = buildLoadResult(start, [recorder.flushBatch(endMs)]);
    phases.push({
      name,
      load: result,
      faults: [],
      usage: {},
      hostBusyShare: 0,
      values: { ...values, ...Object.fromEntries(busyValues) },
      problems: [],
    });
    return phases.at(-1);
  }

  const trialCallsMs = server.tools.map((tool) => {
    const { latencyMs } = replica.call(tool, clockMs);
    clockMs += latencyMs;
    return latencyMs;
  });
  async function sleep(durationMs) {
    clockMs += durationMs;
  }
  function restart() {
    replica = createSimulatedReplica(server, random);
    return sleep(RESTART_MS);
  }
  return { driver: { measure, sleep, isHostBusy, nowMs: () => clockMs, ...(!isLive && { restart }) }, phases, trialCallsMs, callsBySecond };
}

/** Whether a whole fleet meets the objectives over `callCount` calls. */
export function doesFleetMeetObjectives(server, objectives, { routing, replicas }, ratePerSec, callCount) {
  const random = createSeededRandom(99);
  const fleet = createRange(replicas).map(() => createSimulatedReplica(server, random));
  const tallies = objectives.map((objective) => ({ ...objective, calls: 0, misses: 0 }));
  for (let call = 0, nowMs = 0; call < callCount; call++) {
    nowMs -= (1000 * Math.log(1 - random())) / ratePerSec;
    let chosen = call % replicas;
    if (routing === 'least-conn')
      for (const step of createRange(replicas))
        if (fleet[(call + step) % replicas].countInFlight(nowMs) < fleet[chosen].countInFlight(nowMs)) chosen = (call + step) % replicas;
    const tool = pickWeighted(server.tools, random());
    const { latencyMs = Number.POSITIVE_INFINITY } = fleet[chosen].call(tool, nowMs, routing === 'least-conn' || undefined);
    for (const tally of tallies) {
      if (tally.tool !== undefined && tally.tool !== tool.name) continue;
      tally.calls++;
      if (latencyMs > (tally.limitMs ?? Number.MAX_VALUE)) tally.misses++;
    }
  }
  return tallies.every(({ misses, calls, allowedShare }) => misses <= allowedShare * calls);
}

export function computeTrueCapacity(server, objectives, fleet, maxPerSec, callCount = 1_000_000) {
  let [low, high] = [0, maxPerSec];
  while (high - low > maxPerSec / 500) {
    if (doesFleetMeetObjectives(server, objectives, fleet, (low + high) / 2, callCount)) low = (low + high) / 2;
    else high = (low + high) / 2;
  }
  return (low + high) / 2;
}
