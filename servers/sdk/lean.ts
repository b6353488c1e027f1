import { createMcpHandler, ProtocolError, ProtocolErrorCode, Server } from '@modelcontextprotocol/server';
import { RpcError, readJsonBody, type ServerEndpoint } from '../http.ts';
import type { ResolvedServerSettings } from '../settings.ts';
import { createToolDispatcher } from '../tools/dispatch.ts';
import type { Tool } from '../tools/tool.ts';

/** The cheapest stateless path through the SDK's public API. docs/migration.md lists what it gives up. */
export function createLeanEndpoint(settings: ResolvedServerSettings, toolList: Tool[]): ServerEndpoint {
  const tools = createToolDispatcher(toolList);
  const info = { name: 'mcpscale', version: settings.version };
  const options = { capabilities: { tools: {} } };

  function createServer(): Server {
    const server = new Server(info, options);
    server.setRequestHandler('tools/list', () => tools.list);
    server.setRequestHandler('tools/call', async ({ params }, context) => {
      const result = await tools.call(params.name, params.arguments, { memory: new Map(), context });
      if (!result) throw new ProtocolError(ProtocolErrorCode.InvalidParams, `Tool ${params.name} not found`);
      return result;
    });
    return server;
  }

  const handler = createMcpHandler(createServer, { legacy: 'reject' });
  return {
    countSessions: () => 0,
    close: () => handler.close(),
    async handle(request, response) {
      if (request.method !== 'POST') throw new RpcError(405, -32000, 'Method not allowed');
      const parsedBody = await readJsonBody(request);
      // A Request with no body and no abort signal needs no web stream.
      const head = new Request('http://localhost/mcp', { method: 'POST', headers: request.headers as Record<string, string> });
      const reply = await handler.fetch(head, { parsedBody });
      response.statusCode = reply.status;
      for (const [name, value] of reply.headers) response.setHeader(name, value);
      if (reply.headers.get('content-type') !== 'text/event-stream') return void response.end(await reply.text());
      for await (const chunk of reply.body as unknown as AsyncIterable<Uint8Array>) {
        if (response.destroyed) break;
        response.write(chunk);
      }
      response.end();
    },
  };
}
