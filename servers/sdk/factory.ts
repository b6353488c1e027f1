import { McpServer, type ServerEventBus, type ServerOptions } from '@modelcontextprotocol/server';
import { z } from 'zod';
import type { ResolvedServerSettings } from '../settings.ts';
import { createTextResult, defineTool, type Tool } from '../tools/tool.ts';

const FEED_URI = 'mcpscale://feed';
const VIEW_URI = 'ui://mcpscale/view.html';
const VIEW_TYPE = 'text/html;profile=mcp-app';
const VIEW_BYTES = 100_000;

const createPublishTool = (bus: ServerEventBus): Tool =>
  defineTool({
    name: 'publish',
    description: `Tells subscribers that ${FEED_URI} has changed.`,
    input: z.object({}),
    run() {
      bus.publish({ kind: 'resource_updated', uri: FEED_URI });
      return createTextResult('published');
    },
  });

/** The SDK calls the result once per session, or once per request. Schemas are built only once, before that. */
export function createServerFactory(settings: ResolvedServerSettings, baseTools: Tool[], bus: ServerEventBus): () => McpServer {
  const tools = settings.resources ? [...baseTools, createPublishTool(bus)] : baseTools;
  const info = { name: 'mcpscale', version: settings.version };
  const cacheHint = { ttlMs: settings.cacheTtlMs, cacheScope: 'public' as const };
  const options: ServerOptions = Object.assign(
    { cacheHints: { 'server/discover': cacheHint, 'tools/list': cacheHint } },
    settings.resources ? { capabilities: { resources: { subscribe: true } } } : {},
    ...tools.map((tool) => tool.serverOptions),
  );
  const view = `<!doctype html><title>mcpscale</title><p>${'x'.repeat(VIEW_BYTES)}</p>`;
  const toolMeta = settings.resources ? { ui: { resourceUri: VIEW_URI }, 'mcpscale/version': settings.version } : undefined;

  return () => {
    const server = new McpServer(info, options);
    const memory = new Map<string, unknown>();
    for (const [index, { name, description, input, run }] of tools.entries()) {
      const config = { description, inputSchema: input, _meta: index === 0 ? toolMeta : undefined };
      server.registerTool(name, config, (args, context) => run(args, { memory, context }));
    }
    if (settings.resources) {
      server.registerResource('view', VIEW_URI, { description: 'An MCP Apps view', mimeType: VIEW_TYPE, cacheHint }, () => ({
        contents: [{ uri: VIEW_URI, mimeType: VIEW_TYPE, text: view }],
      }));
      server.registerResource('feed', FEED_URI, { description: 'Changes on every publish' }, () => ({
        contents: [{ uri: FEED_URI, text: new Date().toISOString() }],
      }));
    }
    return server;
  };
}
