import { expect, test } from 'vitest';
import { runCli, SHORT_RUN_FLAGS } from '../testing/drive.ts';
import { startMockServer } from '../testing/servers.ts';
import { detectProtocol } from './detect.ts';

const detectEras = async (behaviour, target) =>
  (await detectProtocol({ url: (await startMockServer(behaviour)).url, ...target }, ['stateless', 'session'])).eras;

test.each([
  ['forbids the 2026 probe', ({ message, send }) => message.method === 'server/discover' && send(403, 'Method not permitted')],
  ['closes the connection on the 2026 probe', ({ message, request }) => message.method === 'server/discover' && request.socket.destroy()],
  [
    'answers a notification with an endless stream',
    ({ message, stream }) => message.method?.startsWith('notif') && (stream().flushHeaders() ?? true),
  ],
  ['returns IDs as strings', ({ message }) => void Object.assign(message, message.id === undefined ? {} : { id: String(message.id) })],
])('a 2025 server that %s is detected', async (_description, onAny) => {
  expect(await detectEras({ legacy: true, onAny })).toEqual(['session']);
});

test.each([401, 429, 503])('a probe that fails once with %i is retried', async (status) => {
  let requests = 0;
  expect(await detectEras({ onAny: ({ send }) => requests++ === 0 && send(status, '', { 'retry-after': '0' }) })).toEqual(['stateless']);
});

test.each([
  [{ onAny: ({ send }) => send(429, '', { 'retry-after': '600' }) }, {}, /rate limiting this client/],
  [{ onAny: ({ send }) => send(502, '') }, {}, /server error.*its log/],
  [{ onAny: ({ send }) => send(401, '') }, { headers: { authorization: 'Bearer abc' } }, /rejected the Authorization header/],
  [{ onAny: ({ send }) => send(404, '') }, {}, /Check the path/],
  [{ http2: true }, {}, /supports only HTTP\/2. Pass --http2/],
  [{}, { http2: true }, /does not support HTTP\/2/],
])('the error message matches the cause: %j %j %s', async (behaviour, target, expectedMessage) => {
  await expect(detectEras(behaviour, target)).rejects.toThrow(expectedMessage);
});

test('a 307 to /mcp/ is followed once, before measuring', async () => {
  const { url, seen } = await startMockServer({
    onAny: ({ request, send }) => request.url === '/mcp' && send(307, '', { location: '/mcp/' }),
  });
  expect((await runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS])).json.calls.ok).toBe(20);
  expect(seen.filter((request) => request.url === '/mcp')).toHaveLength(1);
});

test('a redirect to another origin is refused, and that origin receives no request', async () => {
  const other = await startMockServer();
  const { url } = await startMockServer({ onAny: ({ send }) => send(307, '', { location: other.url }) });
  const { code, stderr } = await runCli(['load', url, '--tool', 'echo', '-H', 'Authorization: Bearer hunter2hunter2']);
  expect([code, other.seen]).toEqual([4, []]);
  expect(stderr).toContain('another origin');
});

test.each([
  [421, 'Misdirected'],
  [403, 'Invalid Host header'],
])('a Host rejected with %i stops the run and names the header', async (status, body) => {
  const { url } = await startMockServer({ onAny: ({ send }) => send(status, body) });
  expect(await runCli(['load', url, '--tool', 'echo'])).toMatchObject({ code: 4, stderr: expect.stringContaining('Host header') });
});

test('a server with only the old HTTP+SSE transport is reported as such', async () => {
  const onAny = ({ request, stream, send }) =>
    request.method === 'GET' ? stream().write('event: endpoint\ndata: /messages\n\n') || true : send(404, '');
  expect(await runCli(['load', (await startMockServer({ onAny })).url, '--tool', 'echo'])).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('HTTP+SSE'),
  });
});
