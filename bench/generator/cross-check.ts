import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createRange } from '../core/lists.ts';
import { getProgramArgs } from '../core/paths.ts';
import { McpClient } from '../mcp/client.ts';
import { getProtocolVersion } from '../mcp/detect.ts';
import { runWithEndpoint } from '../mcp/endpoint.ts';
import { compileWorkload } from '../workload/compile.ts';
import { createInitialScope } from '../workload/template.ts';
import { type RecordedRequest, toRecordedRequest } from './replay.ts';
import type { LoadSpec } from './spec.ts';
import { createEndpoint } from './virtual-user.ts';

export interface CrossCheckOptions {
  url: string;
  connections: number;
  durationMs: number;
  requests: RecordedRequest[];
  /** If true, IDs are unique and responses are validated. If false, one fixed body is sent with no validation. */
  isChecked: boolean;
}

export interface CrossCheckResult {
  ok: number;
  durationMs: number;
  cpuUs: number;
}

/** Records the first call of each conversation as mcpscale's client sends it, so that another tool can send identical requests. */
export function recordRequests(spec: LoadSpec, clients: number): Promise<RecordedRequest[]> {
  return runWithEndpoint(createEndpoint(spec), async (endpoint) => {
    const requests: RecordedRequest[] = [];
    for (const clientIndex of createRange(clients)) {
      const client = new McpClient(endpoint, getProtocolVersion(spec.era === 'stateless' ? 'stateless' : 'session'));
      if (!client.isOpen) await client.open();
      for (const step of (await compileWorkload(spec.workload, spec.listing)).flatMap(({ steps }) => steps.slice(0, 1))) {
        requests.push(toRecordedRequest((await client.call(step.request(createInitialScope(spec.workload.rows, clientIndex)))).exchange));
      }
    }
    return requests;
  });
}

export async function runAutocannon(options: CrossCheckOptions, signal?: AbortSignal): Promise<CrossCheckResult> {
  const execution = promisify(execFile)(process.execPath, getProgramArgs('cross-check'), { signal });
  execution.child.stdin?.end(JSON.stringify(options));
  return JSON.parse((await execution).stdout);
}
