import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../core/clock.ts';
import type { Counts, TracedCall } from '../core/records.ts';
import type { CompiledConversation } from '../workload/compile.ts';
import { ClosedLoopExecutor } from './closed-loop.ts';
import { ArrivalDispatcher } from './dispatcher.ts';
import { runOpenLoop } from './open-loop.ts';
import { MetricsRecorder, type RecordedBatch } from './recorder.ts';
import { RetryController } from './retries.ts';
import type { ArrivalCounts } from './spec.ts';
import { getSliceMs, isClosedLoop, type LoadSpec, type Shard } from './spec.ts';
import { SubscriptionManager } from './subscriptions.ts';
import { TraceSampler } from './traces.ts';
import { createEndpoint, type LoadContext } from './virtual-user.ts';
import { VirtualUserPool } from './virtual-user-pool.ts';

const BATCH_INTERVAL_MS = 1000;
const NOTIFICATION_DRAIN_MS = 300;

/** What a generator knows only at the end. Everything else has gone out in batches. */
export interface ShardSummary extends ArrivalCounts {
  /** Figures that belong to no slice. */
  totals: Counts;
  failedArrivals: number[];
  traces: TracedCall[];
  drainMs: number;
  cpuUs: number;
  peakRssBytes: number;
  startedLateMs: number;
}

/** Runs one generator's shard of a load phase: `prepare`, `run`, then `close`. */
export class LoadEngine {
  readonly #context: LoadContext;
  readonly #userPool: VirtualUserPool;
  readonly #dispatcher: ArrivalDispatcher;
  readonly #subscriptions: SubscriptionManager;

  constructor(
    private readonly spec: LoadSpec,
    private readonly shard: Shard,
    conversations: CompiledConversation[],
  ) {
    const recorder = new MetricsRecorder(spec.durationMs, getSliceMs(spec), spec.replicaHeader);
    recorder.recordsSilence = spec.recordsSilence ?? false;
    this.#context = {
      spec,
      recorder,
      endpoint: createEndpoint(spec),
      traces: spec.traces ? new TraceSampler() : undefined,
      retries: spec.retry && new RetryController(spec.retry, spec.seed + shard.index),
    };
    this.#userPool = new VirtualUserPool(this.#context, shard);
    this.#dispatcher = new ArrivalDispatcher(this.#context, this.#userPool, conversations);
    this.#subscriptions = new SubscriptionManager(this.#context, spec.workload.subscribe ?? []);
  }

  /** Resolves to the protocol version that the clients use. */
  async prepare(): Promise<string> {
    await this.#context.endpoint.tokens?.ensureToken();
    await this.#userPool.open(this.#dispatcher.isStopped);
    if (this.spec.workload.subscribe) await this.#subscriptions.start(this.#userPool.users);
    return this.#userPool.users[0]?.client.version ?? '';
  }

  stop(): void {
    this.#dispatcher.stop();
  }

  /** The measurement window starts at `originMs`, on the `performance.now()` clock. The warm-up precedes it. */
  async run(originMs: number, onBatch: (recording: RecordedBatch) => void): Promise<ShardSummary> {
    const { spec, shard } = this;
    const { recorder } = this.#context;
    const dispatcher = this.#dispatcher;
    const startedLateMs = Math.max(0, performance.now() - (originMs - (spec.warmupMs ?? 0)));
    const streamsAtStart = this.#subscriptions.openCount;
    let baseline = this.#readCounters();
    const endWarmup = (): void => {
      clearTimeout(warmupTimer);
      if (spec.warmupMs) baseline = this.#readCounters();
    };
    const warmupTimer = setTimeout(endWarmup, originMs - performance.now());
    let endMs = Number.POSITIVE_INFINITY;
    const sendBatch = (): void => onBatch(recorder.flushBatch(Math.min(performance.now(), endMs, dispatcher.stoppedAtMs)));
    const batchTimer = setInterval(sendBatch, BATCH_INTERVAL_MS);
    recorder.originMs = originMs;

    let drainMs = 0;
    if (isClosedLoop(spec)) drainMs = await new ClosedLoopExecutor(spec, shard, dispatcher, originMs, endWarmup).run();
    else await runOpenLoop(spec, shard, dispatcher, originMs);
    endMs = performance.now();
    const cpu = process.cpuUsage(baseline.cpu);
    clearTimeout(warmupTimer);
    await waitUntil(() => dispatcher.inFlight === 0, Number.POSITIVE_INFINITY, 2);
    if (spec.workload.subscribe) await sleep(NOTIFICATION_DRAIN_MS);
    clearInterval(batchTimer);
    sendBatch();

    const { bytes } = this.#readCounters();
    const getByteDelta = (part: keyof typeof bytes): number => bytes[part] - baseline.bytes[part];
    return {
      totals: {
        'sessions.opened': baseline.sessions,
        'streams.held': streamsAtStart,
        'clients.affected': this.#userPool.affected.size,
        'bytes.requestHead': getByteDelta('requestHead'),
        'bytes.requestBody': getByteDelta('requestBody'),
        'bytes.replyHead': getByteDelta('replyHead'),
        'bytes.replyBody': getByteDelta('reply') - getByteDelta('replyHead'),
      },
      ...dispatcher.arrivalCounts,
      failedArrivals: dispatcher.failedArrivals,
      traces: this.#context.traces?.getSamples() ?? [],
      drainMs,
      cpuUs: cpu.user + cpu.system,
      peakRssBytes: process.resourceUsage().maxRSS * 1024,
      startedLateMs,
    };
  }

  /** Resolves to the endpoint's counters of events other than calls, such as cancellations. */
  async close(): Promise<Counts> {
    this.#subscriptions.stop();
    await this.#userPool.close();
    const { transport, counters: tallies } = this.#context.endpoint;
    transport.close();
    return tallies;
  }

  #readCounters() {
    const sessions = this.#userPool.users.filter(({ client }) => client.sessionId !== undefined).length;
    return { cpu: process.cpuUsage(), bytes: this.#context.endpoint.transport.getByteCounts(), sessions };
  }
}
