import { McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { add, asResult, lookup } from '../tools.mjs';

const addInput = z.object({ a: z.number(), b: z.number() });
const lookupInput = z.object({ key: z.string() });

export function makeServer() {
  const server = new McpServer({ name: 'league', version: '1' });
  server.registerTool('add', { inputSchema: addInput }, (args) => asResult(add(args)));
  server.registerTool('lookup', { inputSchema: lookupInput }, async (args) => asResult(await lookup(args)));
  return server;
}
