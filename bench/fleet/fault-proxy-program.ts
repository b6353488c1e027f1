// The fault proxy process (see fault-proxy.ts). SIGHUP reloads seam.json.
import { readFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import type { FaultProxyConfig } from './fault-proxy.ts';

const readConfig = (): FaultProxyConfig => JSON.parse(readFileSync('seam.json', 'utf8'));
let config = readConfig();
const UNAVAILABLE_REPLY = 'HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\nconnection: close\r\n\r\n';
const clients = new Set<Socket>();
/** Connections that dropped bytes and cannot be reused. */
const blackholedSockets = new WeakSet<Socket>();

process.on('SIGHUP', () => {
  config = readConfig();
  for (const client of clients)
    if (config.trouble === 'reset' || (blackholedSockets.has(client) && !config.trouble)) client.resetAndDestroy();
  console.log(config.confirmation);
});

/** Forwards the data and events of `from` in order, delayed by half a round trip. Nothing is forwarded before `notBeforeMs`. */
function relayTraffic(from: Socket, to: Socket, client: Socket, notBeforeMs: number): void {
  const queue: { dueMs: number; action(): void }[] = [];
  function flushDueActions(): void {
    while (queue[0] && queue[0].dueMs <= performance.now()) queue.shift()?.action();
    if (queue[0]) setTimeout(flushDueActions, queue[0].dueMs - performance.now());
  }
  function enqueueDelayed(action: () => void): void {
    const dueMs = Math.max(notBeforeMs, performance.now()) + (config.roundTripMs ?? 0) / 2;
    if (queue.push({ dueMs, action }) === 1) flushDueActions();
  }
  from.on('data', (bytes) => {
    if (config.trouble === 'dark') blackholedSockets.add(client);
    else if (config.trouble === 'http-503' && from === client) void (client.writableEnded || client.end(UNAVAILABLE_REPLY));
    else enqueueDelayed(() => !to.writable || to.write(bytes) || void from.pause());
  });
  to.on('drain', () => from.resume());
  from.on('end', () => enqueueDelayed(() => to.end()));
  from.on('error', () => enqueueDelayed(() => (to.connecting ? to.destroy() : to.destroyed || to.resetAndDestroy())));
  from.on('close', (hadError) => hadError || enqueueDelayed(() => to.destroySoon()));
}

createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
  if (config.trouble === 'reset') return void client.resetAndDestroy();
  const [host, port] = config.upstream.split(':');
  const upstream = connect({ host, port: Number(port), allowHalfOpen: true, noDelay: true });
  clients.add(client);
  client.on('close', () => clients.delete(client));
  // The local TCP handshake was immediate, so add the round trip that it takes on a real network.
  relayTraffic(client, upstream, client, performance.now() + (config.roundTripMs ?? 0));
  relayTraffic(upstream, client, client, 0);
}).listen({ ...config.listen, backlog: 4096 });
