import { execFileSync, spawnSync } from 'node:child_process';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { GeneratorPool } from '../../generator/generators.ts';
import { spawnGenerator } from '../../generator/remote.ts';
import { startRuntime } from '../../runner/setup.ts';
import { runCli, startCli } from '../../testing/drive.ts';
import { skipUnlessAvailable } from '../../testing/prerequisites.ts';
import { startFleet } from '../../testing/servers.ts';
import { conversation } from '../../workload/types.ts';
import { getBaseImage } from '../base-images.ts';
import { parseDockerStats } from './docker.ts';
import { parseCgroupUsage } from './kubernetes-slot.ts';
import { listProcessesWithPs } from './process-table.ts';

const runDocker = (...args) => execFileSync('docker', args, { encoding: 'utf8' }).trim();
const listDockerResources = () =>
  ['ps -a', 'network ls', 'images'].map((list) => runDocker(...list.split(' '), '-q', '--filter', 'label=mcpscale.owner')).join('\n');

test.for(['local', 'docker', 'kubernetes'])('the runtime contract: %s', async (name, context) => {
  if (name !== 'local') skipUnlessAvailable(context, name);
  const runtime = await startRuntime(name, process.env.MCPSCALE_TEST_CONTEXT);
  const fleet = await startFleet({ server: { implementation: 'bare' } }, { runtime, cpus: 0.5 });
  const generators = new GeneratorPool((await runtime.startGenerators?.(1, 120_000, '{}')) ?? [spawnGenerator()]);
  context.onTestFinished(() => generators.end());
  const replica = fleet.replica(0);
  const { slot } = replica;
  const sendCalls = async (step, changes, hooks) => {
    const spec = {
      target: { url: fleet.url },
      era: 'stateless',
      seed: 1,
      concurrency: 1,
      maxArrivals: 1,
      durationMs: 20_000,
      workload: conversation(step),
    };
    return (await generators.run({ ...spec, ...changes }, hooks)).load.counts;
  };
  const getToolCallCount = () => slot.read('/stats').then(({ toolCalls }) => toolCalls);

  const before = await slot.usage();
  await sendCalls({ tool: 'echo' }, { concurrency: 8, maxArrivals: 2000 });
  const after = await slot.usage();
  expect(await getToolCallCount()).toBe(2000);
  expect(after.cpuUs - before.cpuUs).toBeGreaterThan(10_000);
  expect(after.memoryBytes).toBeGreaterThan(5e6);
  if (name === 'docker') {
    expect(after.throttledUs).toBeGreaterThan(0);
    expect(runDocker('ps', '--filter', 'label=mcpscale.owner', '--format', '{{.Ports}}')).toMatch(/^127\.0\.0\.1:\d+->3000\/tcp$/);
  }

  let frozen = null;
  const beforeStart = () =>
    new Promise((onFrozen) => {
      frozen = slot.freeze(800, onFrozen);
    }).then(() => sleep(50));
  expect(await sendCalls({ tool: 'echo' }, { timeoutMs: 200 }, { beforeStart })).toMatchObject({ 'failed:timeout': 1 });
  await frozen;

  await sendCalls({ tool: 'effect', args: { key: 7 } });
  await slot.crash(0, () => {});
  expect(await getToolCallCount()).toBe(0);
  expect(fleet.ledger.get(7)).toBe(1);

  await expect.poll(async () => (await sendCalls({ tool: 'echo' })).ok, { timeout: 5000 }).toBe(1);
  const during = () => sleep(300).then(() => fleet.replace(replica, 5000));
  expect(await sendCalls({ tool: 'effect', args: { key: 8, ms: 2500 } }, {}, { during })).toMatchObject({ ok: 1 });
  expect(await getToolCallCount()).toBe(0);

  // The exits above were requested. The next one is unexpected.
  expect(fleet.signal.aborted).toBe(false);
  await fleet.replace(replica, 5000, { exitAfterCalls: 1 });
  await expect
    .poll(() => sendCalls({ tool: 'echo' }, { timeoutMs: 500 }).then(() => fleet.signal.reason?.message), { timeout: 20_000 })
    .toMatch(/r1\S* exited with code 9/);
});

test('a whole scenario runs in containers and leaks no resources, even if the run is killed', async (context) => {
  skipUnlessAvailable(context, 'docker');
  const before = listDockerResources();
  const { code, json } = await runCli(['run', 'failover', '--runtime', 'docker', '--protocol', 'session', '--duration', '2s', '--json']);
  expect([code, json.environment.runtime]).toEqual([0, 'docker']);
  for (const { trials } of json.scenarios[0].arms) expect(trials[0].sessions.lost).toBeGreaterThan(20);
  expect(listDockerResources()).toBe(before);

  const { child } = startCli(['run', 'failover', '--runtime', 'docker']);
  await expect
    .poll(() => runDocker('ps', '-q', '--filter', 'label=mcpscale.owner').split('\n').length, { timeout: 60_000, interval: 300 })
    .toBeGreaterThan(7);
  child.kill('SIGKILL');
  await expect.poll(listDockerResources, { timeout: 30_000, interval: 500 }).toBe(before);
});

test('the next start removes a dead run’s resources, and keeps a live run’s', async (context) => {
  skipUnlessAvailable(context, 'docker');
  const owners = [spawnSync('true').pid, process.pid].map((pid) => `mcpscale.owner=${hostname()}/${pid}/planted`);
  const [, live] = owners.map((owner) => runDocker('create', '--label', owner, '--entrypoint', 'true', getBaseImage('node')));
  context.onTestFinished(() => runDocker('rm', live));
  await (await startRuntime('docker')).close();
  expect(owners.map((owner) => runDocker('ps', '-aq', '--no-trunc', '--filter', `label=${owner}`))).toEqual(['', live]);
});

test('an image pull error suggests --runtime local', async (context) => {
  skipUnlessAvailable(context, 'docker');
  const { code, stderr } = await runCli(['run', '--runtime', 'docker'], { env: { MCPSCALE_NODE_IMAGE: '127.0.0.1:1/absent:1' } });
  expect([code, stderr]).toEqual([4, expect.stringMatching(/absent:1 cannot be pulled.*--runtime local/s)]);
});

test('usage is read from ps, and from either version of cgroups', () => {
  const self = listProcessesWithPs().find(({ pid }) => pid === process.pid);
  expect([self.parent, self.memoryBytes() > 10e6]).toEqual([process.ppid, true]);
  const usage = { cpuUs: 5000, throttledUs: 7, memoryBytes: 900 };
  expect(parseCgroupUsage('usage_usec 5000\nthrottled_usec 7\nanon 900\n')).toEqual(usage);
  expect(parseCgroupUsage('5000000\nthrottled_time 7000\ncache 1\nrss 900\n')).toEqual(usage);
});

test('a reading that failed is unknown, and not zero', () => {
  const unknown = { cpuUs: null, throttledUs: null, memoryBytes: null };
  const fromPodman = { cpu_stats: { cpu_usage: { total_usage: 5e6 } }, memory_stats: { usage: 1 } };
  expect([parseCgroupUsage(''), parseDockerStats(undefined), parseDockerStats(fromPodman)]).toEqual([
    unknown,
    unknown,
    { ...unknown, cpuUs: 5000 },
  ]);
});
