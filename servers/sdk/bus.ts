import { InMemoryServerEventBus, type ServerEventBus } from '@modelcontextprotocol/server';
import { connectRedis } from '../redis.ts';
import type { ResolvedServerSettings } from '../settings.ts';

const CHANNEL = 'mcp-events';

/** The SDK's own bus reaches only this process's subscribers. Redis carries events to every replica. */
export async function createEventBus(settings: ResolvedServerSettings): Promise<ServerEventBus> {
  const local = new InMemoryServerEventBus();
  if (settings.bus === 'process') return local;
  const [publisher, subscriber] = await Promise.all([connectRedis(settings), connectRedis(settings)]);
  subscriber.on('message', (_channel, event) => local.publish(JSON.parse(event)));
  await subscriber.subscribe(CHANNEL);
  return {
    publish: (event) => void publisher.publish(CHANNEL, JSON.stringify(event)).catch(console.error),
    subscribe: (listener) => local.subscribe(listener),
  };
}
