// Real processes whose limit is known: slots ÷ service time.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../testing/drive.ts';
import { buildAppCommand, createTempDirectory, startFleet } from '../testing/servers.ts';

const LOCAL = ['--runtime', 'local', '--balancer', 'embedded'];
const SATURATION_PER_SEC = 100;
const POOL = buildAppCommand({ slots: 4, tools: { work: { ms: 40, usesSlot: true } } });

test('scaling finds a capacity just below saturation, and plan --verify requires the server flags again', async () => {
  const serverFlags = [...LOCAL, '--server', POOL, '--tool', 'work', '--json'];
  const { json, cwd } = await runCli([
    'run',
    'scaling',
    '--replicas',
    '1',
    '--p99',
    '250ms',
    '--budget',
    '16s',
    '--out',
    'o',
    ...serverFlags,
  ]);
  const [singleReplicaPlan] = (await runCli(['plan', 'o', '--rate', '50', '--json'], { cwd })).json.plans;
  expect([json.scenarios[0].voided, singleReplicaPlan.replicas]).toEqual([[], 1]);
  const plan = ['plan', 'o', '--rate', `${1.3 * SATURATION_PER_SEC}`, '--spare', '1', '--routing', 'round-robin', '--verify'];
  expect(await runCli(plan, { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining('name it again') });
  expect(await runCli([...plan, ...serverFlags, '--args', '{"other":1}'], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('workload differs'),
  });
  const [planned] = (await runCli([...plan, '--duration', '5s', ...serverFlags], { cwd })).json.plans;
  expect(planned).toMatchObject({
    protocol: 'stateless',
    routing: 'round-robin',
    replicas: 3,
    extrapolated: true,
    verified: { met: true },
  });
});

test('a live server is never sent more than --max-rate, and its capacity is then a lower bound', async () => {
  const { url } = await startFleet({ server: { implementation: 'bare' } });
  const { code, stdout } = await runCli([
    'capacity',
    url,
    '--tool',
    'work',
    '--threshold',
    'p90<200ms',
    '--max-rate',
    '60',
    '--budget',
    '15s',
  ]);
  expect([code, Number(/at least (\d+)/i.exec(stdout)[1]) <= 60]).toEqual([0, true]);
});

test('a service time above the objective stops the search, and the tool is reported', async () => {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, 'mix.yaml'), 'mix:\n  - { tool: search, weight: 3 }\n  - { tool: summarize }\n');
  const server = buildAppCommand({ tools: { search: { ms: 10, sigma: 0.5 }, summarize: { ms: 400, toMs: 600 } } });
  const { code, stdout } = await runCli(['capacity', '--server', server, '--workload', 'mix.yaml', '--p99', '200ms'], { cwd });
  expect([code, stdout]).toEqual([1, expect.stringMatching(/summarize.*service\s+time/s)]);
});

test('a server on another machine needs --max-rate before anything is sent', async () => {
  const { code, stderr } = await runCli(['capacity', 'http://mcp.invalid/mcp', '--tool', 'a', '--p99', '1s']);
  expect([code, stderr]).toEqual([2, expect.stringContaining('--max-rate')]);
});
