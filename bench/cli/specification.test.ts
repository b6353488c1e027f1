// Where the specification or the official client decides what a call does.

import { expect, test } from 'vitest';
import { runCli, SHORT_RUN_FLAGS, sendTestLoad } from '../testing/drive.ts';
import { createDirectoryWith, startMockServer, TEXT_RESULT } from '../testing/servers.ts';
import { conversation } from '../workload/types.ts';

const loadEcho = (url, ...flags) => runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, ...flags]);

test('a result with only requestState is retried after 250 ms, for at most 10 rounds', async () => {
  const { url, calls } = await startMockServer({ onCall: ({ reply }) => reply({ resultType: 'input_required', requestState: 's' }) });
  expect((await sendTestLoad(url, { maxArrivals: 1 })).calls.failed).toEqual({ 'bad-reply': 1 });
  expect(calls()).toHaveLength(11);
  expect((await sendTestLoad(url, { maxArrivals: 1, timeoutMs: 400 })).calls.failed).toEqual({ timeout: 1 });
  expect(calls().length).toBeLessThanOrEqual(13);
});

test('after -32020 the tools are listed again, and the call is sent once more', async () => {
  const tools = [{ name: 'echo', inputSchema: { properties: { region: { type: 'string' } } } }];
  const onCall = ({ request, reply, refuse }) => {
    if (calls().length === 1) tools[0].inputSchema.properties.region['x-mcp-header'] = 'Region';
    return calls().length === 1 || request.headers['mcp-param-region'] === 'eu' ? reply(TEXT_RESULT) : refuse(400, -32020);
  };
  const { url, calls } = await startMockServer({ tools, onCall });
  const { json } = await loadEcho(url, '--args', '{"region":"eu"}');
  expect([json.calls.ok, json.retries > 0]).toEqual([20, true]);
});

test('a 2026 result with no content is a failure', async () => {
  const { url } = await startMockServer({ onCall: ({ reply }) => reply({ resultType: 'complete', structuredContent: {} }) });
  expect((await sendTestLoad(url)).calls.failed).toEqual({ 'bad-reply': 5 });
});

test('a subscription that the acknowledgement declines is not open', async () => {
  const acknowledgement = { jsonrpc: '2.0', method: 'notifications/subscriptions/acknowledged', params: { notifications: {} } };
  const onAny = ({ message, stream }) =>
    message.method === 'subscriptions/listen' && (stream().write(`data: ${JSON.stringify(acknowledgement)}\n\n`) || true);
  const { load } = await sendTestLoad((await startMockServer({ onAny })).url, {
    workload: { ...conversation({ tool: 'echo' }), subscribe: ['a://b'] },
  });
  expect([load.counts['streams.held'], load.counts['subscriptions.declined']]).toEqual([undefined, 1]);
});

test('a server that supports only another revision is named as that', async () => {
  const error = { code: -32022, message: 'no', data: { supported: ['2027-06-01'] } };
  const { url } = await startMockServer({ onAny: ({ send, message }) => send(400, { jsonrpc: '2.0', id: message.id, error }) });
  expect(await loadEcho(url)).toMatchObject({ code: 4, stderr: expect.stringContaining('2027-06-01') });
});

test.for([
  ['"tasks: true"', { tasks: true }, {}],
  ['a tool that requires them', {}, { execution: { taskSupport: 'required' } }],
])('the tasks of 2025-11-25 are refused: %s', async ([, workload, tool]) => {
  const { url, calls } = await startMockServer({ legacy: true, tools: [{ name: 'echo', inputSchema: { type: 'object' }, ...tool }] });
  const cwd = createDirectoryWith({ 'w.json': JSON.stringify({ mix: [{ tool: 'echo' }], ...workload }) });
  expect([(await runCli(['load', url, '--workload', 'w.json', ...SHORT_RUN_FLAGS], { cwd })).code, calls()]).toEqual([2, []]);
});

const listFailedChecks = async (url) =>
  (await runCli(['check', url, '--json'])).json.checks.flatMap(({ id, status }) => (status === 'fail' ? id : []));

test('check passes a conformant server that has no tools', async () => {
  const hints = { resultType: 'complete', ttlMs: 0, cacheScope: 'public' };
  function onAny({ request: { headers }, message: { id, method }, reply, refuse, send }) {
    const error = { code: -32022, message: 'no', data: { supported: ['2026-07-28'] } };
    if (headers['mcp-protocol-version'] !== '2026-07-28') return send(400, { jsonrpc: '2.0', id, error });
    if (headers['mcp-method'] !== method) return refuse(400, -32020);
    if (method === 'resources/list') return reply({ resources: [], ...hints });
    return method === 'server/discover'
      ? reply({ supportedVersions: ['2026-07-28'], capabilities: { resources: {} }, ...hints })
      : refuse(404, -32601);
  }
  expect(await listFailedChecks((await startMockServer({ onAny })).url)).toEqual([]);
});

test.for([
  [{ a: { type: 'string', 'x-mcp-header': 'A' }, b: { default: { 'x-mcp-header': 1 } } }, false],
  [{ a: { type: 'number', 'x-mcp-header': 'A' } }, true],
  [{ a: { type: 'string', 'x-mcp-header': 'A B' } }, true],
  [{ a: { type: 'array', items: { type: 'string', 'x-mcp-header': 'A' } } }, true],
  [{ a: { type: 'string', 'x-mcp-header': 'A' }, b: { type: 'string', 'x-mcp-header': 'a' } }, true],
])('check of the annotations in %j fails: %s', async ([properties, isInvalid]) => {
  const { url } = await startMockServer({ tools: [{ name: 'echo', inputSchema: { type: 'object', properties } }] });
  expect((await listFailedChecks(url)).includes('header-annotations')).toBe(isInvalid);
});
