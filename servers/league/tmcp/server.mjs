import { createServer } from 'node:http';
import { createRequestListener } from '@remix-run/node-fetch-server';
import { ZodJsonSchemaAdapter } from '@tmcp/adapter-zod';
import { HttpTransport } from '@tmcp/transport-http';
import { McpServer } from 'tmcp';
import { z } from 'zod';
import { add, address, asResult, lookup } from '../tools.mjs';

const server = new McpServer({ name: 'league', version: '1' }, { adapter: new ZodJsonSchemaAdapter(), capabilities: { tools: {} } });
server.tool({ name: 'add', description: 'Adds', schema: z.object({ a: z.number(), b: z.number() }) }, (args) => asResult(add(args)));
server.tool({ name: 'lookup', description: 'Looks up', schema: z.object({ key: z.string() }) }, async (args) =>
  asResult(await lookup(args)),
);

const transport = new HttpTransport(server, { path: '/mcp' });
createServer(createRequestListener(async (request) => (await transport.respond(request)) ?? new Response(null, { status: 404 }))).listen(
  address,
);
