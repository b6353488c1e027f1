import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { RpcError, readJsonBody, type ServerEndpoint, sendError, sendJson } from './http.ts';
import { createRedisSessionStore } from './redis-sessions.ts';
import { createSessionId, SessionTable } from './sessions.ts';
import type { ResolvedServerSettings } from './settings.ts';
import { createToolDispatcher } from './tools/dispatch.ts';
import type { Tool, ToolCallContext } from './tools/tool.ts';

const MODERN_VERSION = '2026-07-28';
const LEGACY_VERSIONS = ['2025-11-25', '2025-06-18', '2025-03-26'];
const capabilities = { tools: {} };

interface Message {
  jsonrpc: string;
  id?: string | number;
  method: string;
  params?: { name?: string; arguments?: unknown; protocolVersion?: string; _meta?: Record<string, unknown> };
}

const decodeHeader = (value: unknown): unknown =>
  typeof value === 'string' && value.startsWith('=?base64?') ? Buffer.from(value.slice(9, -2), 'base64').toString() : value;

function validateEnvelope(headers: IncomingHttpHeaders, { method, params }: Message): void {
  const version = method === 'initialize' ? params?.protocolVersion : params?._meta?.['io.modelcontextprotocol/protocolVersion'];
  if (version !== undefined && version !== MODERN_VERSION && (headers['mcp-protocol-version'] ?? version) === version) {
    throw new RpcError(400, -32022, 'Unsupported protocol version', { supported: [MODERN_VERSION], requested: version });
  }
  if (version === undefined || typeof params?._meta?.['io.modelcontextprotocol/clientCapabilities'] !== 'object') {
    throw new RpcError(400, -32602, '_meta needs the protocol version and the client capabilities');
  }
  const nameDiffers = method === 'tools/call' && decodeHeader(headers['mcp-name']) !== params.name;
  if (headers['mcp-protocol-version'] !== version || headers['mcp-method'] !== method || nameDiffers) {
    throw new RpcError(400, -32020, 'The Mcp headers are missing or differ from the body');
  }
}

/** Plain calls with the checks that the specification requires, and no SDK: the baseline cost of the protocol. */
export async function createBareEndpoint(settings: ResolvedServerSettings, toolList: Tool[]): Promise<ServerEndpoint> {
  const store = settings.legacy === 'redis-session' ? await createRedisSessionStore(settings) : undefined;
  const hasSessions = settings.legacy.endsWith('session');
  const tools = createToolDispatcher(toolList);
  const serverInfo = { name: 'mcpscale', version: settings.version };
  const _meta = { 'io.modelcontextprotocol/serverInfo': serverInfo };
  const cacheHints = { ttlMs: settings.cacheTtlMs, cacheScope: 'public' };
  const sessions = new SessionTable<ToolCallContext>(settings.sessionIdleMs);
  const noSession: ToolCallContext = { memory: new Map() };
  const createCancellableCall = (response: ServerResponse): ToolCallContext => ({
    ...noSession,
    onAbort: (cancel) => response.on('close', cancel),
  });

  async function callTool({ params }: Message, call: ToolCallContext): Promise<object> {
    const result = await tools.call(String(params?.name), params?.arguments, call);
    if (!result) throw new RpcError(200, -32602, `Tool ${params?.name} not found`);
    return result;
  }

  async function handleModernRequest(headers: IncomingHttpHeaders, message: Message, response: ServerResponse): Promise<object> {
    validateEnvelope(headers, message);
    const markComplete = (result: object): object => Object.assign(result, { resultType: 'complete', _meta });
    if (message.method === 'tools/call')
      return markComplete(await callTool(message, settings.cancels ? createCancellableCall(response) : noSession));
    if (message.method === 'tools/list') return markComplete({ ...tools.list, ...cacheHints });
    if (message.method === 'server/discover') return markComplete({ supportedVersions: [MODERN_VERSION], capabilities, ...cacheHints });
    throw new RpcError(404, -32601, 'Method not found');
  }

  async function resolveSession(headers: IncomingHttpHeaders): Promise<ToolCallContext> {
    const version = headers['mcp-protocol-version'];
    if (version && !LEGACY_VERSIONS.includes(String(version))) throw new RpcError(400, -32000, 'Unsupported protocol version');
    if (!hasSessions) return noSession;
    if (!headers['mcp-session-id']) throw new RpcError(400, -32000, 'Mcp-Session-Id is required');
    const id = String(headers['mcp-session-id']);
    return store ? store.renew(id).then(() => noSession) : sessions.touch(id);
  }

  async function handleLegacyRequest(headers: IncomingHttpHeaders, message: Message, response: ServerResponse): Promise<object> {
    if (message.method === 'initialize') {
      if (hasSessions) {
        const id = (await store?.open(message.params)) ?? createSessionId();
        if (!store) sessions.add(id, { memory: new Map() });
        response.setHeader('mcp-session-id', id);
      }
      return {
        protocolVersion: LEGACY_VERSIONS.find((known) => known === message.params?.protocolVersion) ?? LEGACY_VERSIONS[0],
        capabilities,
        serverInfo,
      };
    }
    const session = await resolveSession(headers);
    if (message.method === 'tools/call') return callTool(message, session);
    if (message.method === 'tools/list') return tools.list;
    if (message.method === 'ping' || message.id === undefined) return {};
    throw new RpcError(200, -32601, 'Method not found');
  }

  return {
    countSessions: () => sessions.size,
    close: async () => sessions.closeAll(),
    async handle(request, response) {
      const { headers, method } = request;
      if (method === 'DELETE' && hasSessions) {
        await resolveSession(headers);
        await (store ?? sessions).close(String(headers['mcp-session-id']));
        return void response.end();
      }
      if (method !== 'POST') throw new RpcError(405, -32000, 'Method not allowed');
      if (!headers['content-type']?.startsWith('application/json'))
        throw new RpcError(415, -32000, 'Content-Type must be application/json');
      const message = (await readJsonBody(request)) as Message | null;
      if (message?.jsonrpc !== '2.0' || typeof message.method !== 'string') throw new RpcError(400, -32600, 'Not a JSON-RPC request');
      const isModern = settings.modern && (settings.legacy === 'none' || headers['mcp-protocol-version'] === MODERN_VERSION);
      try {
        if (isModern && message.id === undefined) return void response.writeHead(202).end();
        const result = await (isModern ? handleModernRequest(headers, message, response) : handleLegacyRequest(headers, message, response));
        if (message.id === undefined) response.writeHead(202).end();
        else sendJson(response, 200, { result, jsonrpc: '2.0', id: message.id });
      } catch (error) {
        if (!(error instanceof RpcError)) throw error;
        sendError(response, error, message.id);
      }
    },
  };
}
