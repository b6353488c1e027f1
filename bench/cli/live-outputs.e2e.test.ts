import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { sumValues } from '../core/lists.ts';
import { runCli, SHORT_RUN_FLAGS, startCli } from '../testing/drive.ts';
import { createDirectoryWith, listenOnFreePort, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const createLoadArgs = (url, ...flags) => ['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, '--out', 'o', ...flags];

async function findFreePort() {
  const server = createServer();
  const port = await listenOnFreePort(server);
  server.close();
  return port;
}

test('a failed threshold appears in JUnit and in the summary, and the slices add up', async () => {
  const { url } = await startMockServer({ onCall: ({ reply }) => sleep(60).then(() => reply(TEXT_RESULT)) });
  const { code, cwd } = await runCli(
    createLoadArgs(url, '--threshold', 'echo:p50<20ms', '--threshold', 'errors<50%', '--label', 'a <b> & c'),
  );
  const renderReport = async (format) =>
    readFileSync(join(cwd, (await runCli(['report', 'o', '--format', format], { cwd })).stdout.trim()), 'utf8');
  const [junit, summary, slices] = await Promise.all(['junit', 'summary', 'slices'].map(renderReport));
  expect([code, junit]).toEqual([1, expect.stringContaining('name="a &lt;b&gt; &amp; c" tests="2" failures="1"')]);
  expect(summary).toMatch(/failed.*echo/s);
  expect(sumValues(parse(slices, { columns: true, cast: true }).map(({ ok }) => ok))).toBe(20);
});

test('--abort-on aborts a failing load and not a healthy one', async () => {
  const [failing, healthy] = [await startMockServer({ onCall: ({ send }) => send(500, '') }), await startMockServer()];
  const runs = [
    runCli(createLoadArgs(failing.url, '--abort-on', 'errors>5%').with(7, '1m')),
    runCli(createLoadArgs(healthy.url, '--abort-on', 'errors>5%')),
  ];
  expect([...(await Promise.all(runs)).map(({ code }) => code), failing.calls().length < 400]).toEqual([1, 0, true]);
});

test('--trace lists the ids that the server saw for its slowest and its failed call', async () => {
  let calls = 0;
  const { url, calls: getReceivedCalls } = await startMockServer({
    async onCall({ reply, send }) {
      const number = calls++;
      if (number === 5) await sleep(400);
      return number === 9 ? send(500, '') : reply(TEXT_RESULT);
    },
  });
  const { traces } = (await runCli(createLoadArgs(url, '--trace'))).json;
  const getTraceId = (number) => /^00-([0-9a-f]{32})-[0-9a-f]{16}-01$/.exec(getReceivedCalls()[number].params._meta.traceparent)[1];
  expect([traces[0].traceId, traces.find(({ failure }) => failure).traceId]).toEqual([getTraceId(5), getTraceId(9)]);
});

test('--scrape divides the server’s CPU by its calls', async () => {
  const { url, calls } = await startMockServer();
  const renderMetrics = () => `process_cpu_seconds_total ${0.002 * calls().length}\nprocess_resident_memory_bytes 5e7\n`;
  const port = await listenOnFreePort(createServer((_request, response) => response.end(renderMetrics())));
  const { cwd } = await runCli(createLoadArgs(url, '--scrape', `http://127.0.0.1:${port}/metrics`).with(7, '2s'));
  const cpuUs = Number(/([\d,]+) µs of CPU/.exec(readFileSync(join(cwd, 'o', 'report.html'), 'utf8'))[1].replace(',', ''));
  expect(cpuUs / 2000).toBeCloseTo(1, 0.7);
});

test('--during runs a command under load, and a failed one makes the run inconclusive', async () => {
  const { url } = await startMockServer();
  const { code, json, stderr } = await runCli([
    'load',
    url,
    '--tool',
    'echo',
    '--warmup',
    '0',
    '--during',
    'echo deployed; exit 5',
    '--json',
  ]);
  expect([code, json.faults, stderr]).toEqual([3, [expect.objectContaining({ exitCode: 5 })], expect.stringContaining('during: deployed')]);
});

test('--scrape follows a redirect, and reads Micrometer’s names', async () => {
  const { url, calls } = await startMockServer();
  const formatMetrics = () =>
    `process_cpu_time_ns_total ${2e6 * calls().length}\njvm_memory_used_bytes{area="heap"} 3.0E7\njvm_memory_used_bytes{area="nonheap"} 2.0E7\n`;
  const port = await listenOnFreePort(
    createServer((request, response) =>
      request.url === '/metrics' ? response.writeHead(307, { location: '/metrics/' }).end() : response.end(formatMetrics()),
    ),
  );
  const { values } = (await runCli(createLoadArgs(url, '--scrape', `http://127.0.0.1:${port}/metrics`))).json;
  expect([values.scrapedCpuUs > 20_000, values.scrapedBytes]).toEqual([true, 5e7]);
});

test('a Prometheus label holds no control character', async () => {
  const port = await findFreePort();
  const cwd = createDirectoryWith({ 'w.json': JSON.stringify({ mix: [{ tool: 'echo', name: 'a"\u001b\rb' }] }) });
  startCli(
    ['load', (await startMockServer()).url, '--workload', 'w.json', ...SHORT_RUN_FLAGS, '--duration', '1m', '--metrics-port', `${port}`],
    {
      cwd,
    },
  );
  await expect.poll(async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text(), { timeout: 10_000 }).toContain('tool="a\\"  b"');
});
