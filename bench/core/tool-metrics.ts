import { Histogram } from './histogram.ts';
import { getOwnValue, mapValues, sumValues } from './lists.ts';
import type { ToolMetrics } from './records.ts';

type ByTool = { tools: Record<string, ToolMetrics> };

export const sumToolMetrics = (parts: (ToolMetrics | undefined)[]): ToolMetrics => ({
  latency: Histogram.merge(parts.map((part) => part?.latency)).save(),
  failed: sumValues(parts.map((part) => part?.failed ?? 0)),
});

/** Adds up loads or slices, tool by tool. */
export function mergeToolMetrics(parts: ByTool[]): Record<string, ToolMetrics> {
  const byName = Map.groupBy(
    parts.flatMap(({ tools }) => Object.entries(tools)),
    ([name]) => name,
  );
  return mapValues(Object.fromEntries(byName), (entries) => sumToolMetrics(entries.map(([, metrics]) => metrics)));
}

/** The latency of one tool's successful calls in these loads or slices, or of all tools' where `tool` is undefined. */
export const mergeToolLatency = (parts: ByTool[], tool?: string): Histogram =>
  Histogram.merge(
    parts
      .flatMap(({ tools }) => (tool === undefined ? Object.values(tools) : [getOwnValue(tools, tool)]))
      .map((metrics) => metrics?.latency),
  );

export const countToolFailures = (parts: ByTool[], tool: string): number =>
  sumValues(parts.map(({ tools }) => getOwnValue(tools, tool)?.failed ?? 0));
