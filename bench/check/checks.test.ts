import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { createSeededRandom } from '../core/random.ts';
import { AUDIENCE } from '../fleet/topology.ts';
import { runCli } from '../testing/drive.ts';
import { buildServerCommand, startFleet, startMockServer, TEXT_RESULT } from '../testing/servers.ts';
import { conversation } from '../workload/types.ts';
import { CHECKS, runChecks } from './checks.ts';

const coveredOutcomes = new Set();
const KEYS = { keys: ['k'.repeat(32)] };
const startTwoReplicas = (server, overrides) => startFleet({ routing: 'round-robin', replicas: 2, server, ...overrides });
const cart = conversation(
  { tool: 'cart_add', args: { item: 'a' }, save: { cart: 'structuredContent.cart' } },
  { tool: 'cart_list', args: { cart: '{{cart}}' } },
);

async function expectChecks({ url }, workload, expected, target = {}) {
  const { checks: results } = await runChecks({ url, ...target }, { workload, replicaHeader: 'x-replica' });
  expect(Object.fromEntries(results.map(({ id, status }) => [id, status]))).toMatchObject(expected);
  for (const [id, status] of Object.entries(expected)) coveredOutcomes.add(`${id} ${status === 'warn' ? 'fail' : status}`);
  return Object.fromEntries(results.map(({ id, evidence }) => [id, evidence]));
}

const mapIdsToStatus = (status, ids) => Object.fromEntries(ids.split(' ').map((id) => [id, status]));

let isFullRun = false;
beforeEach(({ task }) => {
  isFullRun = task.file.tasks.every(({ mode }) => mode !== 'skip');
});

afterAll(() => {
  // Every check must have both passed and failed above, unless the tests were filtered.
  if (isFullRun && process.platform === 'linux')
    expect(CHECKS.flatMap(({ id }) => [`${id} pass`, `${id} fail`]).filter((entry) => !coveredOutcomes.has(entry))).toEqual([]);
});

test('a conforming fleet passes', async () => {
  const fleet = await startTwoReplicas({ tools: ['progress', 'cart', 'confirm'], requestState: KEYS }, { protocol: 'mixed' });
  const basicCheckIds =
    'cold-call discover result-fields header-annotations header-mismatch version-mismatch lost-session replay interleaved conversation latency-plateau deprecated';
  await expectChecks(fleet, cart, {
    ...mapIdsToStatus('pass', basicCheckIds),
    ...mapIdsToStatus('skip', 'request-state-shared token-every-call resource-metadata sse-buffering'),
  });
  await expectChecks(fleet, conversation({ tool: 'confirm' }), mapIdsToStatus('pass', 'request-state-shared request-state-altered'));
  await expectChecks(fleet, conversation({ tool: 'progress', args: { steps: 2, stepMs: 80 }, progress: true }), {
    'sse-buffering': 'pass',
    conversation: 'skip',
  });
});

test('with no tool named, none is called', async () => {
  const mock = await startMockServer();
  await expectChecks(mock, undefined, { 'cold-call': 'pass' });
  expect(mock.calls()).toEqual([]);
});

test('an invalid x-mcp-header annotation fails', async () => {
  const inputSchema = { type: 'object', properties: { amount: { type: 'number', 'x-mcp-header': 'Amount' } } };
  await expectChecks(await startMockServer({ tools: [{ name: 'echo', inputSchema }] }), undefined, { 'header-annotations': 'fail' });
});

test('per-process sessions fail, and replica checks are skipped with one replica', async () => {
  await expectChecks(await startTwoReplicas({}, { protocol: 'session' }), undefined, {
    ...mapIdsToStatus('fail', 'replay interleaved conversation'),
    'cold-call': 'warn',
    discover: 'skip',
  });
  await expectChecks(
    await startFleet({ protocol: 'session', server: { reply: 'sse' } }),
    undefined,
    mapIdsToStatus('skip', 'replay interleaved conversation'),
  );
});

test('process-local state fails', async () => {
  const fleet = await startTwoReplicas({ tools: ['cart', 'confirm'], cart: 'session' });
  await expectChecks(fleet, cart, { conversation: 'fail' });
  await expectChecks(fleet, conversation({ tool: 'confirm' }), { 'request-state-shared': 'fail' });
});

test('--server starts two replicas itself, so a per-process key is detected', async () => {
  const { code, json } = await runCli(['check', '--server', buildServerCommand({ tools: ['confirm'] }), '--tool', 'confirm', '--json']);
  expect([code, json.checks.filter(({ status }) => status === 'fail').map(({ id }) => id)]).toEqual([1, ['request-state-shared']]);
});

