import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { runCli } from '../../testing/drive.ts';
import { skipUnlessAvailable } from '../../testing/prerequisites.ts';
import { startFleet } from '../../testing/servers.ts';
import { createKubernetesRuntime } from './kubernetes.ts';

const testContext = process.env.MCPSCALE_TEST_CONTEXT;
const listNamespaces = () => execFileSync('kubectl', [`--context=${testContext}`, 'get', 'namespaces', '-o', 'name'], { encoding: 'utf8' });

test('a real crash on Kubernetes loses that replica’s sessions, and the namespace is deleted after the run', async (context) => {
  skipUnlessAvailable(context, 'kubernetes');
  const before = listNamespaces();
  const { json } = await runCli([
    'run',
    'failover',
    '--runtime',
    'kubernetes',
    '--context',
    testContext,
    '--protocol',
    'session',
    '--rate',
    '100',
    '--json',
  ]);
  expect(json.scenarios[0].arms[0].trials[0].sessions.lost).toBeGreaterThan(20);
  expect(listNamespaces()).toBe(before);
});

test('three Kubernetes generator pods deliver the same call count as one, matching the server’s count', async (context) => {
  skipUnlessAvailable(context, 'kubernetes');
  const runtime = await createKubernetesRuntime(testContext);
  const fleet = await startFleet({ server: { implementation: 'bare', slots: 1000, serviceMs: 100 } }, { runtime });
  const load = [
    'load',
    fleet.url,
    '--tool',
    'work',
    '--rate',
    '300',
    '--duration',
    '3s',
    '--warmup',
    '0',
    '--context',
    testContext,
    '--json',
  ];
  const getToolCallCount = async () => (await fleet.replica(0).slot.read('/stats')).toolCalls;
  const totals = [];
  for (const count of [1, 3]) {
    const before = await getToolCallCount();
    const { calls, latencyMs, generator } = (await runCli([...load, '--generators', String(count)])).json;
    console.log({ calls, latencyMs, generator });
    // The extra call is the preflight call.
    expect([calls.failed, generator.count, (await getToolCallCount()) - before]).toEqual([{}, count, calls.ok + 1]);
    expect(latencyMs.p50 / 100).toBeCloseTo(1, 0.7);
    totals.push(calls.ok);
  }
  expect(totals[1]).toBe(totals[0]);
});
