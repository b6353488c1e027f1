// `npm run speed [PATTERN]`: benchmarks our generator and other load generators on the same workload. PATTERN filters rows by name.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { getErrorMessage } from '../../core/errors.ts';
import { formatNumber } from '../../core/format.ts';
import { createRange } from '../../core/lists.ts';
import { resolvePackagePath } from '../../core/paths.ts';
import type { LaunchSpec, ServiceSlot } from '../../fleet/runtime.ts';
import { createLocalRuntime, findBinary } from '../../fleet/runtimes/local.ts';
import { buildListenEnv } from '../../fleet/topology.ts';
import { computeUsageDelta } from '../../fleet/usage.ts';
import { type LoadOverrides, type LoadSpec, mergeLoadOptions, type TrafficOptions } from '../../generator/spec.ts';
import { count, goodputPerSec, mergeHistograms } from '../../metrics/calls.ts';
import {
  benchmarkH2load,
  benchmarkK6,
  benchmarkMcpscale,
  benchmarkSdkClient,
  benchmarkWrk,
  createAutocannonBenchmark,
  type GeneratorBenchmark,
  runMcpscaleLoad,
} from './peers.ts';
import { CONNECTIONS, KNOWN_DELAY_MS, MIXED_WORKLOAD, PLAIN_WORKLOAD, TEMPLATED_WORKLOAD, WARMUP_MS } from './workloads.ts';

const PAIR_COUNT = Number(process.env.PAIRS ?? 5);
const RUN_MS = 2000;
const OPEN_LOOP_MS = 10_000;
const OPEN_LOOP_RATES = [200, 1000, 4000];
const OBSERVER = { onLine: console.error, onUnexpectedExit: console.error, formatLogHint: () => 'Its output is above.' };

type BaseLoadSpec = TrafficOptions & Pick<LoadSpec, 'target' | 'era' | 'seed'>;
type SpecOverrides = LoadOverrides<BaseLoadSpec>;

const runtime = createLocalRuntime();
const started: ServiceSlot[] = [];
const tempDirectory = mkdtempSync(join(tmpdir(), 'mcpscale-speed-'));

async function startTarget(launch: LaunchSpec, env: Record<string, string> = {}): Promise<ServiceSlot> {
  const slot = await runtime.reserve('target', OBSERVER);
  started.push(slot);
  await slot.start({ launch, env: { ...buildListenEnv(slot), ...env } });
  return slot;
}

function createCertificate(): { KEY: string; CERT: string } {
  const [key, cert] = [join(tempDirectory, 'key.pem'), join(tempDirectory, 'cert.pem')];
  const subject = ['-subj', '/CN=speed', '-addext', 'subjectAltName=IP:127.0.0.1'];
  execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, ...subject], { stdio: 'ignore' });
  return { KEY: readFileSync(key, 'utf8'), CERT: readFileSync(cert, 'utf8') };
}

const computeMedian = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] as number;

/** Runs both sides in alternating order, and reports the median of the ratios. */
async function measureRatio(first: () => Promise<number>, second: () => Promise<number>): Promise<string> {
  const pairs: [number, number][] = [];
  for (const round of createRange(PAIR_COUNT))
    pairs.push(round % 2 ? ([await second(), await first()].reverse() as [number, number]) : [await first(), await second()]);
  const ratios = pairs.map(([a, b]) => a / b);
  const medianSummary = `${formatNumber(computeMedian(pairs.map(([a]) => a)))} against ${formatNumber(computeMedian(pairs.map(([, b]) => b)))} calls per CPU second`;
  return `${formatNumber(computeMedian(ratios))}x (${formatNumber(Math.min(...ratios))} to ${formatNumber(Math.max(...ratios))}); ${medianSummary}`;
}

async function measureMedian(measure: () => Promise<number>, repeatCount = PAIR_COUNT): Promise<number> {
  const values: number[] = [];
  for (const _ of createRange(repeatCount)) values.push(await measure());
  return computeMedian(values);
}