test('a non-conforming modern server fails', async () => {
  const onAny = ({ message, refuse, reply }) =>
    (message.method === 'server/discover' && refuse(404, -32601)) ||
    (message.method === 'tools/list' && reply({ tools: [], resultType: 'complete' }));
  const onCall = ({ message, reply }) =>
    reply(
      message.params.requestState
        ? TEXT_RESULT
        : { resultType: 'input_required', requestState: 'plain', inputRequests: { a: { method: 'roots/list' } } },
    );
  const expected = {
    ...mapIdsToStatus('fail', 'discover result-fields header-mismatch version-mismatch request-state-altered token-every-call'),
    deprecated: 'warn',
  };
  const evidence = await expectChecks(await startMockServer({ onAny, onCall }), conversation({ tool: 'echo' }), expected, {
    headers: { authorization: 'Bearer abc' },
  });
  expect(evidence.deprecated).toContain('Roots');
});

test('a 400 for an expired session ID fails, since clients will not re-initialize', async () => {
  const onAny = ({ message, refuse }) => message.method === 'ping' && refuse(400, -32000, 'No valid session ID');
  expect(
    (await expectChecks(await startMockServer({ legacy: true, onAny }), undefined, { 'lost-session': 'fail' }))['lost-session'],
  ).toContain('re-initialize');
});

test('a protected server is checked for its token and its metadata', async () => {
  const fleet = await startFleet({ auth: 'jwt' });
  const oauth = { tokenUrl: `http://${fleet.issuer.address}/token`, form: { resource: AUDIENCE } };
  await expectChecks(fleet, undefined, mapIdsToStatus('pass', 'token-every-call resource-metadata'), { oauth });
  await expectChecks(
    await startMockServer({ onAny: ({ send }) => send(401, '', { 'www-authenticate': 'Bearer resource_metadata="/none"' }) }),
    undefined,
    {
      'resource-metadata': 'fail',
      'cold-call': 'skip',
    },
  );
});

test('buffered progress notifications are reported', async () => {
  const notification = 'data: {"jsonrpc":"2.0","method":"notifications/progress","params":{}}\n\n';
  const onCall = ({ stream, envelope }) =>
    sleep(160).then(() => stream().end(`${notification.repeat(3)}data: ${envelope(TEXT_RESULT)}\n\n`));
  expect(
    (await expectChecks(await startMockServer({ onCall }), conversation({ tool: 'echo', progress: true }), { 'sse-buffering': 'warn' }))[
      'sse-buffering'
    ],
  ).toContain('X-Accel-Buffering');
});

test('Nagle’s algorithm is reported, and a service time that varies around 40 ms is not a false positive', async () => {
  const replyInTwoWrites = async ({ response, envelope }) => {
    response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
    response.end(await sleep(1, envelope(TEXT_RESULT)));
  };
  const nagle = await startMockServer({ onCall: replyInTwoWrites, create: (handler) => createServer({ noDelay: false }, handler) });
  // Only Linux delays its acknowledgements on loopback by that much.
  await expectChecks(
    nagle,
    conversation({ tool: 'echo' }),
    process.platform === 'linux' ? { 'latency-plateau': 'warn' } : { 'cold-call': 'pass' },
  );
  const random = createSeededRandom(1);
  await expectChecks(
    await startMockServer({ onCall: ({ reply }) => sleep(80 * random()).then(() => reply(TEXT_RESULT)) }),
    conversation({ tool: 'echo' }),
    {
      'latency-plateau': 'pass',
    },
  );
});

const echo = conversation({ tool: 'echo' });
const createInputRequiredResult = (requestState, method = 'elicitation/create') => ({
  resultType: 'input_required',
  requestState,
  inputRequests: { a: { method } },
});

test('response fields that the specification requires are validated', async () => {
  const onAny = ({ request: { headers }, message, refuse }) =>
    (headers['mcp-protocol-version'] > '2027' && refuse(400, -32022)) || (headers['mcp-method'] !== message.method && refuse(400, -32020));
  const evidence = await expectChecks(await startMockServer({ onAny, onCall: ({ reply }) => reply({ content: [] }) }), echo, {
    ...mapIdsToStatus('fail', 'result-fields version-mismatch'),
    'header-mismatch': 'warn',
  });
  expect(Object.values(evidence).join()).toMatch(/tools\/call has no valid resultType.*Mcp-Name.*no data.supported/);
});

test('concurrent calls are validated against the workload’s expect', async () => {
  let last = '';
  const onCall = async ({ message, reply }) => {
    last = message.params.arguments.text;
    await sleep(20);
    reply({ ...TEXT_RESULT, content: [{ type: 'text', text: last }] });
  };
  const workload = conversation({ tool: 'echo', args: { text: '<{{client}}>' }, expect: { contains: '<{{client}}>' } });
  await expectChecks(await startMockServer({ onCall }), workload, { interleaved: 'fail', 'cold-call': 'pass' });
});

