import { createExcerpt } from '../core/secrets.ts';
import type { Exchange } from '../http/exchange.ts';
import { McpClient } from '../mcp/client.ts';
import { runWithEndpoint } from '../mcp/endpoint.ts';
import { fetchAllPages } from '../mcp/lists.ts';
import {
  createMcpKey,
  createMetaEnvelope,
  createRequest,
  formatRoutingHeaders,
  HEADER_MISMATCH_CODE,
  joinMembers,
  LEGACY_VERSION,
  MODERN_VERSION,
  type PreparedRequest,
  serializeMembers,
  UNSUPPORTED_VERSION_CODE,
} from '../mcp/wire.ts';
import { type Check, type CheckContext, type CheckOutcome, fail, formatReplySummary, pass, skip, warn } from './check-context.ts';
import { findAnnotationErrors } from './header-annotations.ts';

const skipUnlessModern =
  (run: Check['run']): Check['run'] =>
  async (context) =>
    context.isModern ? run(context) : skip(`the server does not support ${MODERN_VERSION}`);

/** Sends `call` with the routing `headers` and the protocol `version`. */
function sendWithHeaders(context: CheckContext, call: PreparedRequest, headers: string, version = MODERN_VERSION): Promise<Exchange> {
  return runWithEndpoint(context.createEndpoint(context.unpinnedTarget), async (endpoint) => {
    const _meta = { ...createMetaEnvelope('typical', endpoint.capabilities), [createMcpKey('protocolVersion')]: version };
    const body = `{"jsonrpc":"2.0","id":1,"method":"${call.method}","params":{${joinMembers(call.members, serializeMembers({ _meta }))}}}`;
    const allHeaders = `mcp-protocol-version: ${version}\r\n${headers}`;
    const exchange = new McpClient(endpoint, LEGACY_VERSION).send('POST', allHeaders, body, endpoint.getProbeDeadlineMs());
    await exchange.done;
    return exchange;
  });
}

function evaluateRejection(description: string, { head, response }: Exchange, code: number): CheckOutcome {
  if (!head) return skip(`${description} got no response`);
  const actualCode = response?.error?.code;
  const evidence = `${description} got HTTP ${head.status} with ${response?.result ? 'a result' : actualCode === undefined ? 'no error code' : Number(actualCode)}`;
  if (head.status === 400 && actualCode === code) return pass(evidence);
  // A gateway that refuses a mismatch need only give an HTTP error.
  const isPossibleGateway = code === HEADER_MISMATCH_CODE && head.status >= 400 && actualCode === undefined;
  return (isPossibleGateway ? warn : fail)(`${evidence}, not 400 with ${code}`);
}

function selectWorstOutcome(outcomes: CheckOutcome[]): CheckOutcome {
  const worst = (['fail', 'warn', 'skip'] as const).flatMap((status) => outcomes.filter((outcome) => outcome.status === status))[0];
  return worst ?? pass(outcomes.map(({ evidence }) => evidence).join('; '));
}

async function checkResultFields(context: CheckContext, call: PreparedRequest): Promise<CheckOutcome> {
  const reply = await context.call(call);
  const result = reply.exchange.response?.result;
  if (!result) return skip(`${call.method} failed: ${formatReplySummary(reply)}`);
  const { resultType, ttlMs, cacheScope } = result;
  const isCacheable = resultType !== 'input_required' && /\/(list|read|discover)$/.test(call.method);
  const valid = {
    resultType: ['complete', 'input_required', 'task'].includes(resultType),
    ...(isCacheable && { ttlMs: Number.isInteger(ttlMs) && ttlMs >= 0, cacheScope: ['public', 'private'].includes(cacheScope) }),
  };
  const invalidFields = Object.entries(valid).flatMap(([name, isValid]) => (isValid ? [] : name));
  return invalidFields.length > 0
    ? fail(`${call.method} has no valid ${invalidFields.join(', ')}`)
    : pass(`${call.method} has ${Object.keys(valid).join(', ')}`);
}

/** The specification requires 404 for a terminated session. A real ID is used, since a random one may be rejected as malformed. */
function checkExpiredSession(context: CheckContext): Promise<CheckOutcome> {
  return runWithEndpoint(context.createEndpoint(context.unpinnedTarget), async (endpoint) => {
    const client = Object.assign(new McpClient(endpoint, LEGACY_VERSION), { holdsStream: false });
    if ((await client.open()).failure) return skip('no session could be opened');
    const deleteStatus = (await client.close())?.head?.status ?? 0;
    const { exchange, failure } = await client.call(createRequest('ping'));
    const status = exchange.head?.status;
    if (status === 404) return pass('an expired session ID got 404');
    if (status === undefined || (status < 300 && deleteStatus >= 300))
      return skip(`the session could not be terminated: DELETE got ${deleteStatus || 'no response'}`);
    if (!failure) return warn('a session was served after its DELETE, so a client cannot detect that its state was deleted');
    return fail(`an expired session ID got ${status}, so clients will not re-initialize: they do so only on 404`);
  });
}

