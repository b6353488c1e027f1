// The findings for one load phase.
import type { Section } from '../analysis/analysis.ts';
import type { Finding } from '../analysis/content.ts';
import { finding, mergeFindings } from '../analysis/findings.ts';
import { formatList, formatNumber, formatUtcTime } from '../core/format.ts';
import { pickByPrefix } from '../core/lists.ts';
import type { Counts, FailureKind, FaultRecord, LoadResult, Phase } from '../core/records.ts';
import { mergeToolLatency } from '../core/tool-metrics.ts';
import { count, countCompletedCalls, failedCalls } from '../metrics/calls.ts';
import { getSlicesInRange } from '../metrics/disruption.ts';
import { createExactEstimate, type Measured } from '../metrics/measured.ts';
import { estimateProportion } from '../metrics/statistics.ts';
import type { PhaseSummary } from '../metrics/summary.ts';

export const toExactMeasurement = (value: number | null | undefined): Measured => createExactEstimate(value ?? Number.NaN);

function describeTotals({ calls, elapsedMs, durationMs, goodputPerSec, protocol }: PhaseSummary): Finding | undefined {
  const figures = {
    ok: estimateProportion(calls.ok, calls.scheduled),
    seconds: toExactMeasurement(elapsedMs / 1000),
    goodputPerSec: toExactMeasurement(goodputPerSec),
  };
  return mergeFindings(
    finding(
      figures,
      (shown) => `${shown.ok.ofTotal} calls succeeded in ${shown.seconds} s: ${shown.goodputPerSec} per second, with MCP ${protocol}.`,
    ),
    finding(
      { catchUpSeconds: toExactMeasurement((elapsedMs - durationMs) / 1000) },
      ({ catchUpSeconds }) =>
        catchUpSeconds.value > 0 && `That time includes ${catchUpSeconds} s that the server needed after the load had ended.`,
    ),
  );
}

function describeCounts(label: string, counts: Counts): Finding | undefined {
  const entries = Object.entries(counts).sort(([, a], [, b]) => b - a);
  if (entries.length === 0) return undefined;
  return { text: `${label}: ${formatList(entries.map(([name, calls]) => `${formatNumber(calls)} with ${name}`))}.` };
}

function describeSessionProblems(load: LoadResult): Section['findings'] {
  const lostSessionResponses = Object.keys(pickByPrefix(load.counts, 'lost-as:'));
  const cookieNote =
    'The server sets a cookie, perhaps to keep a session on its replica. The official clients do not store cookies, and fail in the same way. If yours do, pass --cookies.';
  return [
    count(load, 'failed:session-lost') > 0 && count(load, 'cookies.ignored') > 0 ? { text: cookieNote } : undefined,
    lostSessionResponses.length > 0
      ? {
          text: `The server responds to an unknown session ID with ${formatList(lostSessionResponses)}, so real clients will not re-initialize: they do so only on 404.`,
        }
      : undefined,
    describeCounts('Sessions left open because their DELETE failed', pickByPrefix(load.counts, 'delete-failed:')),
  ];
}

/** Reports every failure with its time, because calls in flight when the command started were scheduled before it. */
export function describeCommandImpact({ atMs, endMs }: FaultRecord, load: LoadResult): Finding | undefined {
  const originEpochMs = load.slices[0]?.epochMs ?? 0;
  const computeP99Ms = (fromMs: number, toMs: number): Measured =>
    toExactMeasurement(mergeToolLatency(getSlicesInRange(load, fromMs, toMs)).getQuantileMs(0.99));
  const failureEpochsMs = load.slices.filter((slice) => failedCalls(slice) > 0).map(({ epochMs }) => epochMs ?? 0);
  const failureTimeRange =
    failureEpochsMs.length > 0 &&
    `, between ${formatUtcTime(failureEpochsMs[0] ?? 0)} and ${formatUtcTime((failureEpochsMs.at(-1) ?? 0) + load.sliceMs)}`;
  const commandTimeRange = `The command ran from ${formatUtcTime(originEpochMs + atMs)} to ${formatUtcTime(originEpochMs + endMs)} UTC`;
  return mergeFindings(
    finding(
      { seconds: toExactMeasurement((endMs - atMs) / 1000), failed: estimateProportion(failedCalls(load), countCompletedCalls(load)) },
      (shown) => `${commandTimeRange} (${shown.seconds} s). ${shown.failed.ofTotal} calls failed${failureTimeRange || ''}.`,
    ),
    finding(
      { p99BeforeMs: computeP99Ms(0, atMs), p99DuringMs: computeP99Ms(atMs - load.sliceMs, endMs + load.sliceMs) },
      (shown) => `The p99 of successful calls was ${shown.p99BeforeMs} ms before it and ${shown.p99DuringMs} ms during it.`,
    ),
  );
}

