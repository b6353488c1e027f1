import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Client as OldClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as OldTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { expect, test } from 'vitest';
import { sendTestLoad } from '../bench/testing/drive.ts';
import { startFleet } from '../bench/testing/servers.ts';

const info = { name: 'test', version: '1' };

test.each([
  ['sdk', 'session'],
  ['sdk', 'sessionless'],
  ['sdk', 'stateless'],
  ['sdk', 'mixed'],
  ['sdk-lean', 'stateless'],
  ['bare', 'session'],
  ['bare', 'stateless'],
])('the official clients work against %s, %s', async (implementation, protocol) => {
  const url = new URL((await startFleet({ protocol, server: { implementation, toolCount: 9 } })).url);
  const clients = [[new Client(info, { versionNegotiation: { mode: 'auto' } }), new StreamableHTTPClientTransport(url)]];
  if (protocol !== 'stateless') clients.push([new OldClient(info), new OldTransport(url)]);
  for (const [client, transport] of clients) {
    await client.connect(transport);
    expect((await client.listTools()).tools).toHaveLength(9);
    expect((await client.callTool({ name: 'echo', arguments: { text: 'hi', bytes: 4 } })).content).toEqual([
      { type: 'text', text: 'hixx' },
    ]);
    await client.close();
  }
});

test.each(['sdk', 'bare'])('%s expires idle sessions', async (implementation) => {
  const fleet = await startFleet({ protocol: 'session', server: { implementation, sessionIdleMs: 1000 } });
  const getSessionCount = async () => (await fleet.replica(0).slot.read('/stats')).sessions;
  await sendTestLoad(fleet.url, { era: 'session', clients: 3, abandonSessions: true });
  expect(await getSessionCount()).toBe(3);
  await expect.poll(getSessionCount, { timeout: 5000 }).toBe(0);
});
