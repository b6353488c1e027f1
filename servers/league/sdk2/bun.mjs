import { createMcpHandler } from '@modelcontextprotocol/server';
import { address } from '../tools.mjs';
import { makeServer } from './server.mjs';

const handler = createMcpHandler(makeServer);
Bun.serve({ hostname: address.host, port: address.port, fetch: (request) => handler.fetch(request) });