try {
  const tls = createCertificate();
  const [tlsPort, http2Port] = [await runtime.reserve('tls', OBSERVER), await runtime.reserve('http2', OBSERVER)];
  const command = `cd "$ROOT" && exec "$NODE" --import tsx bench/tools/speed/responder.ts`;
  const responder = await startTarget(
    { command },
    {
      ROOT: resolvePackagePath(),
      NODE: process.execPath,
      TLS_PORT: String(tlsPort.listen.port),
      HTTP2_PORT: String(http2Port.listen.port),
      ...tls,
    },
  );
  const buildSpec = (path: string, overrides: SpecOverrides = {}): LoadSpec => {
    const target = { url: `http://${responder.address}/${path}` };
    const closedLoop = { workload: PLAIN_WORKLOAD, concurrency: CONNECTIONS, durationMs: RUN_MS, warmupMs: WARMUP_MS };
    return mergeLoadOptions<BaseLoadSpec>({ ...closedLoop, target, era: 'stateless', seed: 1 }, overrides);
  };
  const compareWithPeer =
    (peer: GeneratorBenchmark, spec = buildSpec('json'), binary?: string) =>
    async (): Promise<string> =>
      binary && !findBinary(binary)
        ? `skipped: ${binary} is not on the PATH`
        : measureRatio(
            () => benchmarkMcpscale(spec, tempDirectory),
            () => peer(spec, tempDirectory),
          );
  // k6 supports HTTP/2 only over TLS.
  const http2Spec = buildSpec('', { target: { url: `https://${http2Port.address}/json`, caPem: tls.CERT, http2: true } });
  const validatingAutocannon = createAutocannonBenchmark(true);
  const runOpenLoop = (path: string, ratePerSec: number, durationMs = RUN_MS) =>
    runMcpscaleLoad(buildSpec(path, { ratePerSec, durationMs, warmupMs: 1500 }));
  const measureLagMs = (ratePerSec: number): Promise<number> =>
    measureMedian(async () => (await runOpenLoop('json', ratePerSec)).generator.lagMs.p99 ?? Number.NaN);
  const measurePeakRssMb = async (overrides: SpecOverrides): Promise<number> =>
    (await runMcpscaleLoad(buildSpec('json', overrides))).generator.peakRssBytes / 1e6;

  async function createServerBenchmark(implementation: string): Promise<() => Promise<number>> {
    const slot = await startTarget({ program: 'server' }, { SERVER_SETTINGS: JSON.stringify({ implementation, tools: ['echo'] }) });
    const spec = buildSpec('', { target: { url: `http://${slot.address}/mcp` }, warmupMs: 0 });
    await runMcpscaleLoad({ ...spec, durationMs: 3 * RUN_MS });
    return async () => {
      const before = await slot.usage();
      return (count(await runMcpscaleLoad(spec), 'ok') * 1e6) / (computeUsageDelta(before, await slot.usage()).cpuUs ?? Number.NaN);
    };
  }

  const rows: Record<string, () => Promise<string>> = {
    'autocannon, unique ids and checked replies': compareWithPeer(validatingAutocannon),
    'autocannon, fixed body and no check': compareWithPeer(createAutocannonBenchmark(false)),
    'closed loop, k6': compareWithPeer(benchmarkK6, undefined, 'k6'),
    'closed loop, wrk': compareWithPeer(benchmarkWrk, undefined, 'wrk'),
    'HTTP/2, k6': compareWithPeer(benchmarkK6, http2Spec, 'k6'),
    'HTTP/2, h2load': compareWithPeer(benchmarkH2load, http2Spec, 'h2load'),
    ...Object.fromEntries(
      Object.entries({ json: 'a quick server', wait: 'a 100 ms server' }).flatMap(([path, server]) =>
        OPEN_LOOP_RATES.map((ratePerSec) => [
          `open loop at ${formatNumber(ratePerSec)} calls/s, ${server}, k6`,
          compareWithPeer(
            benchmarkK6,
            buildSpec(path, { ratePerSec, pacing: 'steady', clients: CONNECTIONS, durationMs: OPEN_LOOP_MS }),
            'k6',
          ),
        ]),
      ),
    ),
    'official SDK client': compareWithPeer(benchmarkSdkClient),
    'sessions, against autocannon': compareWithPeer(validatingAutocannon, buildSpec('json', { era: 'session' })),
    'SSE replies, against autocannon': compareWithPeer(validatingAutocannon, buildSpec('sse')),
    'TLS, against autocannon': compareWithPeer(
      validatingAutocannon,
      buildSpec('', { target: { url: `https://${tlsPort.address}/json`, caPem: tls.CERT } }),
    ),
    'templated arguments, against autocannon': compareWithPeer(validatingAutocannon, buildSpec('json', { workload: TEMPLATED_WORKLOAD })),
    'mixed workload, against autocannon': compareWithPeer(validatingAutocannon, buildSpec('json', { workload: MIXED_WORKLOAD })),
    '64 KB results, against autocannon': compareWithPeer(validatingAutocannon, buildSpec('large')),
    'send lag at half the peak rate': async () => {
      const halfPerSec = (await measureMedian(async () => goodputPerSec(await runMcpscaleLoad(buildSpec('json'))), 3)) / 2;
      const lag = await measureLagMs(halfPerSec).then((ms) => `${formatNumber(ms)} ms at p99`, getErrorMessage);
      return `${lag}, at ${formatNumber(halfPerSec)} calls/s`;
    },
    'send lag at 1,000 calls/s': async () => `${formatNumber(await measureLagMs(1000))} ms at p99`,
    'latency added to a known delay': async () =>
      `${formatNumber(await measureMedian(async () => mergeHistograms([await runOpenLoop('delay', 1000)]).getQuantileMs(0.5) - KNOWN_DELAY_MS))} ms at the median, loopback included`,
    'send lag at the median, a fast and a 100 ms server': async () =>
      `${formatNumber((await runOpenLoop('json', 1000)).generator.lagMs.p50)} ms and ${formatNumber((await runOpenLoop('wait', 1000)).generator.lagMs.p50)} ms`,
    'memory for 10,000 sessions': async () =>
      `${formatNumber(await measurePeakRssMb({ era: 'session', clients: 10_000, ratePerSec: 10_000 }))} MB`,
    'memory of a run ten times as long': async () =>
      `${formatNumber(await measurePeakRssMb({ durationMs: 30_000 }))} MB against ${formatNumber(await measurePeakRssMb({ durationMs: 3000 }))} MB`,
    "bare server against the SDK's": async () => measureRatio(await createServerBenchmark('bare'), await createServerBenchmark('sdk')),
  };
  for (const [name, measure] of Object.entries(rows))
    if (new RegExp(process.argv[2] ?? '').test(name)) console.log(`${name}: ${await measure()}`);
} finally {
  for (const slot of started) await slot.release();
  await runtime.close();
  rmSync(tempDirectory, { recursive: true });
}
