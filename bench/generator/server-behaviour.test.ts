// Behaviours of real servers, and the outcome that each must be classified as.
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { sendTestLoad } from '../testing/drive.ts';
import { startFleet, startMockServer, TEXT_RESULT } from '../testing/servers.ts';
import { conversation } from '../workload/types.ts';

const JSON_TYPE = { 'content-type': 'application/json' };
const NOTIFICATION = '{"jsonrpc":"2.0","method":"notifications/progress","params":{}}';
const oversizedGzip = gzipSync(Buffer.alloc(200e6, ' '));

function writeEndlessly(response, chunk) {
  const write = (createError) => createError || response.destroyed || response.write(chunk, write);
  write();
}

const REPLIES = [
  ['200 with a JSON-RPC error', 'rpc-error', ({ refuse }) => refuse(200, -32603)],
  ['a result with isError', 'tool-error', ({ reply }) => reply({ ...TEXT_RESULT, isError: true })],
  ['a stateless 404 for an unknown method', 'rpc-error', ({ refuse }) => refuse(404, -32601)],
  ['a 503 page', 'http-error', ({ send }) => send(503, '<html>')],
  ['a 401', 'unauthorized', ({ send }) => send(401, '')],
  ['an empty 200', 'bad-reply', ({ send }) => send(200, '')],
  ['another call’s reply', 'bad-reply', ({ send }) => send(200, { jsonrpc: '2.0', id: 'other', result: TEXT_RESULT })],
  [
    'another call’s reply on a stream that stays open',
    'bad-reply',
    ({ stream }) => stream().write('data: {"jsonrpc":"2.0","id":99,"result":{}}\n\n'),
  ],
  ['a result with no content', 'bad-reply', ({ reply }) => reply({ resultType: 'complete' })],
  ['a result with no resultType', 'bad-reply', ({ reply }) => reply({ content: [] })],
  [
    'JSON with a non-JSON Content-Type',
    'bad-reply',
    ({ send, envelope }) => send(200, envelope(TEXT_RESULT), { 'content-type': 'text/plain' }),
  ],
  ['a stream that ends with no result', 'bad-reply', ({ stream }) => stream().end(`data: ${NOTIFICATION}\n\n`)],
  [
    'a truncated body',
    'network',
    ({ response }) => response.writeHead(200, { 'content-length': 99 }).write('{', () => response.destroy(new Error('cut'))),
  ],
  ['an endless body', 'bad-reply', ({ response }) => writeEndlessly(response, ' '.repeat(1e6))],
  ['an endless event', 'bad-reply', ({ stream }) => writeEndlessly(stream(), 'x'.repeat(1e6))],
  ['200 MB in a small gzip', 'bad-reply', ({ response }) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(oversizedGzip)],
  ['broken gzip', 'bad-reply', ({ response }) => response.writeHead(200, { 'content-encoding': 'gzip' }).end('not gzip')],
  [
    'SSE with CRLF, comments, an empty event and notifications',
    'ok',
    ({ stream, envelope }) =>
      stream().end(
        `: hi\r\n\r\nid: 1\r\ndata: \r\n\r\ndata: ${NOTIFICATION}\r\n\r\nevent: message\r\ndata: ${envelope(TEXT_RESULT)}\r\n\r\n`,
      ),
  ],
  ['a stream that stays open after the result', 'ok', ({ stream, envelope }) => stream().write(`data: ${envelope(TEXT_RESULT)}\n\n`)],
  ['a batch', 'ok', ({ send, envelope }) => send(200, `[${NOTIFICATION},${envelope(TEXT_RESULT)}]`)],
  [
    'brotli',
    'ok',
    ({ response, envelope }) =>
      response.writeHead(200, { ...JSON_TYPE, 'content-encoding': 'br' }).end(brotliCompressSync(envelope(TEXT_RESULT))),
  ],
];

describe.each([
  ['HTTP/1.1', false],
  ['HTTP/2', true],
])('the transport contract: %s', (_name, http2) => {
  const runAgainstMock = async (behaviour, changes) => {
    const mock = await startMockServer({ ...behaviour, http2 });
    return { ...mock, ...(await sendTestLoad(mock.url, { maxArrivals: 2, target: { http2 }, ...changes })) };
  };

  test.each(REPLIES)('%s is %s', async (_behaviour, kind, onCall) => {
    const { calls } = await runAgainstMock({ onCall });
    expect(calls).toEqual(kind === 'ok' ? { scheduled: 2, ok: 2, failed: {} } : { scheduled: 2, ok: 0, failed: { [kind]: 2 } });
  });

  test('endless keep-alive comments cause a timeout, and the server sees the request aborted', async () => {
    let abortCount = 0;
    const onCall = ({ stream, response }) => {
      const timer = setInterval(() => response.write(': keepalive\n\n'), 10);
      stream().on('close', () => [clearInterval(timer), abortCount++]);
    };
    expect((await runAgainstMock({ onCall }, { timeoutMs: 150 })).calls.failed).toEqual({ timeout: 2 });
    await expect.poll(() => abortCount).toBe(2);
  });

  test('a 2025 call that times out is cancelled by request ID', async () => {
    const { seen } = await runAgainstMock({ legacy: true, onCall: () => {} }, { era: 'session', timeoutMs: 100 });
    const getRequestIds = (method, read) => seen.filter((message) => message.method === method).map(read);
    expect(getRequestIds('notifications/cancelled', ({ params }) => params.requestId)).toEqual(getRequestIds('tools/call', ({ id }) => id));
  });

  test.each([
    ['ended', (response) => response.end()],
    ['cut', (response) => response.destroy(new Error('cut'))],
  ])('a 2025 stream that is %s after an event id is resumed', async (_closeMode, closeStream) => {
    let pending = '';
    const onCall = ({ stream, envelope, response }) => {
      pending = envelope(TEXT_RESULT);
      stream().write('id: e1\nretry: 5\ndata: \n\nid: e2\ndata: {"half', () => setTimeout(closeStream, 20, response));
    };
    const onAny = ({ request, stream }) => request.headers['last-event-id'] === 'e1' && stream().end(`data: ${pending}\n\n`);
    expect((await runAgainstMock({ legacy: true, onCall, onAny }, { era: 'session' })).calls.ok).toBe(2);
  });

  test('a ping on the GET stream is answered', async () => {
    const onAny = ({ request, stream }) =>
      request.method === 'GET' && (stream().write('data: {"jsonrpc":"2.0","id":"p","method":"ping"}\n\n') || true);
    const { seen } = await runAgainstMock(
      { legacy: true, onAny, onCall: ({ reply }) => sleep(30).then(() => reply(TEXT_RESULT)) },
      { era: 'session' },
    );
    expect(seen.filter(({ id }) => id === 'p').map(({ result }) => result)).toEqual([{}]);
  });

  test('failures are counted by status, code and replica', async () => {
    const createError = (id) => ({ jsonrpc: '2.0', id, error: { code: -32000, message: '' } });
    const onCall = ({ send, message: { id } }) =>
      send([429, 502, 502, 200][id], id === 3 ? createError(id) : '', { 'x-replica': `r${id % 2}` });
    expect(await runAgainstMock({ onCall }, { maxArrivals: 4 })).toMatchObject({
      byStatus: { 429: 1, 502: 2 },
      byCode: { '-32000': 1 },
      failedByReplica: { r0: 2, r1: 2 },
    });
  });
});