test('a repeated input request counts as a rejected requestState', async () => {
  let requestCount = 0;
  const createKeyedHandlers = (keys) => ({
    onAny: ({ response }) => void response.setHeader('x-replica', `r${++requestCount % 2}`),
    onCall: ({ message, reply }) =>
      reply(message.params.requestState === keys[requestCount % 2] ? TEXT_RESULT : createInputRequiredResult(keys[requestCount % 2])),
  });
  await expectChecks(await startMockServer(createKeyedHandlers(['one', 'two'])), echo, { 'request-state-shared': 'fail' });
  await expectChecks(
    await startMockServer(createKeyedHandlers(['one', 'one'])),
    echo,
    mapIdsToStatus('pass', 'request-state-shared request-state-altered'),
  );
});

test('an unsigned base64 requestState is detected, even if a malformed one is rejected', async () => {
  const onCall = ({ message: { params }, reply, refuse }) => {
    if (!params.requestState) return reply(createInputRequiredResult(btoa('{"user":"ada","step":1}')));
    return /^\{"user":"\w+","step":\d\}$/.test(Buffer.from(params.requestState, 'base64')) ? reply(TEXT_RESULT) : refuse(200, -32602);
  };
  const evidence = await expectChecks(await startMockServer({ onCall }), echo, { 'request-state-altered': 'fail' });
  expect(evidence['request-state-altered']).toContain('values changed');
});

test('a tool that needs Sampling is a warning, and one that needs Tasks gets them from the workload', async () => {
  const requireCapability =
    (isDeclared, result) =>
    ({ message, reply, refuse }) =>
      isDeclared(message.params._meta['io.modelcontextprotocol/clientCapabilities']) ? reply(result) : refuse(400, -32021);
  const sampling = await startMockServer({
    onCall: requireCapability((capabilities) => capabilities.sampling, createInputRequiredResult(undefined, 'sampling/createMessage')),
  });
  expect((await expectChecks(sampling, echo, { deprecated: 'warn', interleaved: 'pass' })).deprecated).toContain('Sampling');
  const task = { resultType: 'task', taskId: 't', status: 'completed', result: TEXT_RESULT };
  await expectChecks(
    await startMockServer({ onCall: requireCapability((capabilities) => capabilities.extensions, task) }),
    { ...echo, tasks: true },
    mapIdsToStatus('pass', 'cold-call replay interleaved'),
  );
});

test('OAuth is optional, but its metadata must be complete, and an OpenID issuer is read too', async () => {
  const headers = { authorization: 'Bearer good' };
  const startMetadataServer = (getDocuments) =>
    startMockServer({
      onAny({ request, send }) {
        const document = getDocuments(`http://${request.headers.host}`)[request.url];
        return document ? send(200, document) : request.headers.authorization !== headers.authorization && send(401, '');
      },
    });
  const createMetadataDocuments = (overrides) => (origin) => ({
    '/.well-known/oauth-protected-resource': { authorization_servers: [`${origin}/realm`], ...overrides },
    '/realm/.well-known/openid-configuration': { registration_endpoint: origin },
  });
  await expectChecks(await startMetadataServer(() => ({})), echo, { 'resource-metadata': 'skip', 'token-every-call': 'pass' }, { headers });
  await expectChecks(await startMetadataServer(createMetadataDocuments({})), echo, { 'resource-metadata': 'fail' }, { headers });
  await expectChecks(
    await startMetadataServer(createMetadataDocuments({ resource: AUDIENCE })),
    echo,
    { 'resource-metadata': 'pass', deprecated: 'warn' },
    { headers },
  );
});

test('a check is retried or skipped after a 429, and --skip excludes a check', async () => {
  const startRateLimitedServer = (rejectionCount, retryAfter) => {
    let remaining = rejectionCount;
    return startMockServer({
      onAny: ({ request, send }) =>
        request.headers.connection === 'close' && remaining-- > 0 && send(429, '', { 'retry-after': retryAfter }),
    });
  };
  await expectChecks(await startRateLimitedServer(1, '0'), undefined, { 'cold-call': 'pass' });
  await expectChecks(
    await startRateLimitedServer(999, '600'),
    undefined,
    mapIdsToStatus('skip', 'cold-call header-mismatch replay interleaved'),
  );
  const { url } = await startMockServer();
  expect((await runCli(['check', url, '--skip', 'header-mismatch,version-mismatch'])).code).toBe(0);
  expect(await runCli(['check', url, '--skip', 'replai'])).toMatchObject({ code: 2, stderr: expect.stringContaining('mean replay') });
});
