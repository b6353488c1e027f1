// `load --metrics-port`: the run so far, for Prometheus.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { AggregatorRegistry, prometheusContentType } from 'prom-client';
import { createUsageError, getErrorMessage } from '../core/errors.ts';
import { toSingleLine } from '../core/format.ts';
import { Histogram } from '../core/histogram.ts';
import { addCounts, pickByPrefix } from '../core/lists.ts';
import type { MetricsOutput } from '../core/output.ts';
import type { Counts, ToolMetrics } from '../core/records.ts';
import { redactText } from '../core/secrets.ts';
import { mergeToolMetrics } from '../core/tool-metrics.ts';

const DURATION = 'mcpscale_call_duration_seconds';
const BUCKETS_MS = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, Number.POSITIVE_INFINITY];

const formatLabelValue = (value: string): string => toSingleLine(redactText(value));

/** prom-client's histograms take one observation at a time, so ours are handed to it as values. */
function formatMetrics(counts: Counts, tools: Record<string, ToolMetrics>, offeredPerSec: number | undefined): Promise<string> {
  const listCounts = (prefix: string, label: string) =>
    Object.entries(pickByPrefix(counts, prefix)).map(([key, value]) => ({ labels: { [label]: formatLabelValue(key) }, value }));
  const byTool = Object.entries(tools).map(([name, { latency, failed }]) => ({
    tool: formatLabelValue(name),
    latency: Histogram.merge([latency]),
    failed,
  }));
  const calls = byTool.flatMap(({ tool, latency, failed }) =>
    Object.entries({ ok: latency.count, failed }).map(([outcome, value]) => ({ labels: { tool, outcome }, value })),
  );
  const durations = byTool.flatMap(({ tool, latency }) => [
    ...BUCKETS_MS.map((ms) => ({
      metricName: `${DURATION}_bucket`,
      labels: { tool, le: Number.isFinite(ms) ? ms / 1000 : '+Inf' },
      value: latency.count - latency.countAbove(ms),
    })),
    { metricName: `${DURATION}_sum`, labels: { tool }, value: (latency.getMeanMs() * latency.count) / 1000 || 0 },
    { metricName: `${DURATION}_count`, labels: { tool }, value: latency.count },
  ]);
  const families = [
    { name: 'mcpscale_calls_total', type: 'counter', help: 'Completed calls.', values: calls },
    { name: 'mcpscale_failures_total', type: 'counter', help: 'Failed calls, by kind.', values: listCounts('failed:', 'kind') },
    {
      name: 'mcpscale_http_failures_total',
      type: 'counter',
      help: 'Failed calls, by HTTP status.',
      values: listCounts('status:', 'status'),
    },
    { name: DURATION, type: 'histogram', help: 'Latency of successful calls, from their scheduled start.', values: durations },
    {
      name: 'mcpscale_offered_per_second',
      type: 'gauge',
      help: 'The scheduled arrival rate.',
      values: offeredPerSec === undefined ? [] : [{ labels: {}, value: offeredPerSec }],
    },
  ];
  return AggregatorRegistry.aggregate([families.map((family) => ({ ...family, aggregator: 'sum' }))]).metrics();
}

/** Serves on loopback for as long as the program runs. */
export async function serveMetrics(port: number): Promise<MetricsOutput> {
  let tools: Record<string, ToolMetrics> = {};
  let counts: Counts = {};
  let offeredPerSec: number | undefined;
  const server = createServer(async (_request, response) => {
    response
      .writeHead(200, { 'content-type': prometheusContentType, connection: 'close' })
      .end(await formatMetrics(counts, tools, offeredPerSec));
  });
  await once(server.listen(port, '127.0.0.1').unref(), 'listening').catch((error) => {
    throw createUsageError(`--metrics-port ${port} cannot be used: ${getErrorMessage(error)}. Choose another.`);
  });
  return {
    start() {},
    add({ slices }) {
      counts = addCounts([counts, ...slices.map((slice) => slice.counts)]);
      offeredPerSec = slices.toSorted((a, b) => a.index - b.index).at(-1)?.offeredPerSec ?? offeredPerSec;
      tools = mergeToolMetrics([{ tools }, ...slices]);
    },
    stop() {},
  };
}
