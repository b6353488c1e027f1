import { createMcpHandler } from '@modelcontextprotocol/server';
import { address } from '../tools.mjs';
import { makeServer } from './server.mjs';

const handler = createMcpHandler(makeServer);
Deno.serve({ hostname: address.host, port: address.port }, (request) => handler.fetch(request));
