import { existsSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { AUDIENCE } from '../fleet/topology.ts';
import { readAllFiles, runCli, SHORT_RUN_FLAGS, sendTestLoad, startCli } from '../testing/drive.ts';
import { createTempDirectory, startFleet, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const runLoad = (url, flags = [], options = undefined) => runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, ...flags], options);
const startServerWithLatency = (ms) => startMockServer({ onCall: ({ reply }) => sleep(ms).then(() => reply(TEXT_RESULT)) });

test('the summary has the documented shape, and a run is never overwritten', async () => {
  const { url } = await startMockServer();
  const { json, cwd } = await runLoad(url, ['--out', 'one']);
  expect(json).toMatchObject({
    formatVersion: 2,
    dir: 'one',
    protocol: '2026-07-28',
    calls: { scheduled: 20, ok: 20, failed: {} },
    retries: 0,
    faults: [],
  });
  expect(Object.keys(json.latencyMs)).toEqual(['p50', 'p90', 'p99', 'p999', 'max']);
  expect(existsSync(join(cwd, 'one', 'report.html'))).toBe(true);
  expect(await runLoad(url, ['--out', 'one'], { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining('never overwritten') });
});

test('a wrong name or wrong arguments stop the run with the server’s error message', async () => {
  const { url } = await startFleet();
  expect(await runCli(['load', url, '--tool', 'ehco'])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/not found.*closest names are echo/s),
  });
  expect(await runLoad(url, ['--args', '{"text":1}'])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/expected string.*parameters are text and bytes/s),
  });
});

test('an endpoint that is down exits 4, and one with no successful response exits 1', async () => {
  const { url, server } = await startMockServer({ onCall: ({ send }) => send(500, '') });
  expect((await runLoad(url)).code).toBe(1);
  server.close();
  expect(await runLoad(url)).toMatchObject({ code: 4, stderr: expect.stringContaining('ECONNREFUSED') });
});

test('thresholds decide the exit code, and a failed call violates a latency objective', async () => {
  const { url } = await startServerWithLatency(200);
  expect((await runLoad(url, ['--threshold', 'echo:p99<2s', '--threshold', 'goodput>20'])).code).toBe(0);
  expect((await runLoad(url, ['--threshold', 'p50<100ms'])).code).toBe(1);
  let calls = 0;
  const flaky = await startMockServer({ onCall: ({ send, reply }) => (++calls % 4 ? reply(TEXT_RESULT) : send(500, '')) });
  const { thresholds } = (await runLoad(flaky.url, ['--threshold', 'p90<5s', '--max-errors', '50%'])).json;
  expect(thresholds.map(({ held }) => held)).toEqual([false, true]);
});

test('credentials reach the server, and neither the terminal nor the run directory', async () => {
  const onCall = ({ request, message, body, reply, send }) =>
    message.id % 2 ? reply(TEXT_RESULT) : send(500, `\u001b[2J${request.url} ${body} ${Object.values(request.headers)}`);
  const { port, calls } = await startMockServer({ onCall });
  const flags = ['-H', 'X-Key: hunter2-header', '--token-env', 'T', '--args', '{"api_key":"hunter2-args"}'];
  const url = `http://user:hunter2-password@127.0.0.1:${port}/mcp?key=hunter2-query`;
  const { stdout, stderr, cwd } = await runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS.slice(0, -1), ...flags], {
    env: { T: 'hunter2-token' },
  });
  expect(calls()[0]).toMatchObject({
    url: '/mcp?key=hunter2-query',
    headers: { 'x-key': 'hunter2-header', authorization: 'Bearer hunter2-token' },
  });
  expect(stdout).toContain('key=***');
  expect(stdout + stderr + readAllFiles(cwd)).not.toContain('hunter2');
  expect(stdout).not.toContain('\u001b');
});

test('OAuth tokens are renewed before they expire', async () => {
  const fleet = await startFleet({ auth: 'jwt' });
  const flags = ['--oauth-token-url', `http://${fleet.issuer.address}/token?ttl=1&resource=${AUDIENCE}`, '--duration', '2.5s'];
  const { json } = await runLoad(fleet.url, flags, { env: { MCPSCALE_CLIENT_ID: 'me', MCPSCALE_CLIENT_SECRET: 'hunter2hunter2' } });
  expect(json.calls).toMatchObject({ scheduled: 100, ok: 100 });
});

test('a 2025-03-26 server is detected, over IPv6 if available', async () => {
  const hasIpv6 = Object.values(networkInterfaces())
    .flat()
    .some(({ address }) => address === '::1');
  const { port, calls } = await startMockServer({ legacy: '2025-03-26', host: hasIpv6 ? '::1' : undefined });
  const { json } = await runLoad(`http://${hasIpv6 ? '[::1]' : '127.0.0.1'}:${port}/mcp`);
  expect([json.protocol, json.sessions.opened, calls().at(-1).headers['mcp-protocol-version']]).toEqual(['2025-03-26', 4, '2025-03-26']);
});

test('annotated arguments are copied to Mcp-Param headers', async () => {
  const tools = [{ name: 'echo', inputSchema: { properties: { region: { type: 'string', 'x-mcp-header': 'Region' } } } }];
  const { url, calls } = await startMockServer({ tools });
  await runLoad(url, ['--args', '{"region":"é"}']);
  expect(calls().at(-1).headers['mcp-param-region']).toBe('=?base64?w6k=?=');
});

