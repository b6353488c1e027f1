import { FastMCP } from 'fastmcp';
import { z } from 'zod';
import { add, address, lookup } from '../tools.mjs';

const server = new FastMCP({ name: 'league', version: '1.0.0' });
server.addTool({ name: 'add', parameters: z.object({ a: z.number(), b: z.number() }), execute: async (args) => add(args) });
server.addTool({ name: 'lookup', parameters: z.object({ key: z.string() }), execute: lookup });
await server.start({ transportType: 'httpStream', httpStream: address });
