// Retries probes, so that one transient failure does not end a run.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Failure } from '../http/exchange.ts';
import type { Reply } from './client.ts';

export const MAX_PROBE_ATTEMPTS = 4;
const DEFAULT_RETRY_AFTER_MS = 1000;
/** The total across all attempts of one probe. */
const MAX_TOTAL_WAIT_MS = 15_000;

/** Parses a Retry-After header, which contains seconds or a date. */
export function parseRetryAfterMs(header = ''): number {
  const waitMs = /^\d+$/.test(header) ? 1000 * Number(header) : Date.parse(header) - Date.now();
  return Number.isNaN(waitMs) ? DEFAULT_RETRY_AFTER_MS : Math.max(0, waitMs);
}

/** A retry may succeed on another replica or at a later time. */
const isTransientFailure = ({ kind, status = 0 }: Failure): boolean =>
  kind === 'network' || [401, 403, 429].includes(status) || status >= 500;

export async function retryProbe(sendProbe: () => Promise<Reply>): Promise<Reply> {
  let waitedMs = 0;
  for (let attempts = 1; ; attempts++) {
    const reply = await sendProbe();
    if (!reply.failure || !isTransientFailure(reply.failure) || attempts === MAX_PROBE_ATTEMPTS) return reply;
    const waitMs = reply.failure.status === 429 ? parseRetryAfterMs(reply.failure.retryAfter) : 0;
    waitedMs += waitMs;
    if (waitedMs > MAX_TOTAL_WAIT_MS) return reply;
    await sleep(waitMs);
  }
}
