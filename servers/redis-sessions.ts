import { connectRedis } from './redis.ts';
import { createSessionId, createUnknownSessionError } from './sessions.ts';
import type { ResolvedServerSettings } from './settings.ts';

export interface RedisSessionStore {
  /** Resolves to the new session's id. */
  open(params: unknown): Promise<string>;
  /** Rejects for an unknown `id`. */
  renew(id: string): Promise<void>;
  close(id: string): Promise<unknown>;
}

/** A session is a record in Redis, looked up and renewed on every request, so that any replica can serve it. */
export async function createRedisSessionStore(settings: ResolvedServerSettings): Promise<RedisSessionStore> {
  const redis = await connectRedis(settings);
  return {
    async open(params) {
      const id = createSessionId();
      await redis.set(`session:${id}`, JSON.stringify(params ?? {}), 'PX', settings.sessionIdleMs);
      return id;
    },
    async renew(id) {
      // One round trip, as GETEX would make, which Redis 6.0 lacks.
      const [[error, record] = []] =
        (await redis.pipeline().get(`session:${id}`).pexpire(`session:${id}`, settings.sessionIdleMs).exec()) ?? [];
      if (error) throw error;
      if (!record) throw createUnknownSessionError();
    },
    close: (id) => redis.del(`session:${id}`),
  };
}
