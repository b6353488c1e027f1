import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { getProgramArgs, resolvePackagePath } from '../core/paths.ts';
import { Fleet } from '../fleet/fleet.ts';
import { createLocalRuntime } from '../fleet/runtimes/local.ts';
import { addCleanup } from './test-context.ts';

export function createTempDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'mcpscale test '));
  addCleanup(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** A real fleet that is stopped when the test finishes. By default one stateless replica with no balancer. */
export async function startFleet(topology = {}, setup = {}) {
  const runtime = setup.runtime ?? createLocalRuntime();
  const fleet = new Fleet(
    { runtime, balancer: 'embedded', ...setup },
    { protocol: 'stateless', routing: 'direct', replicas: 1, ...topology },
  );
  addCleanup(async () => {
    await fleet.stop();
    await runtime.close();
  });
  await fleet.start();
  return fleet;
}

/** The reference server as a user's own command. */
export const buildServerCommand = (settings = {}) =>
  `SERVER_SETTINGS='${JSON.stringify(settings)}' ${[process.execPath, ...getProgramArgs('server')].map((arg) => `"${arg}"`).join(' ')}`;

export const TEST_APP_PATH = resolvePackagePath('bench', 'testing', 'app.mjs');

/** A server that shares no code with ours. app.mjs lists its options. */
export const buildAppCommand = (behaviour = {}) => `APP='${JSON.stringify(behaviour)}' "${process.execPath}" "${TEST_APP_PATH}"`;

export async function listenOnFreePort(server, host = '127.0.0.1') {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, host), 'listening');
  addCleanup(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** Writes a self-signed certificate to NAME.pem and NAME.key, and returns their contents. */
export function createTestCertificate(directory, name, subjectAltName = 'IP:127.0.0.1') {
  const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}.pem -subj /CN=${name}`;
  execFileSync('openssl', [...args.split(' '), '-addext', `subjectAltName=${subjectAltName}`], { cwd: directory, stdio: 'ignore' });
  const [key, cert] = ['key', 'pem'].map((extension) => readFileSync(join(directory, `${name}.${extension}`), 'utf8'));
  return { key, cert };
}

export const TEXT_RESULT = { content: [{ type: 'text', text: 'hi' }], resultType: 'complete' };

/**
 * A small MCP server. `onCall` answers tools/call, and `onAny` sees every request first and returns true if it answered.
 * With `legacy` it has sessions.
 */
export async function startMockServer({
  onCall = ({ reply }) => reply(TEXT_RESULT),
  onAny,
  legacy = false,
  tools = [{ name: 'echo', inputSchema: { type: 'object' } }],
  http2 = false,
  create = http2 ? createHttp2Server : createServer,
  host,
} = {}) {
  const seen = [];
  let sessions = 0;
  const server = create(async (request, response) => {
    const body = await text(request).catch(() => '');
    const message = body.startsWith('{') ? JSON.parse(body) : {};
    const send = (status, value, headers = {}) => {
      response
        .writeHead(status, { 'content-type': 'application/json', ...headers })
        .end(typeof value === 'string' ? value : JSON.stringify(value));
      return true;
    };
    const envelope = (result) => JSON.stringify({ jsonrpc: '2.0', id: message.id, result });
    const reply = (result, headers) => send(200, envelope(result), headers);
    const refuse = (status, code, errorMessage = 'no') =>
      send(status, { jsonrpc: '2.0', id: message.id ?? null, error: { code, message: errorMessage } });
    const stream = () => response.writeHead(200, { 'content-type': 'text/event-stream' });
    const call = { request, response, body, message, send, reply, refuse, envelope, stream };
    seen.push({ ...message, headers: request.headers, verb: request.method, url: request.url });
    if (await onAny?.(call)) return;
    const hints = { resultType: 'complete', ttlMs: 0, cacheScope: 'public' };
    if (message.id === undefined) send(request.method === 'GET' ? 405 : 202, '');
    else if (message.method === 'initialize') {
      if (legacy)
        reply(
          {
            protocolVersion: legacy === true ? '2025-11-25' : legacy,
            capabilities: { tools: {} },
            serverInfo: { name: 'mock', version: '1' },
          },
          { 'mcp-session-id': `s${++sessions}` },
        );
      else refuse(400, -32022);
    } else if (legacy && !request.headers['mcp-session-id']) refuse(400, -32000, 'No session');
    else if (message.method === 'server/discover') reply({ supportedVersions: ['2026-07-28'], capabilities: { tools: {} }, ...hints });
    else if (message.method === 'tools/list') reply({ tools, ...hints });
    else if (message.method === 'tools/call') await onCall(call);
    else refuse(404, -32601);
  });
  const port = await listenOnFreePort(server, host);
  return { url: `http://127.0.0.1:${port}/mcp`, port, server, seen, calls: () => seen.filter(({ method }) => method === 'tools/call') };
}

/** Writes `files` by name into a new directory, and returns its path. */
export function createDirectoryWith(files) {
  const directory = createTempDirectory();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  return directory;
}

export const startFailingServer = () => startMockServer({ onCall: ({ send }) => send(500, '') });

export const startDelayedServer = (delayMs) =>
  startMockServer({ onCall: ({ reply }) => sleep(delayMs, 0, { ref: false }).then(() => reply(TEXT_RESULT)) });
