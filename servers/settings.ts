import { z } from 'zod';

const schema = z.strictObject({
  /** `sdk-lean` is the cheapest stateless path through the SDK's public API; `bare` uses no SDK. */
  implementation: z.enum(['sdk', 'sdk-lean', 'bare']).default('sdk'),
  /** How 2025-11-25 clients are served. */
  legacy: z.enum(['none', 'session', 'redis-session', 'sessionless']).default('none'),
  /** Whether 2026-07-28 clients are served. */
  modern: z.boolean().default(true),
  reply: z.enum(['json', 'sse']).default('json'),
  version: z.string().default('1.0.0'),
  /** Tools to serve, by name. Filler tools pad the list to `toolCount`. */
  tools: z.array(z.string()).default(['echo', 'work', 'progress', 'effect']),
  toolCount: z.int().min(0).default(0),
  slots: z.int().min(1).default(4),
  serviceMs: z.number().min(0).default(20),
  /** The service time distribution of `work` and `effect`. See tools/service-times.ts. */
  toolTimes: z.enum(['constant', 'log-normal', 'long-tailed']).default('constant'),
  seed: z.int().default(1),
  /** The bare server cancels a stateless `work` call when its client disconnects. */
  cancels: z.boolean().default(false),
  sessionIdleMs: z.number().positive().default(600_000),
  redis: z.string().optional(),
  cart: z.enum(['session', 'client', 'redis']).default('client'),
  index: z.enum(['session', 'process', 'call']).default('process'),
  taskStore: z.enum(['memory', 'redis']).default('memory'),
  bus: z.enum(['process', 'redis']).default('process'),
  /** Serves the MCP Apps view and a resource that clients can subscribe to. */
  resources: z.boolean().default(false),
  cacheTtlMs: z.int().min(0).default(0),
  requestState: z
    .strictObject({
      seal: z.enum(['hmac', 'aead']).default('hmac'),
      /** The first key signs or encrypts, and all keys verify. If empty, each process generates its own. */
      keys: z.array(z.string().min(32)).default([]),
      ttlSeconds: z.number().positive().default(300),
      singleUse: z.boolean().default(false),
    })
    .prefault({}),
  auth: z
    .strictObject({
      issuer: z.url(),
      audience: z.url(),
      verify: z.enum(['jwt', 'cached-jwt', 'introspection']).default('jwt'),
    })
    .optional(),
  /** An injected memory leak, to test that `soak` detects it. */
  leakBytesPerCall: z.int().min(0).default(0),
  /** An injected crash, to test that every runtime detects a replica's exit. */
  exitAfterCalls: z.int().min(1).optional(),
});

export type ResolvedServerSettings = z.infer<typeof schema>;

/** The input type, in which fields with defaults are optional. */
export type ServerSettings = z.input<typeof schema>;

export const parseServerSettings = (json: string): ResolvedServerSettings => schema.parse(JSON.parse(json));
