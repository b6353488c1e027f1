// Merges the generators' batches into a LoadResult. Completed and interrupted loads use the same code path.
import { Histogram, type SerializedHistogram } from '../core/histogram.ts';
import { addCounts, createRange, getOwnValue, mapValues, removeDuplicates, sumValues } from '../core/lists.ts';
import type { LoadStart, MetricsBatch, SliceDelta } from '../core/output.ts';
import type { LoadResult, Slice } from '../core/records.ts';
import { mergeToolLatency, mergeToolMetrics } from '../core/tool-metrics.ts';
import { estimateBacklogMs } from './backlog.ts';
import type { ShardSummary } from './engine.ts';
import { MAX_SLICES } from './spec.ts';
import { selectTraceSamples } from './traces.ts';

/** Counters that a timeline shows. The rest are kept only as totals. */
const TIMELINE_COUNTER_PATTERN = /^(ok$|failed:|status:|replica:|seen:|streams\.|sessions\.|retries$)/;
/** Batches are added up when this many have come, so that a long run needs no more memory than a short one. */
export const MAX_UNMERGED_BATCHES = 256;

type Histograms = Record<string, SerializedHistogram>;

function mergeHistograms(parts: Histograms[]): Histograms {
  const names = removeDuplicates(parts.flatMap(Object.keys));
  return Object.fromEntries(names.map((name) => [name, Histogram.merge(parts.map((part) => getOwnValue(part, name))).save()]));
}

export function mergeBatches(batches: MetricsBatch[]): MetricsBatch {
  const byIndex = Map.groupBy(
    batches.flatMap(({ slices }) => slices),
    ({ index }) => index,
  );
  const latestFirst = batches.flatMap(({ firstFailures }) => Object.entries(firstFailures)).sort(([, a], [, b]) => b.atMs - a.atMs);
  return {
    elapsedMs: Math.max(0, ...batches.map(({ elapsedMs }) => elapsedMs)),
    slices: [...byIndex.values()].map((parts) => ({
      ...(parts[0] as SliceDelta),
      counts: addCounts(parts.map(({ counts }) => counts)),
      tools: mergeToolMetrics(parts),
    })),
    histograms: mergeHistograms(batches.map(({ histograms }) => histograms)),
    firstFailures: Object.fromEntries(latestFirst),
  };
}

function buildSlices({ originEpochMs, sliceMs }: LoadStart, { slices, elapsedMs }: MetricsBatch): Slice[] {
  const byIndex = new Map(slices.map((part) => [part.index, part]));
  return createRange(Math.ceil(elapsedMs / sliceMs)).map((index) => {
    const { epochMs = Math.round(originEpochMs + index * sliceMs), offeredPerSec, counts = {}, tools = {} } = byIndex.get(index) ?? {};
    const { p50, p99 } = mergeToolLatency([{ tools }]).getPercentiles();
    const timelineCounts = Object.fromEntries(Object.entries(counts).filter(([name]) => TIMELINE_COUNTER_PATTERN.test(name)));
    return { epochMs, offeredPerSec, counts: timelineCounts, p50Ms: p50, p99Ms: p99, tools };
  });
}

/** Merges adjacent slices if the load ran longer than expected, to keep the record within MAX_SLICES. */
function downsampleSlices(start: LoadStart, all: MetricsBatch): { start: LoadStart; all: MetricsBatch } {
  const factor = Math.ceil(all.elapsedMs / start.sliceMs / MAX_SLICES);
  if (factor <= 1) return { start, all };
  const slices = all.slices.toSorted((a, b) => a.index - b.index).map((part) => ({ ...part, index: Math.floor(part.index / factor) }));
  return { start: { ...start, sliceMs: start.sliceMs * factor }, all: mergeBatches([{ ...all, slices }]) };
}

/** `shardSummaries` is empty for an interrupted load. */
export function buildLoadResult(
  planned: LoadStart,
  batches: MetricsBatch[],
  shardSummaries: ShardSummary[] = [],
  clockSkewMs = 0,
): LoadResult {
  const { start, all } = downsampleSlices(planned, mergeBatches(batches));
  const { originEpochMs: _origin, ...metadata } = start;
  const durationMs = all.elapsedMs;
  const slices = buildSlices(start, all);
  const byTool = mergeToolMetrics(all.slices);
  const { lag, fromSend, ...histograms } = all.histograms;
  const counts = addCounts([...all.slices.map((slice) => slice.counts), ...shardSummaries.map(({ totals }) => totals)]);
  const traces = selectTraceSamples(shardSummaries.flatMap((summary) => summary.traces));
  const getShardMaximum = (read: (summary: ShardSummary) => number): number => Math.max(0, ...shardSummaries.map(read));
  const estimateToolBacklogMs = (tool: string): number =>
    estimateBacklogMs(
      slices.map(({ tools }) => getOwnValue(tools, tool)?.latency),
      start.sliceMs,
      durationMs,
    );
  const drainMs = mapValues(byTool, (_, tool) =>
    Math.round(start.concurrency ? getShardMaximum((summary) => summary.drainMs) : estimateToolBacklogMs(tool)),
  );
  return {
    ...metadata,
    durationMs,
    drainMs,
    slices,
    counts: Object.fromEntries(Object.entries(counts).filter(([, count]) => count !== 0)),
    tools: byTool,
    histograms: { latency: mergeToolLatency([{ tools: byTool }]).save(), ...histograms },
    fromSendMs: Histogram.merge([fromSend]).getPercentiles(),
    firstFailures: all.firstFailures,
    ...(traces.length > 0 && { traces }),
    generator: {
      count: shardSummaries.length,
      cpuUs: sumValues(shardSummaries.map(({ cpuUs }) => cpuUs)),
      busiestCoreShare: getShardMaximum(({ cpuUs }) => cpuUs) / 1000 / durationMs || 0,
      peakRssBytes: getShardMaximum(({ peakRssBytes }) => peakRssBytes),
      clockSkewMs,
      lagMs: Histogram.merge([lag]).getPercentiles(),
    },
  };
}
