// Adds W3C trace context to calls, and samples the trace IDs to report.
import { randomUUID } from 'node:crypto';
import type { TracedCall } from '../core/records.ts';
import type { PreparedRequest } from '../mcp/wire.ts';

const SAMPLE_COUNT = 5;

export function addTraceContext(request: PreparedRequest): PreparedRequest & { traceId: string } {
  const [traceId, spanId] = [randomUUID().replaceAll('-', ''), randomUUID().replaceAll('-', '').slice(-16)];
  return { ...request, traceId, extraMeta: `"traceparent":"00-${traceId}-${spanId}-01"` };
}

/** Selects the slowest successful calls and the earliest failed calls. */
export const selectTraceSamples = (calls: TracedCall[]): TracedCall[] => [
  ...calls
    .filter(({ failure }) => !failure)
    .sort((a, b) => b.latencyMs - a.latencyMs)
    .slice(0, SAMPLE_COUNT),
  ...calls
    .filter(({ failure }) => failure)
    .sort((a, b) => a.atMs - b.atMs)
    .slice(0, SAMPLE_COUNT),
];

export class TraceSampler {
  #calls: TracedCall[] = [];

  add(call: TracedCall): void {
    if (this.#calls.push(call) > 20 * SAMPLE_COUNT) this.#calls = selectTraceSamples(this.#calls);
  }

  getSamples(): TracedCall[] {
    return selectTraceSamples(this.#calls);
  }
}