export function buildLoadFindings(summary: PhaseSummary, load: LoadResult): Section['findings'] {
  const { calls, conversations, sessions, streams, retries, latencyMs, firstEventMs, firstFailures } = summary;
  const failures = Object.entries(firstFailures).map(([kind, first]) =>
    finding(
      { calls: toExactMeasurement(calls.failed[kind as FailureKind]), fromSeconds: toExactMeasurement(first.atMs / 1000) },
      (shown) => `${shown.calls} failed as ${kind}, from ${shown.fromSeconds} s on. First error: ${first.message}`,
    ),
  );
  return [
    describeTotals(summary),
    finding(
      { p50Ms: toExactMeasurement(latencyMs.p50), p99Ms: toExactMeasurement(latencyMs.p99) },
      (shown) => `Successful calls took ${shown.p50Ms} ms at the median and ${shown.p99Ms} ms at p99.`,
    ),
    ...failures,
    describeCounts('Failures by HTTP status', calls.byStatus),
    describeCounts('Failures by JSON-RPC error code', calls.byCode),
    finding(
      { unfinished: toExactMeasurement(load.counts.unfinished) },
      (shown) => `${shown.unfinished} more were in flight when the run was interrupted.`,
    ),
    conversations &&
      finding(
        { completed: estimateProportion(conversations.completed, conversations.started) },
        (shown) => `${shown.completed.ofTotal} whole conversations completed.`,
      ),
    finding({ lost: estimateProportion(sessions.lost, sessions.opened) }, (shown) => `${shown.lost.ofTotal} sessions were lost.`),
    ...describeSessionProblems(load),
    finding({ retries: toExactMeasurement(retries) }, (shown) => retries > 0 && `${shown.retries} calls were retried.`),
    finding(
      { p50Ms: toExactMeasurement(firstEventMs?.p50), p99Ms: toExactMeasurement(firstEventMs?.p99) },
      (shown) => `The first event of a stream came after ${shown.p50Ms} ms at the median and ${shown.p99Ms} ms at p99.`,
    ),
    finding(
      { declined: toExactMeasurement(load.counts['subscriptions.declined']) },
      (shown) => `The server declined ${shown.declined} subscriptions. Check the URIs under "subscribe".`,
    ),
    finding(
      { notifications: toExactMeasurement(streams?.notifications) },
      (shown) => `Subscriptions received ${shown.notifications} notifications.`,
    ),
  ];
}

/** From --scrape. */
export function describeScrapedUsage({ values, load }: Phase): Finding | undefined {
  const { scrapedCpuUs, scrapedBytes = Number.NaN, scrapedGrowthBytes = Number.NaN, scrapedTwoProcesses } = values;
  if (scrapedTwoProcesses)
    return {
      text: 'The first and last scrapes came from different processes, so CPU and memory are not reported. Scrape one replica directly.',
    };
  return mergeFindings(
    finding(
      { cpuUsPerCall: toExactMeasurement((scrapedCpuUs ?? Number.NaN) / countCompletedCalls(load)) },
      (shown) => `The scraped process used ${shown.cpuUsPerCall} µs of CPU per call, if it served all of them and no others.`,
    ),
    finding(
      { memoryMb: toExactMeasurement(scrapedBytes / 1e6), growthMb: toExactMeasurement(scrapedGrowthBytes / 1e6) },
      (shown) => `Its memory ${shown.growthMb.value < 0 ? 'changed' : 'grew'} by ${shown.growthMb} MB, to ${shown.memoryMb} MB.`,
    ),
  );
}
