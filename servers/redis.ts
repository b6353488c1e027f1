import { once } from 'node:events';
import type { Redis } from 'ioredis';
import type { ResolvedServerSettings } from './settings.ts';

/** A stalled store must fail calls, not block them indefinitely. */
const COMMAND_TIMEOUT_MS = 1000;

export async function connectRedis({ redis: address }: ResolvedServerSettings): Promise<Redis> {
  if (!address) throw new Error('These settings need "redis": "HOST:PORT".');
  const { Redis } = await import('ioredis');
  const client = new Redis(`redis://${address}`, { commandTimeout: COMMAND_TIMEOUT_MS });
  await once(client, 'ready');
  return client;
}
