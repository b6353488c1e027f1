// Compares mcpscale's client with the official clients on the same servers. docs/clients.md lists the intentional differences.
import { setTimeout as sleep } from 'node:timers/promises';
import * as v2 from '@modelcontextprotocol/client';
import { Client as V1Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as V1Transport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { describe, expect, test } from 'vitest';
import { ConversationInterpreter } from '../generator/interpreter.ts';
import { MetricsRecorder } from '../generator/recorder.ts';
import { createEndpoint, VirtualUser } from '../generator/virtual-user.ts';
import { startMockServer, TEXT_RESULT } from '../testing/servers.ts';
import { compileWorkload } from '../workload/compile.ts';
import { conversation } from '../workload/types.ts';
import { runWithEndpoint } from './endpoint.ts';
import { createToolListing, fetchAllPages } from './lists.ts';

const TIMEOUT_MS = 400;
const SETTLE_MS = 40;
const CALL = { name: 'echo', arguments: { region: 'é' } };
const INFO = { name: 'test', version: '1' };

/** Connects, lists the tools, makes one call and disconnects. Resolves to whether the call succeeded. */
async function runOfficialClient(client, transport, call) {
  await client.connect(transport);
  await client.listTools();
  const result = await call(client).catch(() => ({ isError: true }));
  await sleep(SETTLE_MS);
  await transport.terminateSession().catch(() => {});
  await client.close();
  return !result.isError;
}

const runV1Client = (url) =>
  runOfficialClient(new V1Client(INFO), new V1Transport(new URL(url)), (client) =>
    client.callTool(CALL, undefined, { timeout: TIMEOUT_MS }),
  );

const createV2Runner = (options) => (url) =>
  runOfficialClient(new v2.Client(INFO, options), new v2.StreamableHTTPClientTransport(new URL(url)), (client) =>
    client.callTool(CALL, { timeout: TIMEOUT_MS }),
  );

function runMcpscaleClient(url, era) {
  const spec = { target: { url }, era, workload: conversation({ tool: CALL.name, args: CALL.arguments }), timeoutMs: TIMEOUT_MS };
  return runWithEndpoint(createEndpoint(spec), async (endpoint) => {
    const context = { spec, endpoint, recorder: new MetricsRecorder(1, 1) };
    const user = new VirtualUser(context, 0, 0);
    if (!user.client.isOpen) await user.open(endpoint.getProbeDeadlineMs());
    const [first] = await compileWorkload(spec.workload, createToolListing(await fetchAllPages(user.client, 'tools'), [CALL.name]));
    const failure = await new ConversationInterpreter(context).runConversation(first, user, 0, performance.now());
    await sleep(SETTLE_MS);
    await user.close();
    return !failure;
  });
}

const COMPARED_HEADERS = /^(mcp-|content-type|last-event-id|cookie)/;

/** Sorted, since the GET races with the first call. Omits the official client's probe, which mcpscale sends once per run. */
const normalizeRequests = (seen) =>
  seen
    .filter(({ method }) => method !== 'server/discover')
    .map(({ verb, method, id, params, result, error, headers }) => {
      const { name, arguments: args, cursor, requestId } = params ?? {};
      const comparedHeaders = Object.entries(headers).filter(([header]) => COMPARED_HEADERS.test(header));
      return JSON.stringify([verb, method, id, name, args, cursor, requestId, result, error?.code, comparedHeaders.sort()]);
    })
    .sort();

const createToolList = (overrides) => [{ name: 'echo', inputSchema: { type: 'object' }, ...overrides }];
const createFixedReply = (result) => ({ onCall: ({ reply }) => reply({ resultType: 'complete', ...result }) });
const WITH_OUTPUT_SCHEMA = {
  tools: createToolList({ outputSchema: { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] } }),
};
const formatEvent = (message) => `data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`;

function createResumableServer(closeStream) {
  let pending = '';
  return {
    onCall({ stream, envelope, response }) {
      pending = envelope(TEXT_RESULT);
      stream().write('id: e1\nretry: 20\ndata: \n\n', () => setTimeout(closeStream, 20, response));
    },
    onAny: ({ request, stream }) => request.headers['last-event-id'] && stream().end(`data: ${pending}\n\n`),
  };
}

