// A minimal server that echoes each request's ID, so that the benchmark measures the generators and not the server.
// The path selects the response: /json, /sse, /large, /delay or /wait. It also serves TLS on TLS_PORT, and HTTP/2 on HTTP2_PORT.
import { createSecureServer, type ServerHttp2Stream } from 'node:http2';
import { createServer, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { createMcpKey } from '../../mcp/wire.ts';
import { KNOWN_DELAY_MS, SLOW_SERVER_MS } from './workloads.ts';

const serializeResult = (text: string): string =>
  JSON.stringify({
    content: [{ type: 'text', text }],
    resultType: 'complete',
    _meta: { [createMcpKey('serverInfo')]: { name: 'mcpscale', version: '1' } },
  });
const SMALL_RESULT = serializeResult('hi');
const LARGE_RESULT = serializeResult('A line of "text", as a tool might return it.\n'.repeat(1400));
const HANDSHAKE_RESULT = JSON.stringify({
  protocolVersion: '2025-11-25',
  supportedVersions: ['2026-07-28'],
  capabilities: { tools: {} },
  serverInfo: { name: 'responder', version: '1' },
  resultType: 'complete',
  ttlMs: 0,
  cacheScope: 'public',
});
const delayed: { socket: Socket; reply: string; dueMs: number }[] = [];
let sessionCount = 0;

/** The headers that a reference replica sends, so that every generator has a real reply to read. */
const buildOkHead = (): string =>
  `HTTP/1.1 200 OK\r\nx-replica: r1\r\nDate: ${new Date().toUTCString()}\r\nConnection: keep-alive\r\nKeep-Alive: timeout=75\r\n`;
let cachedOkHead = buildOkHead();
setInterval(() => {
  cachedOkHead = buildOkHead();
}, 1000);

const buildJsonResponse = (body: string, headers = ''): string =>
  `${cachedOkHead}content-type: application/json\r\n${headers}content-length: ${body.length}\r\n\r\n${body}`;

function buildResponse(path: string, body: string): string {
  const id = /"id":("[^"]*"|\d+)/.exec(body)?.[1];
  if (!id) return 'HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n';
  const buildMessage = (value: string): string => `{"result":${value},"jsonrpc":"2.0","id":${id}}`;
  if (!body.includes('"tools/call"'))
    return buildJsonResponse(
      buildMessage(HANDSHAKE_RESULT),
      body.includes('"initialize"') ? `mcp-session-id: session-${++sessionCount}\r\n` : '',
    );
  if (path !== 's') return buildJsonResponse(buildMessage(path === 'l' ? LARGE_RESULT : SMALL_RESULT));
  const event = `event: message\ndata: ${buildMessage(SMALL_RESULT)}\n\n`;
  return `${cachedOkHead}content-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n${event.length.toString(16)}\r\n${event}\r\n0\r\n\r\n`;
}

/** Batches replies, which wakes the generator once. It busy-polls, because timer jitter would exceed the error being measured. */
function flushDelayedReplies(): void {
  while (delayed[0] && delayed[0].dueMs <= performance.now()) delayed[0].socket.write(delayed.shift()?.reply ?? '', 'latin1');
  if (delayed.length > 0) setImmediate(flushDelayedReplies);
}

function handleConnection(socket: Socket): void {
  let buffered = '';
  socket.setNoDelay(true).on('error', () => {});
  socket.on('data', (bytes) => {
    const arrivedMs = performance.now();
    buffered += bytes.toString('latin1');
    const bodyOffset = buffered.indexOf('\r\n\r\n') + 4;
    if (bodyOffset < 4 || buffered.length < bodyOffset + Number(/ength: (\d+)/.exec(buffered)?.[1] ?? 0)) return;
    const path = buffered.charAt('POST /'.length);
    const reply = buildResponse(path, buffered.slice(bodyOffset));
    buffered = '';
    if (path === 'w') setTimeout(() => socket.write(reply, 'latin1'), SLOW_SERVER_MS);
    else if (delayed.push({ socket, reply, dueMs: path === 'd' ? arrivedMs + KNOWN_DELAY_MS : 0 }) === 1) setImmediate(flushDelayedReplies);
  });
}

const { KEY: key, CERT: cert, PORT, TLS_PORT, HTTP2_PORT } = process.env;
createTlsServer({ key, cert }, handleConnection).listen(Number(TLS_PORT), '127.0.0.1');
createSecureServer({ key, cert })
  .on('stream', (stream: ServerHttp2Stream) => {
    stream
      .on('error', () => {})
      .once('data', (bytes) => {
        stream.respond({ 'content-type': 'application/json', 'x-replica': 'r1' });
        stream.end(`{"result":${SMALL_RESULT},"jsonrpc":"2.0","id":${/"id":(\d+)/.exec(String(bytes))?.[1]}}`);
      });
  })
  .listen(Number(HTTP2_PORT), '127.0.0.1');
createServer(handleConnection).listen({ port: Number(PORT), host: '127.0.0.1', backlog: 4096 });
