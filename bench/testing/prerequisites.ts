import { spawnSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { findBinary } from '../fleet/runtimes/local.ts';

export const findChromium = () => ['chromium', 'chromium-browser', 'google-chrome'].map(findBinary).find(Boolean);

const PREREQUISITES = {
  linux: [() => process.platform === 'linux', 'it needs Linux'],
  twoCores: [() => availableParallelism() > 1, 'it needs two cores'],
  nginx: [() => findBinary('nginx'), 'nginx is not installed'],
  haproxy: [() => findBinary('haproxy'), 'HAProxy is not installed'],
  redis: [() => findBinary('redis-server'), 'redis-server is not installed'],
  prometheus: [() => findBinary('prometheus'), 'Prometheus is not installed'],
  actionlint: [() => findBinary('actionlint'), 'actionlint is not installed'],
  openssl: [() => findBinary('openssl'), 'openssl is not installed'],
  chromium: [findChromium, 'Chromium is not installed'],
  docker: [() => spawnSync('docker', ['info'], { timeout: 10_000 }).status === 0, 'no Docker engine is reachable'],
  kubernetes: [() => process.env.MCPSCALE_TEST_CONTEXT, 'MCPSCALE_TEST_CONTEXT is not set to a Kubernetes test context'],
  python: [() => process.env.MCPSCALE_TEST_PYTHON, 'MCPSCALE_TEST_PYTHON is not set to a Python with the mcp package'],
  schemas: [() => process.env.MCPSCALE_TEST_SCHEMAS, 'MCPSCALE_TEST_SCHEMAS is not set to the MCP schema directory'],
};

/** Skips the test and says why. With MCPSCALE_NO_SKIPS it fails instead. */
export function skipUnlessAvailable(context, ...names) {
  for (const name of names) {
    const [isAvailable, reason] = PREREQUISITES[name];
    if (isAvailable()) continue;
    if (process.env.MCPSCALE_NO_SKIPS) throw new Error(`skips count as failures: ${reason}`);
    context.skip(reason);
  }
}
