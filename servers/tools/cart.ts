import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { connectRedis } from '../redis.ts';
import type { ResolvedServerSettings } from '../settings.ts';
import { createStructuredResult, defineTool, type Tool, type ToolCallContext } from './tool.ts';

const PAGE_SIZE = 2;
const CART_TTL_SECONDS = 120;

/** A handle is all that the client keeps: a key, or the cart itself. */
interface CartStore {
  load(handle: string, call: ToolCallContext): Promise<string[]>;
  save(handle: string, items: string[], call: ToolCallContext): Promise<string>;
}

const sessionCartStore: CartStore = {
  load: async (handle, { memory }) => requireCart(memory.get(handle) as string[] | undefined),
  async save(handle, items, { memory }) {
    memory.set(handle, items);
    return handle;
  },
};

const clientCartStore: CartStore = {
  load: async (handle) => z.array(z.string()).parse(JSON.parse(handle)),
  save: async (_handle, items) => JSON.stringify(items),
};

async function createRedisCartStore(settings: ResolvedServerSettings): Promise<CartStore> {
  const redis = await connectRedis(settings);
  return {
    load: async (handle) => JSON.parse(requireCart(await redis.get(`cart:${handle}`))),
    async save(handle, items) {
      await redis.set(`cart:${handle}`, JSON.stringify(items), 'EX', CART_TTL_SECONDS);
      return handle;
    },
  };
}

function requireCart<Value>(value: Value | null | undefined): Value {
  if (value === null || value === undefined) throw new Error('No such cart.');
  return value;
}

export async function createCartTools(settings: ResolvedServerSettings): Promise<Tool[]> {
  const store =
    settings.cart === 'redis'
      ? await createRedisCartStore(settings)
      : { session: sessionCartStore, client: clientCartStore }[settings.cart];
  return [
    defineTool({
      name: 'cart_add',
      description: 'Adds an item, padded to `bytes`, to a cart. Without `cart`, starts a new one.',
      input: z.object({ cart: z.string().optional(), item: z.string(), bytes: z.int().min(0).max(1e6).default(0) }),
      async run({ cart: handle, item, bytes }, call) {
        const items = handle === undefined ? [] : await store.load(handle, call);
        return createStructuredResult({ cart: await store.save(handle ?? randomUUID(), [...items, item.padEnd(bytes)], call) });
      },
    }),
    defineTool({
      name: 'cart_list',
      description: 'Lists one page of a cart.',
      input: z.object({ cart: z.string(), cursor: z.int().min(0).default(0) }),
      async run({ cart: handle, cursor }, call) {
        const items = await store.load(handle, call);
        const end = cursor + PAGE_SIZE;
        const page = items.slice(cursor, end).map((item) => item.trimEnd());
        return createStructuredResult({ items: page, nextCursor: end < items.length ? end : undefined });
      },
    }),
  ];
}
