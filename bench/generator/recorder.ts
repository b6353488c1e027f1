import { createHash } from 'node:crypto';
import { Histogram, type SampleWeight } from '../core/histogram.ts';
import { mapValues } from '../core/lists.ts';
import type { MetricsBatch, SliceDelta } from '../core/output.ts';
import type { LoadResult } from '../core/records.ts';
import { createExcerpt } from '../core/secrets.ts';
import { mergeToolMetrics } from '../core/tool-metrics.ts';
import type { Exchange, Failure } from '../http/exchange.ts';

/** Names come from servers, so their number is capped. The rest are counted as `(other)`. */
const MAX_NAMES = 256;
const MAX_NAME_LENGTH = 80;
const MIN_SILENCE_MS = 20;

/** A batch as sent by a generator. The CLI adds each slice's wall-clock time and offered rate. */
export interface RecordedBatch extends Omit<MetricsBatch, 'slices'> {
  slices: Pick<SliceDelta, 'index' | 'counts' | 'tools'>[];
}

class SliceCounters {
  due = 0;
  ok = 0;
  readonly tools = new Map<string, Histogram>();
  readonly failuresByTool = new Map<string, number>();
  readonly counters = new Map<string, { count: number }>();

  add(name: string, count: number): void {
    const counter = this.counters.get(name);
    if (counter) counter.count += count;
    else this.counters.set(name, { count });
  }
}

const serializeNonEmpty = (histograms: Map<string, Histogram>): MetricsBatch['histograms'] =>
  Object.fromEntries([...histograms].flatMap(([name, histogram]) => (histogram.count > 0 ? [[name, histogram.save()]] : [])));

/** A balancer may use one value as both a replica name and a cookie. A hash suffix keeps redacted names distinct. */
function sanitizeName(value: string): string {
  const name = createExcerpt(value).slice(0, MAX_NAME_LENGTH);
  return name.includes('***') ? `${name} ${createHash('sha256').update(value).digest('hex').slice(0, 4)}` : name;
}

/**
 * Accumulates outcomes until `flushBatch`. Times are on the `performance.now()` clock. The warm-up runs the same code with weight 0;
 * otherwise it would be JIT-compiled at the start of the measurement window and delay the first calls by milliseconds.
 */
export class MetricsRecorder {
  /** The start of the measurement window. */
  originMs = Number.POSITIVE_INFINITY;
  ok = 0;
  failed = 0;
  recordsSilence = false;
  #lastResponseMs = Number.POSITIVE_INFINITY;
  readonly #lastIndex: number;
  readonly #slices = new Map<number, SliceCounters>();
  /** Cleared histograms are reused, because allocating one costs more than many calls. */
  readonly #histogramPool: Histogram[] = [];
  readonly #histograms = new Map<string, Histogram>();
  readonly #fromSend = this.getHistogram('fromSend');
  readonly #names = new Map<string, Map<string, string>>();
  readonly #firstFailures: LoadResult['firstFailures'] = {};

  constructor(
    private readonly durationMs: number,
    private readonly sliceMs: number,
    private readonly replicaHeader = 'x-replica',
  ) {
    this.#lastIndex = Math.ceil(durationMs / sliceMs) - 1;
  }

  #getSlice(atMs: number): SliceCounters {
    const index = Math.min(this.#lastIndex, Math.max(0, Math.floor((atMs - this.originMs) / this.sliceMs))) | 0;
    let slice = this.#slices.get(index);
    if (!slice) {
      slice = new SliceCounters();
      this.#slices.set(index, slice);
    }
    return slice;
  }

