import type { IncomingMessage, ServerResponse } from 'node:http';
import { NodeStreamableHTTPServerTransport, toNodeHandler } from '@modelcontextprotocol/node';
import {
  isInitializeRequest,
  type McpServer,
  type ServerEventBus,
  WebStandardStreamableHTTPServerTransport,
} from '@modelcontextprotocol/server';
import { RpcError, readJsonBody, type ServerEndpoint } from '../http.ts';
import { createRedisSessionStore } from '../redis-sessions.ts';
import { createSessionId, SessionTable } from '../sessions.ts';
import type { ResolvedServerSettings } from '../settings.ts';

/** `body` is set if the caller already read it to detect the protocol era. */
export interface LegacyEndpoint extends ServerEndpoint {
  handle(request: IncomingMessage, response: ServerResponse, body?: unknown): Promise<void>;
}

/** One server and one transport per session, in this process's memory. */
export function createMemorySessionEndpoint(
  settings: ResolvedServerSettings,
  factory: () => McpServer,
  bus: ServerEventBus,
): LegacyEndpoint {
  const sessions = new SessionTable<NodeStreamableHTTPServerTransport>(settings.sessionIdleMs, (transport) => transport.close());

  async function openTransport(): Promise<NodeStreamableHTTPServerTransport> {
    const transport: NodeStreamableHTTPServerTransport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: createSessionId,
      enableJsonResponse: settings.reply === 'json',
      onsessioninitialized: (id) => sessions.add(id, transport),
    });
    const mcpServer = factory();
    const stopForwarding = settings.resources ? forwardUpdates(mcpServer, bus) : undefined;
    transport.onclose = () => {
      stopForwarding?.();
      sessions.close(transport.sessionId ?? '');
    };
    await mcpServer.connect(transport);
    return transport;
  }

  return {
    countSessions: () => sessions.size,
    close: async () => sessions.closeAll(),
    async handle(request, response, body) {
      const id = request.headers['mcp-session-id'];
      // Without an id, the new transport accepts `initialize` and rejects all other requests.
      const transport = id === undefined ? await openTransport() : sessions.touch(String(id));
      await transport.handleRequest(request, response, body);
    },
  };
}

function forwardUpdates({ server }: McpServer, bus: ServerEventBus): () => void {
  const subscriptions = new Map<string, () => void>();
  server.setRequestHandler('resources/subscribe', ({ params: { uri } }) => {
    subscriptions.get(uri)?.();
    const unsubscribe = bus.subscribe((event) => {
      if (event.kind === 'resource_updated' && event.uri === uri) server.sendResourceUpdated({ uri }).catch(console.error);
    });
    subscriptions.set(uri, unsubscribe);
    return {};
  });
  server.setRequestHandler('resources/unsubscribe', ({ params: { uri } }) => {
    subscriptions.get(uri)?.();
    return {};
  });
  return () => {
    for (const unsubscribe of subscriptions.values()) unsubscribe();
  };
}

/** A server per request, as in the stateless era. The SDK's own fallback cannot be configured to reply in JSON. */
export function createSessionlessEndpoint(settings: ResolvedServerSettings, factory: () => McpServer): LegacyEndpoint {
  const handleRequest = toNodeHandler({
    async fetch(request, options) {
      const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: settings.reply === 'json' });
      await factory().connect(transport);
      return transport.handleRequest(request, options);
    },
  });
  return {
    countSessions: () => 0,
    close: async () => {},
    async handle(request, response, body) {
      if (request.method !== 'POST') throw new RpcError(405, -32000, 'Method not allowed');
      await handleRequest(request, response, body);
    },
  };
}

/** A server per request, behind a check of the session in Redis. */
export async function createRedisSessionEndpoint(settings: ResolvedServerSettings, factory: () => McpServer): Promise<LegacyEndpoint> {
  const store = await createRedisSessionStore(settings);
  const perRequest = createSessionlessEndpoint(settings, factory);
  return {
    ...perRequest,
    async handle(request, response, parsedBody) {
      const id = request.headers['mcp-session-id'];
      const body = parsedBody ?? (request.method === 'POST' ? await readJsonBody(request) : undefined);
      if (id === undefined) {
        if (!isInitializeRequest(body)) throw new RpcError(400, -32000, 'Mcp-Session-Id is required');
        response.setHeader('mcp-session-id', await store.open(body.params));
      } else {
        await store.renew(String(id));
        if (request.method === 'DELETE') return void (await store.close(String(id)).then(() => response.end()));
      }
      await perRequest.handle(request, response, body);
    },
  };
}