const createGetStreamRequester = (method) => ({
  onAny: ({ request, stream }) => request.method === 'GET' && (stream().write(formatEvent({ id: 's1', method })) || true),
});

const COMMON_CASES = {
  'is conformant': [true, {}],
  'never responds': [false, { onCall: () => {} }],
  'returns a tool error': [false, createFixedReply({ ...TEXT_RESULT, isError: true })],
  'returns the ID as a string': [
    true,
    { onCall: ({ send, message }) => send(200, { jsonrpc: '2.0', id: `${message.id}`, result: TEXT_RESULT }) },
  ],
  'sends JSON as text/plain': [
    false,
    { onCall: ({ send, envelope }) => send(200, envelope(TEXT_RESULT), { 'content-type': 'text/plain' }) },
  ],
  'responds in an event of another type': [
    false,
    { onCall: ({ stream, envelope }) => stream().write(`event: x\ndata: ${envelope(TEXT_RESULT)}\n\n`) },
  ],
  'returns a number as text': [false, createFixedReply({ content: [{ type: 'text', text: 1 }] })],
  'returns content of an unknown type': [false, createFixedReply({ content: [{ type: 'json', json: {} }] })],
  'returns non-array content': [false, createFixedReply({ content: 'hi' })],
  'returns an image': [true, createFixedReply({ content: [{ type: 'image', data: 'aGk=', mimeType: 'image/png' }] })],
  'conforms to its output schema': [true, { ...WITH_OUTPUT_SCHEMA, ...createFixedReply({ content: [], structuredContent: { n: 1 } }) }],
  'violates its output schema': [false, { ...WITH_OUTPUT_SCHEMA, ...createFixedReply({ content: [], structuredContent: { n: 'a' } }) }],
  'omits its structured content': [false, WITH_OUTPUT_SCHEMA],
  'sets a cookie': [true, { onAny: ({ response }) => void response.setHeader('set-cookie', 'lb=1') }],
  'requires an argument in a header': [
    true,
    { tools: createToolList({ inputSchema: { type: 'object', properties: { region: { type: 'string', 'x-mcp-header': 'Re_gion' } } } }) },
  ],
};

const LEGACY_CASES = {
  ...COMMON_CASES,
  'ends its stream after an event id': [true, createResumableServer((response) => response.end())],
  'resets its stream after an event id': [true, createResumableServer((response) => response.destroy())],
  'pings on the GET stream': [true, createGetStreamRequester('ping')],
  'requests roots on the GET stream': [true, createGetStreamRequester('roots/list')],
};

const handlePagedList = ({ message: { method, params }, reply }) =>
  method === 'tools/list' &&
  reply({
    resultType: 'complete',
    ttlMs: 0,
    cacheScope: 'public',
    ...(params.cursor === '' ? { tools: createToolList() } : { tools: [], nextCursor: '' }),
  });

const MODERN_CASES = {
  ...COMMON_CASES,
  'omits resultType': [false, { onCall: ({ reply }) => reply({ content: [] }) }],
  'paginates with an empty cursor': [true, { onAny: handlePagedList }],
};

describe.each([
  ['v1', 'session', runV1Client, LEGACY_CASES],
  ['v2', 'session', createV2Runner({}), LEGACY_CASES],
  ['v2', 'stateless', createV2Runner({ versionNegotiation: { mode: { pin: '2026-07-28' } } }), MODERN_CASES],
])('matches the official %s client, %s', (_version, era, runReferenceClient, servers) => {
  test.each(Object.entries(servers))('with a server that %s', async (_description, [succeeds, behaviour]) => {
    const outcomes = [];
    for (const client of [runMcpscaleClient, runReferenceClient]) {
      const { url, seen } = await startMockServer({ ...behaviour, legacy: era === 'session' });
      outcomes.push({ succeeded: await client(url, era), sent: normalizeRequests(seen) });
    }
    expect(outcomes[0]).toEqual(outcomes[1]);
    expect(outcomes[0].succeeded).toBe(succeeds);
  });
});
