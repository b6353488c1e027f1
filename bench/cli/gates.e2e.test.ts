// Thresholds on servers that mcpscale starts.

import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sumValues } from '../core/lists.ts';
import { runCli, SHORT_RUN_FLAGS } from '../testing/drive.ts';
import { skipUnlessAvailable } from '../testing/prerequisites.ts';
import { writeScenarioFile } from '../testing/scenario-file.ts';
import { buildAppCommand, buildServerCommand } from '../testing/servers.ts';
import { openRun } from './analysers.ts';

const LOCAL = ['--runtime', 'local', '--balancer', 'embedded', '--json'];
const SESSION_SERVER = buildServerCommand({ implementation: 'bare', legacy: 'session', modern: false });

test('a restart that loses sessions fails the gate, unless the clients re-initialize', async () => {
  const flags = [
    ...LOCAL,
    '--server',
    SESSION_SERVER,
    '--tool',
    'echo',
    '--replicas',
    '2',
    '--rate',
    '60',
    '--duration',
    '1s',
    '--pre-stop',
    '100ms',
  ];
  const restart = (...more) => runCli(['run', 'rolling-restart', ...flags, '--threshold', 'errors<5%', '--out', 'o', ...more]);
  const official = await restart();
  expect([official.code, official.json.thresholds[0].held]).toEqual([1, false]);
  const [{ best, arms }] = openRun(join(official.cwd, 'o')).scenarios;
  expect(arms.filter(({ tags }) => tags.gated).map(({ name }) => name)).not.toContain(best?.arm);
  expect((await restart('--on-session-lost', 'resend')).code).toBe(0);
});

test('run gates on max and goodput, and keeps --max-errors beside a rule on one tool’s errors', async () => {
  const rules = ['max<1ms', 'goodput>1', 'work:errors<=100%'].flatMap((rule) => ['--threshold', rule]);
  const flags = [
    ...LOCAL,
    '--server',
    buildAppCommand({ tools: { work: { ms: 300 } } }),
    '--tool',
    'work',
    '--rate',
    '60',
    '--duration',
    '1s',
  ];
  const { code, json } = await runCli(['run', 'rolling-restart', ...flags, ...rules, '--max-errors', '0.5%']);
  expect([code, json.thresholds.map(({ held }) => held)]).toEqual([1, [false, true, true, false]]);
});

test('soak loads a slow server at a rate that it can serve', async () => {
  const server = buildAppCommand({ slots: 1, tools: { work: { ms: 50, usesSlot: true } } });
  const { json } = await runCli(['run', 'soak', ...LOCAL, '--server', server, '--tool', 'work', '--duration', '3s']);
  const { phases } = json.scenarios[0].arms[0].trials[0];
  expect(sumValues(phases.map(({ calls }) => calls.scheduled)) / 3).toBeLessThan(20);
});

test('soak does not judge memory from calls that failed', async () => {
  const server = buildAppCommand({ admits: 1, tools: { work: { ms: 100 } } });
  const { code, json } = await runCli(['run', 'soak', ...LOCAL, '--server', server, '--tool', 'work', '--rate', '200', '--duration', '2s']);
  expect([code, json.scenarios[0].findings]).toEqual([3, []]);
});

test('load takes a server that mcpscale starts', async () => {
  const { code, json } = await runCli([
    'load',
    '--server',
    buildAppCommand({ tools: { echo: { ms: 100 } } }),
    '--tool',
    'echo',
    ...SHORT_RUN_FLAGS,
  ]);
  expect([code, json.calls.ok, json.usage.r1.memoryBytes > 1e7]).toEqual([0, 20, true]);
});

test('compare decides two capacities that both reach --max-rate', async () => {
  const server = ['--server', buildAppCommand({ tools: { echo: { ms: 50 } } })];
  const flags = [
    '--tool',
    'echo',
    '--rate',
    '40',
    '--rounds',
    '1',
    '--duration',
    '300ms',
    '--threshold',
    'p90<1s',
    '--max-rate',
    '60',
    '--budget',
    '60s',
  ];
  const { json } = await runCli(['compare', ...server, ...server, ...flags, '--json']);
  expect(json.figures.find(({ metric }) => metric === 'capacity')).toMatchObject({ before: 60, after: 60, verdict: 'within tolerance' });
});

test('a mirror of Docker Hub does not hide images that exist only here', async (context) => {
  skipUnlessAvailable(context, 'docker');
  const env = { TESTCONTAINERS_HUB_IMAGE_NAME_PREFIX: '127.0.0.1:1/mirror/' };
  const { code, json } = await runCli(
    ['run', writeScenarioFile('', { durationMs: 200 }), '--runtime', 'docker', '--balancer', 'embedded', '--json'],
    { env },
  );
  expect([code, json.environment.runtime]).toEqual([0, 'docker']);
});
