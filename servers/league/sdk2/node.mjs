import { createServer } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { address } from '../tools.mjs';
import { makeServer } from './server.mjs';

createServer(toNodeHandler(createMcpHandler(makeServer))).listen(address);
