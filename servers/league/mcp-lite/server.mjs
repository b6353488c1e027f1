import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { InMemorySessionAdapter, McpServer, StreamableHttpTransport } from 'mcp-lite';
import { z } from 'zod';
import { add, address, asResult, lookup } from '../tools.mjs';

const server = new McpServer({ name: 'league', version: '1', schemaAdapter: (schema) => z.toJSONSchema(schema) });
server.tool('add', { inputSchema: z.object({ a: z.number(), b: z.number() }), handler: (args) => asResult(add(args)) });
server.tool('lookup', { inputSchema: z.object({ key: z.string() }), handler: async (args) => asResult(await lookup(args)) });

const handle = new StreamableHttpTransport({ sessionAdapter: new InMemorySessionAdapter({ maxEventBufferSize: 1024 }) }).bind(server);
const app = new Hono().all('/mcp', (context) => handle(context.req.raw));
serve({ fetch: app.fetch, hostname: address.host, port: address.port });
