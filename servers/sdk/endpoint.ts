import { toNodeHandler, toWebRequest } from '@modelcontextprotocol/node';
import { createMcpHandler, isLegacyRequest } from '@modelcontextprotocol/server';
import { readJsonBody, type ServerEndpoint } from '../http.ts';
import type { ResolvedServerSettings } from '../settings.ts';
import type { Tool } from '../tools/tool.ts';
import { createEventBus } from './bus.ts';
import { createServerFactory } from './factory.ts';
import { createMemorySessionEndpoint, createRedisSessionEndpoint, createSessionlessEndpoint } from './legacy.ts';

const MAX_SUBSCRIPTIONS = 100_000;

/** The official SDK, used as its documentation shows, for either era or both. */
export async function createSdkEndpoint(settings: ResolvedServerSettings, tools: Tool[]): Promise<ServerEndpoint> {
  const bus = await createEventBus(settings);
  const factory = createServerFactory(settings, tools, bus);
  const legacy = await {
    none: () => undefined,
    session: () => createMemorySessionEndpoint(settings, factory, bus),
    'redis-session': () => createRedisSessionEndpoint(settings, factory),
    sessionless: () => createSessionlessEndpoint(settings, factory),
  }[settings.legacy]();
  if (legacy && !settings.modern) return legacy;

  // `auto` replies in JSON unless the tool sends a notification first.
  const responseMode = settings.reply === 'sse' ? 'sse' : 'auto';
  const handler = createMcpHandler(factory, { legacy: 'reject', responseMode, bus, maxSubscriptions: MAX_SUBSCRIPTIONS });
  const serveModern = toNodeHandler(handler);
  return {
    countSessions: () => legacy?.countSessions() ?? 0,
    close: async () => void (await Promise.all([handler.close(), legacy?.close()])),
    async handle(request, response) {
      if (!legacy) return serveModern(request, response);
      const body = request.method === 'POST' ? await readJsonBody(request) : undefined;
      const handleRequest = (await isLegacyRequest(await toWebRequest(request, body), body)) ? legacy.handle : serveModern;
      return handleRequest(request, response, body);
    },
  };
}
