// Diagnoses from failed calls.

import { formatCount, formatDuration, formatNumber } from '../core/format.ts';
import { pickByPrefix, sumValues } from '../core/lists.ts';
import type { LoadResult } from '../core/records.ts';
import { count, describeFailures, hasRateLimitedCalls, mergeCounts } from '../metrics/calls.ts';
import type { Diagnosis } from './diagnosis.ts';

/** A probe needs this many calls of a tool, all failed, to show that the tool is still failing. */
export const RECOVERY_PROBE_CALL_COUNT = 3;
/** The delay before each recovery probe. A server has not recovered if it fails all of them. */
export const RECOVERY_DELAYS_MS = [0, 1000, 3000, 6000, 10_000];

const QUOTA_PATTERN = /\b429\b|too many requests|rate.?limit|quota/i;

export function diagnoseErrorAsText(loads: LoadResult[]): Diagnosis[] {
  const refusalsByTool = pickByPrefix(mergeCounts(loads).counts, 'refused:');
  const message = loads.map(({ firstFailures }) => firstFailures['error-as-text']?.message).find(Boolean);
  return Object.entries(refusalsByTool).map(([tool, callCount]) => ({
    id: 'error-as-text',
    tool,
    value: callCount,
    unit: 'calls',
    evidence: `${formatCount(callCount, 'call')} of "${tool}" returned ${message}. They count as failures.`,
    fix: 'Set isError on such results, so that clients and monitoring can tell them from successes.',
  }));
}

/** The accepted rate from the first 429 on, when any burst allowance is used up. */
export function measureAcceptedPerSec({ slices, sliceMs, durationMs }: LoadResult): number {
  const firstIndex = slices.findIndex((slice) => hasRateLimitedCalls(slice)) + 1;
  return (1000 * count(mergeCounts(slices.slice(firstIndex)), 'ok')) / Math.max(0, durationMs - firstIndex * sliceMs);
}

export function diagnoseRateLimit(loads: LoadResult[], acceptedPerSec: number | undefined): Diagnosis[] {
  const total = mergeCounts(loads);
  if (count(total, 'status:429') === 0 || !Number.isFinite(acceptedPerSec)) return [];
  const [retryAfter] = Object.keys(pickByPrefix(total.counts, 'retry-after:'));
  const responses = `${formatCount(count(total, 'status:429'), 'call')} got HTTP 429${retryAfter ? ` (Retry-After: ${retryAfter})` : ''}`;
  return [
    {
      id: 'rate-limit',
      value: acceptedPerSec as number,
      unit: 'calls/s',
      evidence: `${responses}, while the server accepted about ${formatNumber(acceptedPerSec as number)} calls/s.`,
      fix: 'To measure the server behind the limit, raise the limit for this client.',
    },
  ];
}

export const findFailingTools = ({ tools }: LoadResult): string[] =>
  Object.entries(tools).flatMap(([name, { latency, failed }]) =>
    latency.buckets.length === 0 && failed >= RECOVERY_PROBE_CALL_COUNT ? name : [],
  );

/** `probes` are the last consecutive recovery probes, and `earlierLoads` all that came before them. */
export function diagnoseNoRecovery(earlierLoads: LoadResult[], probes: LoadResult[]): Diagnosis[] {
  const lastProbe = probes.at(-1);
  if (!lastProbe || probes.length < RECOVERY_DELAYS_MS.length) return [];
  const [tool] = findFailingTools(lastProbe);
  if (tool === undefined) return [];
  const okCount = count(mergeCounts(earlierLoads), 'ok');
  return [
    {
      id: 'no-recovery',
      tool,
      value: okCount,
      unit: 'calls',
      evidence: `After ${formatCount(okCount, 'successful call')}, "${tool}" began to fail, and it still failed ${formatDuration(sumValues(RECOVERY_DELAYS_MS))} after the load had stopped. With no other load, ${describeFailures(probes)}.`,
      fix:
        count(lastProbe, 'failed:network') > 0
          ? 'The server is down: read its log.'
          : QUOTA_PATTERN.test(describeFailures(probes))
            ? 'A quota seems to be used up. Raise it, or stay under it with --max-rate.'
            : 'Look for a connection, lock or other resource that a call acquires and never releases.',
    },
  ];
}

export const diagnoseLoad = (load: LoadResult): Diagnosis[] => [
  ...diagnoseErrorAsText([load]),
  ...diagnoseRateLimit([load], measureAcceptedPerSec(load)),
];
