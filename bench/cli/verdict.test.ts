// The exit code, the terminal, the report and JUnit agree, and nothing passes that was not measured.

import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { readJunit, runCli, SHORT_RUN_FLAGS } from '../testing/drive.ts';
import { createDirectoryWith, startFailingServer, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const TWO_TOOLS = { 'w.yaml': 'mix:\n  - { tool: search }\n  - { tool: other }\n' };

/** Each call of `failingTool` fails. The others take 100 ms, beside which the generator's lag is small. */
const startServerFailing = (failingTool) =>
  startMockServer({
    onCall: ({ message, send, reply }) => (message.params.name === failingTool ? send(500, '') : sleep(100).then(() => reply(TEXT_RESULT))),
  });

test('a rule on one tool’s errors leaves the default limit on the other tools', async () => {
  const { url } = await startServerFailing('other');
  const load = (rule) =>
    runCli(['load', url, '--workload', 'w.yaml', ...SHORT_RUN_FLAGS, '--threshold', rule], { cwd: createDirectoryWith(TWO_TOOLS) });
  const { code, json } = await load('search:errors<1%');
  expect([code, json.thresholds.map(({ value, held }) => [value, held])]).toEqual([
    1,
    [
      [0, true],
      [100, false],
    ],
  ]);
  expect((await load('other:errors<=100%')).code).toBe(0);
});

test('a threshold on a tool with no calls is inconclusive in every output', async () => {
  const { url } = await startServerFailing();
  const cwd = createDirectoryWith({ 'w.yaml': 'mix:\n  - { tool: search, weight: 1000000 }\n  - { tool: rare }\n' });
  const { code, json } = await runCli(
    ['load', url, '--workload', 'w.yaml', ...SHORT_RUN_FLAGS, '--threshold', 'rare:p95<300ms', '--out', 'o'],
    {
      cwd,
    },
  );
  expect([code, json.status, json.thresholds[0]]).toEqual([3, 'inconclusive', expect.objectContaining({ held: null, callCount: 0 })]);
  expect(await readJunit(cwd)).toContain('failures="0" errors="0" skipped="1"');
});

test('a load with no successful call fails in JUnit as it does in the exit code', async () => {
  const { code, cwd } = await runCli([
    'load',
    (await startFailingServer()).url,
    '--tool',
    'echo',
    ...SHORT_RUN_FLAGS,
    '--threshold',
    'errors<=100%',
    '--out',
    'o',
  ]);
  expect([code, await readJunit(cwd)]).toEqual([1, expect.stringContaining('failures="1"')]);
});

test('a header or an argument that equals a tool’s name does not change its threshold', async () => {
  const { url } = await startServerFailing();
  const flags = [
    '--tool',
    'search',
    '-H',
    'X-Mode: search',
    '--args',
    '{"api_key":"search"}',
    '--threshold',
    'search:p95<5s',
    '--out',
    'o',
  ];
  const { code, json, cwd } = await runCli(['load', url, ...flags, ...SHORT_RUN_FLAGS]);
  expect([code, json.thresholds[0].threshold]).toEqual([0, 'search:p95<5s']);
  expect(await readJunit(cwd)).toContain('failures="0" errors="0" skipped="0"');
});

test('a gated load has clients that never re-initialize, as the official ones', async () => {
  const onCall = ({ request, message, send, reply }) =>
    request.headers['mcp-session-id'] === 's3' && message.id > 1 ? send(404, '') : sleep(100).then(() => reply(TEXT_RESULT));
  const { url } = await startMockServer({ legacy: true, onCall });
  const { code, json } = await runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, '--clients', '1', '--threshold', 'errors<20%']);
  expect([code, json.calls.failed]).toEqual([1, { 'session-lost': 19 }]);
});
