import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { makeServer } from './server.mjs';

serveStdio(makeServer);
