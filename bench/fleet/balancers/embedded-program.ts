// The fallback balancer when nginx is not installed. It behaves like infra/nginx. SIGHUP reloads balancer.json.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request as forward, type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { shuffleItems } from '../../core/random.ts';
import { type BalancerConfig, ROUTING_HEADER } from './balancer.ts';

type Replica = BalancerConfig['replicas'][number];

const readConfig = (): BalancerConfig => JSON.parse(readFileSync('balancer.json', 'utf8'));
let config = readConfig();
process.on('SIGHUP', () => {
  config = readConfig();
});

const agent = new Agent({ keepAlive: true, timeout: config.idleMs });
const inFlight = new Map<string, number>();
const getInFlightCount = ({ name }: Replica): number => inFlight.get(name) ?? 0;
const addInFlight = (replica: Replica, count: number): unknown => inFlight.set(replica.name, getInFlightCount(replica) + count);
const compareByLoad = (a: Replica, b: Replica): number => getInFlightCount(a) - getInFlightCount(b);
let roundRobinCounter = 0;

/** The replicas to try, in order. */
function selectCandidates({ headers }: IncomingMessage): Replica[] {
  const { policy, replicas, maxInFlight = Number.POSITIVE_INFINITY } = config;
  const sessionId = String(headers['mcp-session-id'] ?? '');
  const pinnedName =
    policy === 'cookie' ? /\bmcp_replica=(\w+)/.exec(headers.cookie ?? '')?.[1] : policy.startsWith('id-') && sessionId.split('.')[0];
  const owner = replicas.find(({ name }) => name === pinnedName);
  if (owner) return [owner, ...replicas.filter((replica) => replica !== owner)];
  const available = replicas.filter((replica) => !replica.draining && getInFlightCount(replica) < maxInFlight);
  const key = policy === 'header' ? headers[ROUTING_HEADER] : policy === 'session-hash' && sessionId;
  // Rendezvous hashing: a change of replicas moves few keys.
  const computeHashScore = ({ name }: Replica): number => createHash('sha1').update(`${name}${key}`).digest().readUInt32BE();
  if (key) return available.sort((a, b) => computeHashScore(a) - computeHashScore(b));
  if (policy === 'two-choices') {
    const randomOrder = shuffleItems(available, Math.random);
    return [...randomOrder.slice(0, 2).sort(compareByLoad), ...randomOrder.slice(2)];
  }
  const first = roundRobinCounter++ % available.length;
  const rotated = [...available.slice(first), ...available.slice(0, first)];
  return policy === 'least-conn' ? rotated.sort(compareByLoad) : rotated;
}

function buildForwardedHeaders({ headers: received, socket }: IncomingMessage): OutgoingHttpHeaders {
  const host = received.host ?? received[':authority'];
  const headers = Object.fromEntries(Object.entries(received).filter(([name]) => name !== 'connection' && !name.startsWith(':')));
  const sessionId = headers['mcp-session-id'];
  if (config.policy === 'id-rewrite' && sessionId) headers['mcp-session-id'] = String(sessionId).replace(/^r\d+\./, '');
  return { ...headers, host: String(host), 'x-forwarded-for': socket.remoteAddress, 'x-forwarded-proto': 'http', 'x-forwarded-host': host };
}

function proxyRequest(request: IncomingMessage, body: Buffer, response: ServerResponse, [replica, ...fallbacks]: Replica[]): void {
  if (!replica) return void response.writeHead(502).end();
  const [host, port] = replica.address.split(':');
  const headers = buildForwardedHeaders(request);
  const outgoing = forward({ host, port, agent, method: request.method, path: request.url, headers }).setTimeout(config.readTimeoutMs);
  addInFlight(replica, 1);
  outgoing.on('close', () => addInFlight(replica, -1));
  response.on('close', () => response.writableEnded || outgoing.destroy());
  outgoing.on('timeout', () => outgoing.destroy(Object.assign(new Error('timeout'), { code: 'ETIMEDOUT' })));
  outgoing.on('error', ({ code }: NodeJS.ErrnoException) => {
    if (response.headersSent) response.destroy();
    // Retry only a request that no replica has received.
    else if (code === 'ECONNREFUSED') proxyRequest(request, body, response, fallbacks);
    else response.writeHead(code === 'ETIMEDOUT' ? 504 : 502).end();
  });
  outgoing.on('response', (reply) => {
    const { connection: _connection, 'keep-alive': _keepAlive, 'transfer-encoding': _framing, ...responseHeaders } = reply.headers;
    if (config.policy === 'id-rewrite' && responseHeaders['mcp-session-id'])
      responseHeaders['mcp-session-id'] = `${replica.name}.${responseHeaders['mcp-session-id']}`;
    if (config.policy === 'cookie')
      responseHeaders['set-cookie'] = [...(responseHeaders['set-cookie'] ?? []), `mcp_replica=${replica.name}; Path=/; HttpOnly`];
    response.writeHead(reply.statusCode ?? 502, { ...responseHeaders, 'x-replica': replica.name });
    if (responseHeaders['content-type']?.startsWith('text/event-stream')) response.flushHeaders();
    pipeline(reply, response, () => {});
  });
  outgoing.end(body);
}

function handleRequest(request: IncomingMessage, response: ServerResponse): void {
  if (request.url === '*') return void response.end();
  buffer(request).then(
    (body) => proxyRequest(request, body, response, selectCandidates(request)),
    () => response.destroy(),
  );
}

// Node's HTTP/2 server has a compatible request and response API for everything used here.
const server = config.http2 ? createHttp2Server(handleRequest as never) : createServer({ keepAliveTimeout: 75_000 }, handleRequest);
server.listen({ ...config.listen, backlog: 4096 });
