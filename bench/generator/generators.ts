import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { getEpochMs } from '../core/clock.ts';
import { addCounts, sumValues } from '../core/lists.ts';
import type { LoadStart, MetricsBatch, MetricsOutput } from '../core/output.ts';
import type { LoadResult } from '../core/records.ts';
import { buildLoadResult, MAX_UNMERGED_BATCHES, mergeBatches } from './merge.ts';
import type { PreflightRequest, PreflightResult } from './preflight.ts';
import type { RecordedBatch } from './recorder.ts';
import { RemoteGenerator } from './remote.ts';
import type { ArrivalCounts } from './spec.ts';
import { getClientCount, getExpectedArrivalCount, getOfferedPerSec, getSliceMs, getStages, isClosedLoop, type LoadSpec } from './spec.ts';

const CLOCK_SAMPLES = 5;
const MIN_LEAD_MS = 5;

export interface LoadMeasurement extends ArrivalCounts {
  load: LoadResult;
  failedArrivals: number[];
  /** The largest delay of any generator after the common start time. */
  startedLateMs: number;
}

export interface RunHooks {
  signal?: AbortSignal;
  outputs?: MetricsOutput[];
  /** Runs concurrently with the load. `originEpochMs` is the start of the measurement window, and `stop` ends arrivals early. */
  during?(originEpochMs: number, stop: () => unknown): Promise<void>;
  /** Runs when the clients are connected and before the first call. */
  beforeStart?(): Promise<void>;
  /** Runs when the calls have ended and before the clients disconnect. */
  beforeClose?(originEpochMs: number, load: LoadResult): Promise<void>;
}

/** Cristian's method: the sample with the shortest round trip bounds the error best. */
async function measureClockOffset(generator: RemoteGenerator): Promise<{ offsetMs: number; roundTripMs: number }> {
  let best = { offsetMs: 0, roundTripMs: Number.POSITIVE_INFINITY };
  for (let sample = 0; sample < CLOCK_SAMPLES; sample++) {
    const requestEpochMs = getEpochMs();
    const remoteEpochMs = await generator.sendCommand('clock');
    const roundTripMs = getEpochMs() - requestEpochMs;
    if (roundTripMs < best.roundTripMs) best = { offsetMs: remoteEpochMs - requestEpochMs - roundTripMs / 2, roundTripMs };
  }
  return best;
}

function createLoadStart(spec: LoadSpec, protocolVersion: string, originEpochMs: number): LoadStart {
  const { durationMs } = spec;
  const rateOptions = isClosedLoop(spec)
    ? { concurrency: spec.concurrency }
    : { ratePerSec: sumValues(getStages(spec).map(getExpectedArrivalCount)) / (durationMs / 1000) };
  return {
    protocolVersion,
    ...rateOptions,
    ...('stages' in spec && { stages: spec.stages }),
    clients: getClientCount(spec),
    durationMs: spec.expectedMs ?? durationMs,
    sliceMs: getSliceMs(spec),
    originEpochMs,
  };
}

function createBatch(recording: RecordedBatch, spec: LoadSpec, { originEpochMs, sliceMs }: LoadStart): MetricsBatch {
  const slices = recording.slices.map((part) => ({
    ...part,
    epochMs: Math.round(originEpochMs + part.index * sliceMs),
    offeredPerSec: isClosedLoop(spec) ? undefined : getOfferedPerSec(getStages(spec), (part.index + 0.5) * sliceMs),
  }));
  return { ...recording, slices };
}

/** Generators that share one schedule and one start time. */
export class GeneratorPool {
  readonly #generators: RemoteGenerator[];

  /** The generators redact `secrets` from any server text that they report. */
  constructor(children: ChildProcessWithoutNullStreams[], secrets: string[] = []) {
    this.#generators = children.map((child) => new RemoteGenerator(child));
    // If the generator has exited, the next command reports it.
    for (const generator of this.#generators) generator.sendCommand('mask', secrets).catch(() => {});
  }

  preflight(request: PreflightRequest): Promise<PreflightResult> {
    return (this.#generators[0] as RemoteGenerator).sendCommand('preflight', request);
  }

  async run(spec: LoadSpec, { signal, outputs = [], during, beforeStart, beforeClose }: RunHooks = {}): Promise<LoadMeasurement> {
    signal?.throwIfAborted();
    const activeGenerators = this.#generators.slice(
      0,
      Math.min(getClientCount(spec), isClosedLoop(spec) ? spec.concurrency : Number.POSITIVE_INFINITY),
    );
    const stop = (): unknown => Promise.allSettled(activeGenerators.map((generator) => generator.sendCommand('stop')));
    signal?.addEventListener('abort', stop);
    try {
      const prepareResults = activeGenerators.map((generator, index) =>
        generator.sendCommand('prepare', { spec, shard: { index, count: activeGenerators.length } }),
      );
      const [protocolVersion = ''] = await Promise.all(prepareResults);
      await beforeStart?.();
      const clocks = await Promise.all(activeGenerators.map(measureClockOffset));
      const offsetsMs = clocks.map(({ offsetMs }) => offsetMs);
      const leadMs = MIN_LEAD_MS + 4 * Math.max(...clocks.map(({ roundTripMs }) => roundTripMs));
      const start = createLoadStart(spec, protocolVersion, getEpochMs() + leadMs + (spec.warmupMs ?? 0));
      let batches: MetricsBatch[] = [];
      const onBatch = (recording: RecordedBatch): void => {
        const batch = createBatch(recording, spec, start);
        if (batches.push(batch) >= MAX_UNMERGED_BATCHES) batches = [mergeBatches(batches)];
        for (const output of outputs) output.add(batch);
      };
      for (const generator of activeGenerators) generator.onBatch = onBatch;
      const runResults = Promise.all(
        activeGenerators.map((generator, index) => generator.sendCommand('run', start.originEpochMs + (offsetsMs[index] as number))),
      );
      for (const output of outputs) output.start(start);
      const [shardSummaries] = await Promise.all([runResults, during?.(start.originEpochMs, stop)]);
      const load = buildLoadResult(start, batches, shardSummaries, Math.max(...offsetsMs) - Math.min(...offsetsMs));
      await beforeClose?.(start.originEpochMs, load);
      const counters = await Promise.all(activeGenerators.map((generator) => generator.sendCommand('close')));
      return {
        load: { ...load, counts: addCounts([load.counts, ...counters]) },
        failedArrivals: shardSummaries.flatMap(({ failedArrivals }) => failedArrivals),
        arrivals: Math.max(...shardSummaries.map(({ arrivals }) => arrivals)),
        warmupArrivals: Math.max(...shardSummaries.map(({ warmupArrivals }) => warmupArrivals)),
        startedLateMs: Math.max(...shardSummaries.map(({ startedLateMs }) => startedLateMs)),
      };
    } finally {
      signal?.removeEventListener('abort', stop);
      for (const output of outputs) output.stop();
    }
  }

  end(): void {
    for (const generator of this.#generators) generator.end();
  }
}
