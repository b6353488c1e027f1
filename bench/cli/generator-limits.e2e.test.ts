// Generator and host limits are never attributed to the server.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLI, runCli } from '../testing/drive.ts';
import { skipUnlessAvailable } from '../testing/prerequisites.ts';
import { writeScenarioFile } from '../testing/scenario-file.ts';
import { buildAppCommand, createTempDirectory } from '../testing/servers.ts';

const createShortRunArgs = () => ['run', writeScenarioFile('', { durationMs: 200 }), '--json'];

test('under taskset, host utilization is measured on the allowed cores only', async (context) => {
  skipUnlessAvailable(context, 'linux', 'twoCores');
  const server = buildAppCommand({ tools: { echo: { ms: 2, burnsCpu: true } } });
  const flags = ['--replicas', '2', '--server', server, '--tool', 'echo', '--p99', '100ms', '--out', 'o'];
  const { code, stderr, cwd } = await runCli(['run', 'scaling', ...flags], { command: ['taskset', '-c', '0', ...CLI] });
  expect([code, stderr]).toEqual([3, expect.stringMatching(/may use \(1 core\).*own load/)]);
  expect((await runCli(['plan', 'o', '--rate', '1000'], { cwd })).code).toBe(3);
});

function createPathWithStub(name, script) {
  const directory = createTempDirectory();
  writeFileSync(join(directory, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { PATH: `${directory}:${process.env.PATH}` };
}

test('an nginx with no -e, as on Ubuntu 22.04, is used', async (context) => {
  skipUnlessAvailable(context, 'nginx');
  const script = `for arg; do [ "$arg" = -e ] && { echo 'nginx: invalid option: "e"' >&2; exit 1; }; done; PATH=\${PATH#*:}:/usr/sbin exec nginx "$@"`;
  const { code, json } = await runCli([...createShortRunArgs(), '--runtime', 'local'], { env: createPathWithStub('nginx', script) });
  expect([code, json.environment.balancer]).toEqual([0, 'nginx']);
});

test('auto skips a remote Docker engine and a broken nginx, and logs the reasons', async () => {
  const env = { ...createPathWithStub('nginx', 'echo unknown directive >&2; exit 1'), DOCKER_HOST: 'ssh://127.0.0.1:1' };
  const { code, json, stderr } = await runCli(createShortRunArgs(), { env });
  expect([code, json.environment]).toEqual([
    0,
    expect.objectContaining({ runtime: 'local', balancer: expect.stringMatching(/haproxy|embedded/) }),
  ]);
  expect(stderr).toMatch(/Not using Docker: .*another machine.*Not using nginx: .*unknown directive/s);
});

test('auto skips a Docker engine that responds but cannot pull images', async (context) => {
  skipUnlessAvailable(context, 'docker');
  const { code, json, stderr } = await runCli(createShortRunArgs(), { env: { MCPSCALE_NODE_IMAGE: '127.0.0.1:1/absent:1' } });
  expect([code, json.environment.runtime, stderr]).toEqual([0, 'local', expect.stringMatching(/Not using Docker: .*cannot be pulled/)]);
});

test('sessions in Redis work without GETEX, as on Redis 6.0', async (context) => {
  skipUnlessAvailable(context, 'redis');
  const env = createPathWithStub('redis-server', `PATH=\${PATH#*:} exec redis-server "$@" --rename-command GETEX ''`);
  const path = join(createTempDirectory(), 'mine.mjs');
  const topology = { protocol: 'session', routing: 'direct', replicas: 1, redis: true, server: { legacy: 'redis-session' } };
  const load = { workload: { mix: [{ steps: [{ tool: 'echo' }] }] }, concurrency: 1, maxArrivals: 5, durationMs: 5000 };
  writeFileSync(path, `export default { question: '?', arms: () => [${JSON.stringify({ name: 'one', topology, load })}] };`);
  const { json } = await runCli(['run', path, '--runtime', 'local', '--json'], { env });
  expect(json.scenarios[0].arms[0].trials[0].calls).toMatchObject({ scheduled: 5, ok: 5 });
});
