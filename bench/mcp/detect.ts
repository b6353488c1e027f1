import { createRunError, EXIT } from '../core/errors.ts';
import { createExcerpt, redactUrl } from '../core/secrets.ts';
import type { Json } from '../http/exchange.ts';
import { McpClient, type Reply } from './client.ts';
import { createConnectionError, DeprecatedTransportError } from './connection-errors.ts';
import { McpEndpoint, runWithEndpoint, type Target } from './endpoint.ts';
import { retryProbe } from './probe-retry.ts';
import { createRequest, LEGACY_VERSION, MODERN_VERSION, UNSUPPORTED_VERSION_CODE } from './wire.ts';

/** The timeout for probes that only select the error message. */
const GET_PROBE_TIMEOUT_MS = 1000;
/** Errors that only a 2026-07-28 server sends. */
const MODERN_CODES = [-32020, -32021];

export type ProtocolEra = 'stateless' | 'session';

export interface DetectionResult {
  /** The target, after a redirect. */
  target: Target;
  /** The supported eras, newest first. */
  eras: ProtocolEra[];
  /** The protocol version of the first era. */
  version: string;
  /** From `server/discover` or `initialize`. */
  capabilities: Json;
  issuesSessions: boolean;
}

export const getProtocolVersion = (era: ProtocolEra): string => (era === 'stateless' ? MODERN_VERSION : LEGACY_VERSION);

function resolveRedirect(target: Target, { exchange: { head } }: Reply): Target | undefined {
  const location = head?.headers.get('location');
  if (!head || !location || head.status < 300 || head.status >= 400 || !URL.canParse(location, target.url)) return undefined;
  const from = new URL(target.url);
  const to = new URL(location, from);
  if (to.origin !== from.origin) {
    throw createRunError(
      `${redactUrl(target.url)} redirects to another origin, ${redactUrl(to.href)}. The redirect was refused: pass that URL if trusted.`,
    );
  }
  to.search ||= from.search;
  return { ...target, url: to.href };
}

/** Sends a GET and waits until the response ends or GET_PROBE_TIMEOUT_MS elapses. */
function probeWithGet(target: Target) {
  return runWithEndpoint(new McpEndpoint(target), async (endpoint) => {
    const exchange = new McpClient(endpoint, LEGACY_VERSION).send('GET', '', '', performance.now() + GET_PROBE_TIMEOUT_MS);
    await exchange.done;
    return exchange;
  });
}

/** `failedReplies` has one reply for each probed era. */
async function diagnoseProbeFailure(target: Target, failedReplies: Reply[]): Promise<Error> {
  const displayUrl = redactUrl(target.url);
  const hasHttpResponse = failedReplies.some(
    ({ exchange }) => exchange.head && !/ALPN|HTTP\/2/i.test(exchange.text) && exchange.head.status !== 505,
  );
  if (!hasHttpResponse && (await probeWithGet({ ...target, http2: !target.http2 })).head)
    return createRunError(
      target.http2 ? `${displayUrl} does not support HTTP/2. Omit --http2.` : `${displayUrl} supports only HTTP/2. Pass --http2.`,
    );
  // Prefer the last era's failure, because a 2025 server may reject the 2026 probe with any error.
  const [last] = failedReplies.slice(-1);
  const connectionError = last?.failure && createConnectionError(target, last.failure, last.exchange.head !== undefined);
  if (connectionError) return connectionError;
  const versionError = failedReplies
    .map(({ exchange }) => exchange.response?.error)
    .find((error) => error?.code === UNSUPPORTED_VERSION_CODE);
  if (versionError) {
    const { supported } = Object(versionError.data);
    const offered = Array.isArray(supported) ? `It supports ${createExcerpt(supported.join(', '))}` : 'It lists no supported version';
    const remedy =
      failedReplies.length === 1
        ? 'Try --protocol auto.'
        : `mcpscale supports 2025-03-26 to ${MODERN_VERSION}: enable one of those in the server.`;
    return createRunError(
      `${displayUrl} is an MCP server that rejects the requested protocol version (${UNSUPPORTED_VERSION_CODE}). ${offered}. ${remedy}`,
    );
  }
  if ((await probeWithGet(target)).firstEventMs > 0) {
    const description =
      'supports only the deprecated HTTP+SSE transport (2024-11-05), which mcpscale does not. Migrate it to Streamable HTTP.';
    return new DeprecatedTransportError(`${displayUrl} ${description}`, EXIT.couldNotRun);
  }
  const detail = createExcerpt(last?.failure?.detail ?? `it does not list ${MODERN_VERSION}`);
  const remedy = failedReplies.length === 1 ? 'Check the path, or try --protocol auto.' : 'Check the path.';
  return createRunError(
    `${displayUrl} is not an MCP endpoint${failedReplies.length === 1 ? ' for that protocol' : ''} (${detail}). ${remedy}`,
  );
}

/** Detects which of `requestedEras` the server supports. Stops at the first unless `shouldProbeAll` is true. */
export function detectProtocol(
  target: Target,
  requestedEras: ProtocolEra[],
  shouldProbeAll = false,
  canRedirect = true,
): Promise<DetectionResult> {
  return runWithEndpoint(new McpEndpoint(target), async (endpoint) => {
    const detection: DetectionResult = { target, eras: [], version: '', capabilities: undefined, issuesSessions: false };
    const failedReplies: Reply[] = [];
    for (const era of requestedEras) {
      const client = Object.assign(new McpClient(endpoint, getProtocolVersion(era)), { holdsStream: false });
      const reply = await retryProbe(() => (client.isModern ? client.call(createRequest('server/discover')) : client.open()));
      const redirectTarget = canRedirect ? resolveRedirect(target, reply) : undefined;
      if (redirectTarget) return detectProtocol(redirectTarget, requestedEras, shouldProbeAll, false);
      await client.close();
      if (client.isModern ? await isModernServer(client, reply) : !reply.failure) {
        detection.eras.push(era);
        detection.version ||= client.version;
        detection.issuesSessions ||= client.sessionId !== undefined;
        detection.capabilities ??= reply.exchange.response?.result?.capabilities;
        if (!shouldProbeAll) break;
      } else failedReplies.push(reply);
    }
    if (detection.eras.length > 0) return detection;
    throw await diagnoseProbeFailure(target, failedReplies);
  });
}

async function isModernServer(client: McpClient, { exchange: { response, head } }: Reply): Promise<boolean> {
  if (Array.isArray(response?.result?.supportedVersions)) return response.result.supportedVersions.includes(MODERN_VERSION);
  if (MODERN_CODES.includes(Number(response?.error?.code))) return true;
  // A server without server/discover is still identified by `resultType`.
  return head !== undefined && (await client.call(createRequest('tools/list'))).result !== undefined;
}

export const getCandidateProtocols = (protocol: ProtocolEra | 'auto'): ProtocolEra[] =>
  protocol === 'auto' ? ['stateless', 'session'] : [protocol];