  #getOrCreateHistogram(histograms: Map<string, Histogram>, name: string): Histogram {
    let histogram = histograms.get(name);
    if (!histogram) {
      histogram = this.#histogramPool.pop() ?? new Histogram();
      histograms.set(name, histogram);
    }
    return histogram;
  }

  getHistogram(name: string): Histogram {
    return this.#getOrCreateHistogram(this.#histograms, name);
  }

  count(name: string, atMs: number, count = 1): void {
    this.#getSlice(atMs).add(name, atMs >= this.originMs ? count : 0);
  }

  recordDuration(name: string, fromMs: number, toMs: number): void {
    this.getHistogram(name).record(toMs - fromMs, fromMs >= this.originMs ? 1 : 0);
  }

  /** Counts a server-provided value under the name `group:value`. */
  countValue(group: string, value: string, atMs: number, weight: SampleWeight = 1): void {
    if (!this.#names.has(group)) this.#names.set(group, new Map());
    const names = this.#names.get(group) as Map<string, string>;
    let name = names.get(value);
    if (name === undefined && names.size < MAX_NAMES) {
      name = `${group}:${sanitizeName(value)}`;
      names.set(value, name);
    }
    this.count(name ?? `${group}:(other)`, atMs, weight);
  }

  /** Counts a scheduled call separately from its outcome, so that a missing outcome is detectable. */
  recordScheduled(dueMs: number, weight: SampleWeight): void {
    this.#getSlice(dueMs).due += weight;
  }

  recordSuccess(dueMs: number, endMs: number, exchange: Exchange | undefined, stepName: string, weight: SampleWeight): void {
    const slice = this.#getSlice(dueMs);
    this.ok += weight;
    slice.ok += weight;
    // Measure from dueMs, not from the send time, to avoid coordinated omission.
    this.#getOrCreateHistogram(slice.tools, stepName).record(endMs - dueMs, weight);
    if (this.recordsSilence) this.#recordSilence(dueMs, endMs);
    if (!exchange) return;
    this.#fromSend.record(endMs - exchange.sentMs, weight);
    if (exchange.firstEventMs > 0) this.getHistogram('firstEvent').record(exchange.firstEventMs - dueMs, weight);
    const replica = exchange.head?.headers.get(this.replicaHeader);
    if (replica !== undefined) this.countValue('replica', replica, dueMs, weight);
  }

  /** The time for which a call was in flight and no response arrived. */
  #recordSilence(dueMs: number, endMs: number): void {
    const fromMs = Math.max(dueMs, this.#lastResponseMs);
    if (endMs - fromMs >= MIN_SILENCE_MS) this.recordDuration('silence', fromMs, endMs);
    this.#lastResponseMs = endMs;
  }

  recordFailure(dueMs: number, { kind, detail, limit, status, retryAfter, code }: Failure, stepName: string, exchange?: Exchange): void {
    const slice = this.#getSlice(dueMs);
    this.failed++;
    slice.add(`failed:${kind}`, 1);
    slice.failuresByTool.set(stepName, (slice.failuresByTool.get(stepName) ?? 0) + 1);
    if (kind === 'error-as-text') slice.add(`refused:${stepName}`, 1);
    if (limit) slice.add(`limit:${limit}`, 1);
    if (status) slice.add(`status:${status}`, 1);
    if (kind === 'session-lost' && status !== 404) slice.add(`lost-as:${status}`, 1);
    if (code !== undefined) this.countValue('code', String(code), dueMs);
    const replica = exchange?.head?.headers.get(this.replicaHeader);
    if (replica !== undefined) this.countValue('replica-failed', replica, dueMs);
    if (retryAfter) this.countValue('retry-after', retryAfter, dueMs);
    const atMs = dueMs - this.originMs;
    if (atMs < (this.#firstFailures[kind]?.atMs ?? Number.POSITIVE_INFINITY))
      this.#firstFailures[kind] = { atMs, message: createExcerpt(detail) };
  }

  /** Returns and resets the metrics recorded since the previous flush. */
  flushBatch(nowMs: number): RecordedBatch {
    const slices = [...this.#slices].map(([index, { due, ok, counters, tools, failuresByTool }]) => {
      const succeeded = mapValues(serializeNonEmpty(tools), (latency) => ({ latency, failed: 0 }));
      const failures = mapValues(Object.fromEntries(failuresByTool), (failed) => ({ latency: { maxUs: 0, buckets: [] }, failed }));
      const counts = [['due', due], ['ok', ok], ...[...counters].map(([name, { count }]) => [name, count])];
      return {
        index,
        counts: Object.fromEntries(counts.filter(([, count]) => count !== 0)),
        tools: failuresByTool.size > 0 ? mergeToolMetrics([{ tools: succeeded }, { tools: failures }]) : succeeded,
      };
    });
    const histograms = serializeNonEmpty(this.#histograms);
    for (const { tools } of this.#slices.values()) this.#histogramPool.push(...[...tools.values()].map((histogram) => histogram.clear()));
    for (const histogram of this.#histograms.values()) histogram.clear();
    this.#slices.clear();
    const elapsedMs = Math.max(0, Math.min(this.durationMs, nowMs - this.originMs));
    return { elapsedMs, slices, histograms, firstFailures: this.#firstFailures };
  }
}
