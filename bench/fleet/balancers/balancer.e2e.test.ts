import { once } from 'node:events';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { sendTestLoad } from '../../testing/drive.ts';
import { skipUnlessAvailable } from '../../testing/prerequisites.ts';
import { startFleet } from '../../testing/servers.ts';
import { conversation } from '../../workload/types.ts';
import { ROUTING_HEADER } from './balancer.ts';

describe.each(['nginx', 'haproxy', 'embedded'])('the balancer contract: %s', (balancer) => {
  function startBalancedFleet(context, topology, setup) {
    if (balancer !== 'embedded') skipUnlessAvailable(context, balancer);
    return startFleet({ replicas: 3, routing: 'round-robin', server: { implementation: 'bare' }, ...topology }, { balancer, ...setup });
  }

  test('round-robin is even, and skips a dead replica', async (context) => {
    const fleet = await startBalancedFleet(context);
    expect((await sendTestLoad(fleet.url, { maxArrivals: 30 })).replicas).toEqual({ r1: 10, r2: 10, r3: 10 });
    await fleet.replica(0).slot.stop(0);
    const { calls, replicas } = await sendTestLoad(fleet.url, { maxArrivals: 30 });
    expect([calls.ok, Object.keys(replicas).sort()]).toEqual([30, ['r2', 'r3']]);
  });

  test.for([
    ['id-prefix', true],
    ['id-rewrite', true],
    ['cookie', true],
    ['header', true],
    ['session-hash', false],
    ['two-choices', false],
  ])('%s has session affinity: %s', async ([routing, hasAffinity], context) => {
    const fleet = await startBalancedFleet(context, { protocol: 'session', routing, replicas: 2 });
    const { sessions, replicas } = await sendTestLoad(fleet.url, {
      era: 'session',
      clients: 40,
      maxArrivals: 80,
      cookies: true,
      clientHeader: ROUTING_HEADER,
    });
    expect(sessions.lost === 0).toBe(hasAffinity);
    if (hasAffinity) expect(Object.keys(replicas)).toHaveLength(2);
  });

  test('a dead replica’s sessions fail as session-lost, and the others continue', async (context) => {
    const fleet = await startBalancedFleet(context, { protocol: 'session', routing: 'sticky' });
    const beforeStart = () =>
      fleet
        .replica(0)
        .slot.stop(0)
        .then(() => new Promise((done) => setTimeout(done, 100)));
    const { calls } = await sendTestLoad(fleet.url, { era: 'session', clients: 9, maxArrivals: 9 }, { beforeStart });
    expect(calls).toEqual({ scheduled: 9, ok: 6, failed: { 'session-lost': 3 } });
  });

  test.for([false, true])('headers and aborts reach the replica, with HTTP/2 %s', async (http2, context) => {
    const app = `require('node:http').createServer((request, response) => {
      if (request.url === '/seen') return response.end(JSON.stringify(globalThis.seen ?? {}));
      if (request.method !== 'POST') return response.end();
      response.on('close', () => { globalThis.seen = request.headers; });
    }).listen(process.env.PORT, '127.0.0.1')`;
    const own = { launch: { command: `"${process.execPath}" -e "${app}"` }, path: '/mcp' };
    const fleet = await startBalancedFleet(context, { replicas: 1 }, { own, http2 });
    const headers = { 'mcp-param-tenant_id': 'a', 'mcp-param-a.b': 'c' };
    expect((await sendTestLoad(fleet.url, { target: { headers, http2 }, maxArrivals: 1, timeoutMs: 200 })).calls.failed).toEqual({
      timeout: 1,
    });
    await expect
      .poll(() => fleet.replica(0).slot.read('/seen'))
      .toMatchObject({ ...headers, 'x-forwarded-for': '127.0.0.1', 'x-forwarded-proto': 'http' });
  });

  test('each event is passed on before the next is sent', async (context) => {
    // An event that is held for 200 ms arrives together with the next.
    const app = `require('node:http').createServer({ noDelay: true }, (request, response) => {
      if (request.method !== 'POST') return response.end();
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1');
      setTimeout(() => response.write('data: 2'), 150);
      setTimeout(() => response.end(), 600);
    }).listen(process.env.PORT, '127.0.0.1')`;
    const fleet = await startBalancedFleet(
      context,
      { replicas: 1 },
      { own: { launch: { command: `"${process.execPath}" -e "${app}"` }, path: '/mcp' } },
    );
    const [response] = await once(request(fleet.url, { method: 'POST' }).end(), 'response');
    expect(String((await once(response, 'data'))[0])).toBe('data: 1');
  });

  test('an idle connection to a replica is closed before the replica’s own timeout', async (context) => {
    const app = `const sockets = new Set();
    require('node:http').createServer({ keepAliveTimeout: 60000 }, (request, response) => {
      if (request.method !== 'POST') return response.end(JSON.stringify({ openCount: [...sockets].filter((socket) => !socket.destroyed).length }));
      sockets.add(request.socket);
      setTimeout(() => response.end(), 100);
    }).listen(process.env.PORT, '127.0.0.1')`;
    const fleet = await startBalancedFleet(
      context,
      { replicas: 1 },
      { own: { launch: { command: `"${process.execPath}" -e "${app}"` }, path: '/mcp' } },
    );
    await sendTestLoad(fleet.url, { concurrency: 20, maxArrivals: 60 });
    // gunicorn closes one after 2 s.
    await sleep(2000);
    expect(await fleet.replica(0).slot.read('/')).toEqual({ openCount: 0 });
  });

  test('sessions and streams work over HTTP/2', async (context) => {
    const fleet = await startBalancedFleet(
      context,
      { protocol: 'session', routing: 'id-rewrite', replicas: 2, server: { reply: 'sse' } },
      { http2: true },
    );
    const { calls, replicas, load } = await sendTestLoad(fleet.url, {
      era: 'session',
      target: { http2: true },
      clients: 4,
      concurrency: 4,
      maxArrivals: 40,
    });
    expect([calls.ok, replicas, load.counts['delete-failed:400']]).toEqual([40, { r1: 20, r2: 20 }, undefined]);
  });

  test('calls above maxInFlight are rejected immediately', async (context) => {
    const fleet = await startBalancedFleet(context, { replicas: 2, maxInFlight: 2 });
    const workload = conversation({ tool: 'effect', args: { key: 1, ms: 500 } });
    const { calls } = await sendTestLoad(fleet.url, { workload, concurrency: 10, maxArrivals: 10 });
    expect(calls).toEqual({ scheduled: 10, ok: 4, failed: { 'http-error': 6 } });
  });

  test('a reload adds a replica, and routes no new clients to a draining one', async (context) => {
    const fleet = await startBalancedFleet(context, { replicas: 2 });
    fleet.replica(0).draining = true;
    await fleet.grow(1);
    await expect.poll(async () => Object.keys((await sendTestLoad(fleet.url)).replicas).sort(), { timeout: 5000 }).toEqual(['r2', 'r3']);
  });

  test('events are not buffered, and an unresponsive replica times out', async (context) => {
    const fleet = await startBalancedFleet(context, { replicas: 1, server: {}, readTimeoutMs: 800 });
    const createSlowLoad = (progress) => ({
      workload: conversation({ tool: 'progress', args: { steps: 4, stepMs: 300 }, progress }),
      maxArrivals: 1,
    });
    const { firstEventMs, latencyMs } = await sendTestLoad(fleet.url, createSlowLoad(true));
    expect(latencyMs.p50 - firstEventMs.p50).toBeGreaterThan(600);
    expect((await sendTestLoad(fleet.url, createSlowLoad(false))).firstFailures['http-error'].message).toContain('504');
  });
});