export const PROTOCOL_CHECKS: Check[] = [
  {
    id: 'cold-call',
    fix: `Serve ${MODERN_VERSION}, in which no request depends on an earlier one. Until then, route each session to its replica.`,
    async run(context) {
      const call = context.buildSampleRequest();
      const reply = await runWithEndpoint(context.createEndpoint(context.unpinnedTarget), (endpoint) =>
        new McpClient(endpoint, context.isModern ? MODERN_VERSION : LEGACY_VERSION).call(call),
      );
      if (!reply.failure) return pass(`${call.method} succeeded with no handshake, in ${context.detected.version}`);
      const evidence = `${call.method} with no handshake got: ${formatReplySummary(reply)}`;
      return context.isModern
        ? fail(evidence)
        : warn(`${evidence}. That is allowed in ${context.detected.version}, the newest version that the server supports`);
    },
  },
  {
    id: 'discover',
    fix: 'Answer server/discover with supportedVersions and capabilities.',
    run: skipUnlessModern(async (context) => {
      const reply = await context.call(createRequest('server/discover'));
      const { supportedVersions, capabilities } = reply.result ?? {};
      if (Array.isArray(supportedVersions) && capabilities) return pass('server/discover lists versions and capabilities');
      return fail(reply.failure ? formatReplySummary(reply) : 'the result lacks supportedVersions or capabilities');
    }),
  },
  {
    id: 'result-fields',
    fix: 'Put resultType in every result, and ttlMs and cacheScope in those of lists, reads and server/discover.',
    run: skipUnlessModern(async (context) => {
      const outcomes = [await checkResultFields(context, createRequest(context.readMethod))];
      for (const step of context.calls?.firstSteps ?? []) outcomes.push(await checkResultFields(context, context.buildSampleRequest(step)));
      return selectWorstOutcome(outcomes);
    }),
  },
  {
    id: 'header-mismatch',
    fix: 'Reject a request whose Mcp-Method or Mcp-Name differs from its body with 400 and -32020. Gateways route and authorize by them.',
    run: skipUnlessModern(async (context) => {
      const otherMethod = await sendWithHeaders(context, createRequest(context.readMethod), formatRoutingHeaders('prompts/list'));
      const outcomes = [evaluateRejection('another Mcp-Method', otherMethod, HEADER_MISMATCH_CODE)];
      const call = context.buildSampleRequest();
      const headers = call.modernHeaders.replace(/^mcp-name: .*/m, 'mcp-name: mcpscale-another-name');
      if (headers === call.modernHeaders) return selectWorstOutcome(outcomes);
      const { status, evidence } = evaluateRejection(
        'another Mcp-Name',
        await sendWithHeaders(context, call, headers),
        HEADER_MISMATCH_CODE,
      );
      // It breaks no client, and does harm only behind a gateway that goes by the name.
      outcomes.push({ status: status === 'fail' ? 'warn' : status, evidence });
      return selectWorstOutcome(outcomes);
    }),
  },
  {
    id: 'header-annotations',
    fix: 'Put x-mcp-header only on string, integer or boolean properties that are reached through "properties" alone, with a header name that is unique in the tool.',
    run: skipUnlessModern(async (context) => {
      const tools = await context.runWithClient((client) => fetchAllPages(client, 'tools'));
      if (!tools?.length) return skip('the server lists no tools');
      const errors = tools.flatMap(({ name, inputSchema }) => findAnnotationErrors(inputSchema).map((error) => `${name}: ${error}`));
      return errors.length > 0
        ? fail(createExcerpt(`clients drop these tools from the list. ${errors.join('; ')}`))
        : pass('no tool has an invalid x-mcp-header');
    }),
  },
  {
    id: 'version-mismatch',
    fix: 'Reject an unknown version with 400 and -32022, and list the supported ones in data.supported.',
    run: skipUnlessModern(async (context) => {
      const exchange = await sendWithHeaders(
        context,
        createRequest(context.readMethod),
        formatRoutingHeaders(context.readMethod),
        '2099-01-01',
      );
      const outcome = evaluateRejection('an unknown version', exchange, UNSUPPORTED_VERSION_CODE);
      const supported = exchange.response?.error?.data?.supported;
      const hasSupportedVersions = Array.isArray(supported) && supported.length > 0;
      return outcome.status === 'pass' && !hasSupportedVersions
        ? fail(`${outcome.evidence}, but no data.supported for a client to choose from`)
        : outcome;
    }),
  },
  {
    id: 'lost-session',
    fix: 'Return 404 for an unknown session ID, so that the client re-initializes.',
    run: async (context) => (context.detected.issuesSessions ? checkExpiredSession(context) : skip('the server issues no sessions')),
  },
];
