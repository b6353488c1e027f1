import { randomUUID } from 'node:crypto';
import { createMcpExpressApp } from '@modelcontextprotocol/sdk/server/express.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { z } from 'zod';
import { add, address, asResult, lookup } from '../tools.mjs';

const sessions = new Map();

async function openSession() {
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: (id) => sessions.delete(id),
  });
  const server = new McpServer({ name: 'league', version: '1' });
  server.registerTool('add', { inputSchema: { a: z.number(), b: z.number() } }, (args) => asResult(add(args)));
  server.registerTool('lookup', { inputSchema: { key: z.string() } }, async (args) => asResult(await lookup(args)));
  await server.connect(transport);
  return transport;
}

createMcpExpressApp()
  .all('/mcp', async (request, response) => {
    const id = request.headers['mcp-session-id'];
    const transport = id ? sessions.get(id) : await openSession();
    if (transport) await transport.handleRequest(request, response, request.body);
    else response.sendStatus(404);
  })
  .listen(address);