test.for(['nginx', 'haproxy'])(
  'with passive checks %s ejects a failing replica, and restores it on recovery',
  async (balancer, context) => {
    skipUnlessAvailable(context, balancer);
    const topology = { replicas: 2, routing: 'round-robin', health: 'passive', hasSeam: true, server: { implementation: 'bare' } };
    const fleet = await startFleet(topology, { balancer });
    await fleet.setNetwork({ trouble: 'reset' });
    // HAProxy counts a reset only against a connection's first request.
    await sendTestLoad(fleet.url, { concurrency: 12, maxArrivals: 12 });
    expect((await sendTestLoad(fleet.url, { maxArrivals: 20 })).calls.ok).toBe(20);
    await fleet.setNetwork({});
    await expect.poll(async () => (await sendTestLoad(fleet.url)).replicas.r1, { timeout: 10_000 }).toBeGreaterThan(0);
  },
);

test.for([
  ['nginx', true],
  ['haproxy', false],
])('with passive checks on %s, a replica that replies 503 keeps getting calls: %s', async ([balancer, keepsGettingCalls], context) => {
  skipUnlessAvailable(context, balancer);
  const fleet = await startFleet(
    { replicas: 2, routing: 'round-robin', health: 'passive', hasSeam: true, server: { implementation: 'bare' } },
    { balancer },
  );
  await fleet.setNetwork({ trouble: 'http-503' });
  const { byStatus } = await sendTestLoad(fleet.url, { maxArrivals: 40 });
  expect(byStatus[503] === 20).toBe(keepsGettingCalls);
  expect(Object.values(fleet.config).join()).not.toContain('http_503');
});
