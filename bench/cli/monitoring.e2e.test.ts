// The outputs of `load` for CI jobs and dashboards, during and after the run.
import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { SHORT_RUN_FLAGS, startCli } from '../testing/drive.ts';
import { skipUnlessAvailable } from '../testing/prerequisites.ts';
import { createTempDirectory, listenOnFreePort, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const createLoadArgs = (url, ...flags) => ['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, '--out', 'o', ...flags];

async function findFreePort() {
  const server = createServer();
  const port = await listenOnFreePort(server);
  server.close();
  return port;
}

test('Prometheus reads the live metrics', async (context) => {
  skipUnlessAvailable(context, 'prometheus');
  const { url } = await startMockServer({ onCall: ({ reply }) => sleep(60).then(() => reply(TEXT_RESULT)) });
  const [metricsPort, prometheusPort, cwd] = [await findFreePort(), await findFreePort(), createTempDirectory()];
  const config = {
    global: { scrape_interval: '1s' },
    scrape_configs: [{ job_name: 'a', static_configs: [{ targets: [`127.0.0.1:${metricsPort}`] }] }],
  };
  writeFileSync(join(cwd, 'prometheus.yml'), JSON.stringify(config));
  const flags = ['--config.file=prometheus.yml', `--web.listen-address=127.0.0.1:${prometheusPort}`, '--storage.tsdb.path=data'];
  const prometheus = spawn('prometheus', flags, { cwd, stdio: 'ignore' });
  context.onTestFinished(() => prometheus.kill('SIGKILL'));
  startCli(createLoadArgs(url, '--metrics-port', `${metricsPort}`).with(7, '1m'));
  const query = new URLSearchParams({ query: 'histogram_quantile(0.5, mcpscale_call_duration_seconds_bucket{tool="echo"})' });
  const queryMedianSeconds = async () =>
    Number((await (await fetch(`http://127.0.0.1:${prometheusPort}/api/v1/query?${query}`)).json()).data.result[0].value[1]);
  await expect.poll(queryMedianSeconds, { timeout: 45_000, interval: 500 }).toBeCloseTo(0.075, 1);
});