test('a workload file mixes by weight and passes saved results to later steps', async () => {
  const fleet = await startFleet({ server: { tools: ['echo', 'cart'], resources: true } });
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, 'items.csv'), 'item\ntea\nmilk\n');
  const steps = [
    { tool: 'cart_add', args: { item: '{{data.item}}' }, save: { cart: 'structuredContent.cart' } },
    { tool: 'cart_list', think: '20ms', args: { cart: '{{cart}}' }, expect: { equals: { 'structuredContent.items': ['{{data.item}}'] } } },
  ];
  writeFileSync(
    join(cwd, 'w.json'),
    JSON.stringify({ data: 'items.csv', mix: [{ weight: 6, steps }, { resource: 'mcpscale://feed' }, { list: 'tools' }] }),
  );
  const { json } = await runCli(['load', fleet.url, '--workload', 'w.json', '--stages', '1s:200', '--pacing', 'steady', '--json'], { cwd });
  const { tools, conversations, calls } = json;
  expect([calls.failed, conversations.completed, tools.cart_list.ok]).toEqual([{}, tools.cart_add.ok, tools.cart_add.ok]);
  expect(tools.cart_add.ok + tools['mcpscale://feed'].ok + tools['tools/list'].ok).toBe(100);
  expect(tools.cart_add.ok / 100).toBeCloseTo(0.75, 0.6);
});

test('64-bit integers are sent without precision loss, from --args, YAML, data files and save', async () => {
  const ID = '725653563933458433';
  const bodies = [];
  const onCall = ({ body, send, message }) =>
    bodies.push(body) &&
    send(
      200,
      `{"jsonrpc":"2.0","id":${message.id},"result":{"resultType":"complete","content":[{"type":"text","text":"{\\"id\\":${ID}}"}],"structuredContent":{"id":-${ID}}}}`,
    );
  const { url } = await startMockServer({ onCall });
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, 'rows.jsonl'), `{"id":${ID}}`);
  const steps = `[{ tool: echo, save: { a: content.0.text.id, b: structuredContent.id }, expect: { equals: { structuredContent.id: -${ID} } } },
    { tool: echo, args: { a: "{{a}}", b: "{{b}}", c: ${ID}, d: "{{data.id}}", e: "#{{a}}" } }]`;
  writeFileSync(join(cwd, 'w.yaml'), `data: rows.jsonl\nmix: [{ steps: ${steps} }]`);
  await runCli(['load', url, '--workload', 'w.yaml', ...SHORT_RUN_FLAGS], { cwd });
  expect(bodies[1]).toContain(`{"a":${ID},"b":-${ID},"c":${ID},"d":${ID},"e":"#${ID}"}`);
  await runLoad(url, ['--args', `{"id":${ID}}`]);
  expect(bodies.at(-1)).toContain(`{"id":${ID}}`);
});

test('parallel steps are in flight together on one session, and the next step waits for all', async () => {
  const waiting = new Map();
  // Neither parallel call gets a response until both have arrived.
  function onCall({ request, message, reply }) {
    const session = request.headers['mcp-session-id'];
    const sendReply = () => reply({ content: [], structuredContent: message.params.arguments });
    if (message.params.name === 'after') return sendReply();
    if (!waiting.has(session)) return waiting.set(session, sendReply);
    return [waiting.get(session)(), waiting.delete(session), sendReply()];
  }
  const { url, calls } = await startMockServer({ legacy: true, onCall });
  const cwd = createTempDirectory();
  const parallel = ['a', 'b'].map((name) => ({ tool: name, args: { name }, save: { [name]: 'structuredContent.name' } }));
  writeFileSync(join(cwd, 'w.json'), JSON.stringify({ mix: [{ steps: [{ parallel }, { tool: 'after', args: { both: '{{a}}{{b}}' } }] }] }));
  const { json } = await runCli(['load', url, '--workload', 'w.json', ...SHORT_RUN_FLAGS], { cwd });
  expect([json.calls.scheduled, json.conversations.completed, calls().at(-1).params.arguments]).toEqual([60, 20, { both: 'ab' }]);
});

test('a server’s session handling errors are reported', async () => {
  const onAny = ({ request, response, send }) =>
    request.method === 'DELETE' ? send(400, '') : void response.setHeader('set-cookie', 'lb=1');
  let calls = 0;
  const onCall = ({ reply, send }) => (++calls === 5 ? send(401, 'Session not found') : reply(TEXT_RESULT));
  const { stdout } = await runCli([
    'load',
    (await startMockServer({ legacy: true, onAny, onCall })).url,
    '--tool',
    'echo',
    ...SHORT_RUN_FLAGS.slice(0, -1),
  ]);
  expect(stdout.replace(/\s+/g, ' ')).toMatch(
    /pass --cookies.*with 401, so real clients will not re-initialize.*DELETE failed: \d with 400/,
  );
});

test('a task that times out is cancelled', async () => {
  const task = { taskId: 't', status: 'working', pollIntervalMs: 10 };
  const onAny = ({ message, reply }) => message.method?.startsWith('tasks/') && reply({ ...task, resultType: 'complete' });
  const { url, seen } = await startMockServer({ onAny, onCall: ({ reply }) => reply({ ...task, resultType: 'task' }) });
  const { calls } = await sendTestLoad(url, { workload: { mix: [{ steps: [{ tool: 'echo' }] }], tasks: true }, timeoutMs: 80 });
  expect([calls.failed, seen.filter(({ method }) => method === 'tasks/cancel').length]).toEqual([{ timeout: 5 }, 5]);
});

test('Ctrl-C ends the load and keeps what was measured', async () => {
  const { url, calls } = await startMockServer();
  const { child, done } = startCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, '--duration', '60s']);
  await expect.poll(() => calls().length, { timeout: 10_000 }).toBeGreaterThan(10);
  child.kill('SIGINT');
  const { code, json } = await done;
  expect([code, json.calls.ok]).toEqual([130, calls().length - 1]);
});
