// On disk, a tool's failures are the counter `step-failed:NAME`, and its latency in a load is the histogram `step:NAME`.
import type { SerializedHistogram } from '../core/histogram.ts';
import { getOwnValue, mapValues, pickByPrefix } from '../core/lists.ts';
import type { MetricsBatch } from '../core/output.ts';
import type { Counts, Phase, Slice, ToolMetrics } from '../core/records.ts';

const LATENCY_PREFIX = 'step:';
const FAILED_PREFIX = 'step-failed:';

type Histograms = Record<string, SerializedHistogram>;
type Decoded = Pick<Slice, 'counts' | 'tools'>;
type Encoded<Part> = Omit<Part, 'tools'> & { tools?: Histograms };

const removePrefixed = <Value>(record: Record<string, Value>, prefix: string): Record<string, Value> =>
  Object.fromEntries(Object.entries(record).filter(([key]) => !key.startsWith(prefix)));

const addPrefix = <Value>(record: Record<string, Value>, prefix: string): Record<string, Value> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [prefix + key, value]));

function encodeTools({ counts, tools }: Decoded): { counts: Counts; tools: Histograms } {
  const entries = Object.entries(tools);
  const failures = Object.fromEntries(entries.flatMap(([name, { failed }]) => (failed > 0 ? [[name, failed]] : [])));
  return {
    counts: { ...counts, ...addPrefix(failures, FAILED_PREFIX) },
    tools: Object.fromEntries(entries.flatMap(([name, { latency }]) => (latency.buckets.length > 0 ? [[name, latency]] : []))),
  };
}

function decodeTools(counts: Counts, latencies: Histograms = {}): Decoded {
  const failures = pickByPrefix(counts, FAILED_PREFIX);
  const decodeTool = (_: unknown, name: string): ToolMetrics => ({
    latency: getOwnValue(latencies, name) ?? { maxUs: 0, buckets: [] },
    failed: getOwnValue(failures, name) ?? 0,
  });
  return { counts: removePrefixed(counts, FAILED_PREFIX), tools: mapValues({ ...latencies, ...failures }, decodeTool) };
}

const encodeSlices = (slices: Decoded[]): object[] => slices.map((slice) => ({ ...slice, ...encodeTools(slice) }));

const decodeSlices = <Part extends Decoded>(slices: Part[]): Part[] =>
  slices.map((slice) => ({ ...slice, ...decodeTools(slice.counts, (slice as unknown as Encoded<Part>).tools) }));

export function encodePhase(phase: Phase): object {
  const { tools: _tools, ...load } = phase.load;
  const { counts, tools } = encodeTools(phase.load);
  return {
    ...phase,
    load: { ...load, counts, histograms: { ...load.histograms, ...addPrefix(tools, LATENCY_PREFIX) }, slices: encodeSlices(load.slices) },
  };
}

/** `phase` is as it was parsed from a record file. */
export function decodePhase(phase: Phase): Phase {
  const { counts, slices } = phase.load;
  const histograms = phase.load.histograms as Histograms;
  const decoded = decodeTools(counts, pickByPrefix(histograms, LATENCY_PREFIX));
  return {
    ...phase,
    load: { ...phase.load, ...decoded, histograms: removePrefixed(histograms, LATENCY_PREFIX), slices: decodeSlices(slices) },
  };
}

export const encodeBatch = (batch: MetricsBatch): object => ({ ...batch, slices: encodeSlices(batch.slices) });

export const decodeBatch = (batch: MetricsBatch): MetricsBatch => ({ ...batch, slices: decodeSlices(batch.slices) });