test('HTTP/1.0, ended by closing, is ok', async () => {
  const onCall = ({ request, envelope }) =>
    request.socket.end(`HTTP/1.0 200 OK\r\ncontent-type: application/json\r\n\r\n${envelope(TEXT_RESULT)}`);
  expect((await sendTestLoad((await startMockServer({ onCall })).url)).calls.ok).toBe(5);
});

test('only the larger replies are compressed: all are ok, and bytes are as on the wire', async () => {
  const large = { content: [{ type: 'text', text: 'é'.repeat(50_000) }], resultType: 'complete' };
  const onCall = ({ message, response, reply, envelope }) =>
    message.id % 2 ? reply(large) : response.writeHead(200, { ...JSON_TYPE, 'content-encoding': 'gzip' }).end(gzipSync(envelope(large)));
  const workload = conversation({ tool: 'echo', expect: { equals: { 'content.0.text': large.content[0].text } } });
  const { calls, bytes } = await sendTestLoad((await startMockServer({ onCall })).url, { workload, maxArrivals: 4 });
  expect(calls.ok).toBe(4);
  expect(Math.round(bytes.replyBody / 100_000)).toBe(2);
});

test.each([
  [404, 'Not Found'],
  [400, '{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No valid session ID provided"}}'],
])('a lost session answered with %i is session-lost', async (status, body) => {
  const { url } = await startMockServer({ legacy: true, onCall: ({ send }) => send(status, body) });
  expect((await sendTestLoad(url, { era: 'session' })).calls.failed).toEqual({ 'session-lost': 5 });
});

test('per-process sessions behind round-robin: a third of calls succeed, and under 10% of conversations', async () => {
  const fleet = await startFleet({ protocol: 'session', routing: 'round-robin', replicas: 3, server: { implementation: 'bare' } });
  const spec = { era: 'session', ratePerSec: 300, durationMs: 1000, clients: 20, onSessionLost: 'never' };
  const single = await sendTestLoad(fleet.url, spec);
  expect(single.calls.ok / single.calls.scheduled).toBeCloseTo(1 / 3, 0.7);
  const { conversations } = await sendTestLoad(fleet.url, {
    ...spec,
    ratePerSec: 50,
    workload: conversation(...new Array(4).fill({ tool: 'echo' })),
  });
  expect(conversations.completed / conversations.started).toBeLessThan(0.1);
});

test('each client keeps its own balancer cookie, but only with the cookies option', async () => {
  const fleet = await startFleet({ protocol: 'session', routing: 'cookie', replicas: 3, server: { implementation: 'bare' } });
  const spec = { era: 'session', ratePerSec: 100, durationMs: 500, clients: 9 };
  const { calls, replicas } = await sendTestLoad(fleet.url, { ...spec, cookies: true });
  expect([calls.failed, Object.keys(replicas).length]).toEqual([{}, 3]);
  expect((await sendTestLoad(fleet.url, spec)).calls.failed['session-lost']).toBeGreaterThan(0);
});

test('a connection that the server closed while idle causes no failure', async () => {
  const onCall = ({ reply, request }) => reply(TEXT_RESULT) && setTimeout(() => request.socket.end(), 20);
  const { calls } = await sendTestLoad((await startMockServer({ onCall })).url, {
    ratePerSec: 4,
    pacing: 'steady',
    durationMs: 1000,
    clients: 1,
  });
  expect(calls).toEqual({ scheduled: 4, ok: 4, failed: {} });
});

test('a token that expires in mid-run is unauthorized from then on', async () => {
  let servedCount = 0;
  const { url } = await startMockServer({ onCall: ({ reply, send }) => (++servedCount > 5 ? send(401, 'expired') : reply(TEXT_RESULT)) });
  const { calls, firstFailures } = await sendTestLoad(url, { ratePerSec: 10, pacing: 'steady', durationMs: 1000 });
  expect(calls.failed).toEqual({ unauthorized: 5 });
  expect(firstFailures.unauthorized.atMs).toBeCloseTo(550);
});
