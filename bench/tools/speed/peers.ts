// Each generator, run on a spec. All resolve to successful calls per second of their own CPU.
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { createRange, sumValues } from '../../core/lists.ts';
import type { LoadResult } from '../../core/records.ts';
import { recordRequests, runAutocannon } from '../../generator/cross-check.ts';
import { GeneratorPool } from '../../generator/generators.ts';
import { spawnGenerator } from '../../generator/remote.ts';
import type { RecordedRequest } from '../../generator/replay.ts';
import type { LoadSpec } from '../../generator/spec.ts';
import { MODERN_VERSION } from '../../mcp/wire.ts';
import { count, failedCalls } from '../../metrics/calls.ts';
import { CONNECTIONS, WARMUP_MS } from './workloads.ts';

export type GeneratorBenchmark = (spec: LoadSpec, tempDirectory: string) => Promise<number>;

export async function runMcpscaleLoad(spec: LoadSpec): Promise<LoadResult> {
  const generators = new GeneratorPool([spawnGenerator()]);
  const { load } = await generators.run(spec).finally(() => generators.end());
  if (failedCalls(load) > 0) throw new Error(`calls failed: ${JSON.stringify(load.firstFailures)}`);
  return load;
}

export const benchmarkMcpscale: GeneratorBenchmark = async (spec) => {
  const load = await runMcpscaleLoad(spec);
  return (count(load, 'ok') * 1e6) / load.generator.cpuUs;
};

export const createAutocannonBenchmark =
  (isChecked: boolean): GeneratorBenchmark =>
  async (spec) => {
    const requests = await recordRequests(spec, spec.era === 'session' ? CONNECTIONS : 1);
    const { ok, cpuUs } = await runAutocannon({
      url: spec.target.url,
      connections: CONNECTIONS,
      durationMs: spec.durationMs,
      requests,
      isChecked,
    });
    return (ok * 1e6) / cpuUs;
  };

/** bash's `times` reports, to the millisecond, the CPU of the children that it has waited for. */
async function runWithCpuTime(command: string[]): Promise<{ output: string; cpuSeconds: number }> {
  const { stdout } = await promisify(execFile)('bash', ['-c', '"$@" && times', 'bash', ...command]);
  const times = [...stdout.matchAll(/(\d+)m([\d.]+)s/g)].slice(-2);
  return { output: stdout, cpuSeconds: sumValues(times.map(([, minutes, seconds]) => Number(minutes) * 60 + Number(seconds))) };
}

export const benchmarkWrk: GeneratorBenchmark = async (spec, tempDirectory) => {
  const [{ headers, body }] = (await recordRequests(spec, 1)) as [RecordedRequest];
  const script = join(tempDirectory, 'post.lua');
  writeFileSync(script, `wrk.method = "POST"\nwrk.body = [[${body.replace('%ID%', '1')}]]\n`);
  const flags = Object.entries(headers).flatMap(([name, value]) => ['-H', `${name}: ${value}`]);
  const { output, cpuSeconds } = await runWithCpuTime([
    'wrk',
    '-t1',
    `-c${CONNECTIONS}`,
    `-d${spec.durationMs / 1000}s`,
    '-s',
    script,
    ...flags,
    spec.target.url,
  ]);
  return Number(/(\d+) requests in/.exec(output)?.[1]) / cpuSeconds;
};

export const benchmarkH2load: GeneratorBenchmark = async (spec, tempDirectory) => {
  const [{ headers, body }] = (await recordRequests(spec, 1)) as [RecordedRequest];
  const file = join(tempDirectory, 'body.json');
  writeFileSync(file, body.replace('%ID%', '1'));
  const flags = Object.entries(headers).flatMap(([name, value]) => ['-H', `${name}: ${value}`]);
  const { output, cpuSeconds } = await runWithCpuTime([
    'h2load',
    `-c${CONNECTIONS}`,
    `-D${spec.durationMs / 1000}`,
    '-d',
    file,
    ...flags,
    spec.target.url,
  ]);
  return Number(/(\d+) succeeded/.exec(output)?.[1]) / cpuSeconds;
};

/** Enough VUs for twice the calls in flight at a 100 ms server. */
const computeVuCount = (ratePerSec: number, url: string): number => (url.endsWith('/wait') ? Math.ceil(ratePerSec / 5) : CONNECTIONS);

function buildK6Scenario(spec: LoadSpec, durationMs: number): object {
  const duration = `${durationMs}ms`;
  if (!('ratePerSec' in spec)) return { executor: 'constant-vus', vus: CONNECTIONS, duration };
  const { ratePerSec: rate } = spec;
  return { executor: 'constant-arrival-rate', rate, duration, preAllocatedVUs: computeVuCount(rate, spec.target.url) };
}

export const benchmarkK6: GeneratorBenchmark = async (spec, tempDirectory) => {
  const [{ headers, body }] = (await recordRequests(spec, 1)) as [RecordedRequest];
  const [script, summary] = [join(tempDirectory, 'post.js'), join(tempDirectory, 'summary.json')];
  async function runK6(durationMs: number): Promise<{ calls: number; cpuSeconds: number }> {
    const options = { insecureSkipTLSVerify: true, scenarios: { calls: buildK6Scenario(spec, durationMs) } };
    writeFileSync(
      script,
      `import http from 'k6/http';
       import { check } from 'k6';
       export const options = ${JSON.stringify(options)};
       const [headers, body] = ${JSON.stringify([headers, body])};
       export default function () {
         const id = __VU * 1e7 + __ITER;
         const reply = http.post(${JSON.stringify(spec.target.url)}, body.replace('%ID%', id), { headers }).json();
         check(reply, { answered: () => reply.id === id && !reply.result.isError });
       }`,
    );
    const { cpuSeconds } = await runWithCpuTime([
      'k6',
      'run',
      '--quiet',
      '--no-usage-report',
      '--address=',
      `--summary-export=${summary}`,
      script,
    ]);
    return { calls: JSON.parse(readFileSync(summary, 'utf8')).metrics.checks.passes, cpuSeconds };
  }
  // Subtract a warm-up-only run to exclude the cost of startup and warm-up.
  const [short, long] = [await runK6(WARMUP_MS), await runK6(WARMUP_MS + spec.durationMs)];
  return (long.calls - short.calls) / (long.cpuSeconds - short.cpuSeconds);
};

export const benchmarkSdkClient: GeneratorBenchmark = async ({ target, durationMs }) => {
  const client = new Client({ name: 'speed', version: '1' }, { versionNegotiation: { mode: { pin: MODERN_VERSION } } });
  await client.connect(new StreamableHTTPClientTransport(new URL(target.url)));
  async function runClosedLoop(ms: number): Promise<number> {
    const endMs = performance.now() + ms;
    const runClientLoop = async (): Promise<number> => {
      let calls = 0;
      for (; performance.now() < endMs; calls++) await client.callTool({ name: 'echo', arguments: { text: 'hi' } });
      return calls;
    };
    return sumValues(await Promise.all(createRange(CONNECTIONS).map(runClientLoop)));
  }
  await runClosedLoop(durationMs);
  const before = process.cpuUsage();
  const calls = await runClosedLoop(durationMs);
  const { user, system } = process.cpuUsage(before);
  await client.close();
  return (calls * 1e6) / (user + system);
};
