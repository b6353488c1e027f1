import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { Server as TcpServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { RpcError, type ServerEndpoint, sendError, sendJson } from './http.ts';
import { replicaState } from './replica.ts';

/** Above nginx's 60 s, so that the balancer always closes an idle connection first. */
const KEEP_ALIVE_MS = 75_000;
/** A drain ends after this long with no request: until then a balancer may still use its keep-alive connections. */
const DRAIN_IDLE_MS = 100;
const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/;

/** Serves an endpoint at /mcp, with /ready, /stats and a drain on SIGTERM. */
export function serveEndpoint(endpoint: ServerEndpoint): void {
  const address = process.env.HOST ?? '127.0.0.1';
  const isLoopbackBound = LOOPBACK_HOST.test(address);
  let draining = false;
  let idleDeadlineMs = 0;
  const decrementInFlight = (): void => void replicaState.inFlightCount--;

  function isDisallowedOrigin({ headers }: IncomingMessage): boolean {
    if (headers.origin && !LOOPBACK_HOST.test(headers.origin.replace(/^https?:\/\//, ''))) return true;
    return isLoopbackBound && !LOOPBACK_HOST.test(headers.host ?? '');
  }

  function routeRequest(request: IncomingMessage, response: ServerResponse): void {
    response.setHeader('x-replica', replicaState.name);
    if (draining) {
      forceConnectionClose(response);
      idleDeadlineMs = performance.now() + DRAIN_IDLE_MS;
    }
    if (isDisallowedOrigin(request)) {
      sendError(response, new RpcError(403, -32000, 'This Host or Origin is not allowed'));
    } else if (request.url === '/ready') {
      sendJson(response, draining ? 503 : 200, { ready: !draining });
    } else if (request.url === '/stats') {
      sendJson(response, 200, {
        toolCalls: replicaState.toolCalls,
        jobsStarted: replicaState.jobsStarted,
        sessions: endpoint.countSessions(),
      });
    } else if (request.url === '/heap') {
      void measureLiveHeapBytes().then((heapBytes) => sendJson(response, 200, { heapBytes }));
    } else if (request.url === '/mcp' || request.url?.startsWith('/.well-known/')) {
      if (request.method === 'POST' && request.headers['mcp-method'] !== 'subscriptions/listen') {
        replicaState.inFlightCount++;
        response.on('close', decrementInFlight);
      }
      endpoint.handle(request, response).catch((error: unknown) => sendFailure(response, error));
    } else {
      sendJson(response, 404, { error: 'MCP is served at /mcp' });
    }
  }

  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, routeRequest);
  server.listen({ port: Number(process.env.PORT ?? 3000), host: address, backlog: 4096 });

  process.on('SIGTERM', async () => {
    // A launcher such as npx forwards the signal, so it can arrive twice.
    if (draining) return;
    draining = true;
    // http.Server's own close() would also close idle connections that a balancer is about to use.
    TcpServer.prototype.close.call(server);
    idleDeadlineMs = performance.now() + DRAIN_IDLE_MS;
    while (replicaState.inFlightCount > 0 || performance.now() < idleDeadlineMs) await sleep(5);
    server.closeIdleConnections();
    await endpoint.close();
    await sleep(20);
    process.exit(0);
  });
}

/** The SDK's event streams set `Connection: keep-alive`, so a balancer would reuse the connection and the drain would never end. */
function forceConnectionClose(response: ServerResponse): void {
  const writeHead = response.writeHead.bind(response);
  response.writeHead = (status: number, headers?: unknown) => writeHead(status, { ...Object(headers), connection: 'close' });
}

function sendFailure(response: ServerResponse, error: unknown): void {
  if (response.headersSent) response.destroy();
  else sendError(response, error instanceof RpcError ? error : new RpcError(500, -32603, String(error)));
}

async function measureLiveHeapBytes(): Promise<number> {
  // Finalizers free more objects after a collection, so one is not enough.
  for (let round = 0; round < 3; round++) {
    globalThis.gc?.();
    await sleep(5);
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}
