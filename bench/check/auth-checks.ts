import { McpClient, type Reply } from '../mcp/client.ts';
import { getProtocolVersion } from '../mcp/detect.ts';
import { isLoopback, runWithEndpoint } from '../mcp/endpoint.ts';
import { fetchOnce, parseJsonBody } from '../mcp/fetch-once.ts';
import { type Check, type CheckContext, fail, pass, skip, warn } from './check-context.ts';

const METADATA_PATH = '/.well-known/oauth-protected-resource';
const METADATA_TIMEOUT_MS = 2000;
/** The first protocol revision that requires the metadata. */
const METADATA_MIN_VERSION = '2025-06-18';

type Metadata = Record<string, unknown>;

/** Sends the sample request with `authorization` (or no token), in the session of `authenticatedClient` if it has one. */
function sendWithAuthorization(context: CheckContext, authenticatedClient: McpClient | undefined, authorization?: string): Promise<Reply> {
  const { oauth: _oauth, headers: { authorization: _token, ...otherHeaders } = {}, ...target } = context.unpinnedTarget;
  const session: Record<string, string> = authenticatedClient?.sessionId
    ? { 'mcp-session-id': authenticatedClient.sessionId, 'mcp-protocol-version': authenticatedClient.version }
    : {};
  const headers = { ...otherHeaders, ...session, ...(authorization && { authorization }) };
  return runWithEndpoint(context.createEndpoint({ ...target, headers }), async (endpoint) => {
    const client = Object.assign(new McpClient(endpoint, getProtocolVersion(context.era)), { holdsStream: false });
    if (authenticatedClient || client.isOpen) return client.call(context.buildSampleRequest());
    return client.open().finally(() => client.close());
  });
}

/** A URL supplied by the server is untrusted, so plain HTTP is followed only on the server's own host. */
export function canFollowUrl({ detected }: CheckContext, address: string): boolean {
  if (!URL.canParse(address)) return false;
  const { protocol, hostname } = new URL(address);
  return protocol === 'https:' || (protocol === 'http:' && hostname === new URL(detected.target.url).hostname);
}

/** Returns the first non-empty JSON document found at `urls`. */
export async function fetchMetadata({ detected: { target }, exchanges }: CheckContext, urls: URL[]): Promise<Metadata | undefined> {
  for (const url of urls) {
    const isSameOrigin = url.origin === new URL(target.url).origin;
    const headers = isSameOrigin && target.headers?.host ? { host: target.headers.host } : undefined;
    const tls = isSameOrigin ? target : { caPem: target.caPem };
    const exchange = await fetchOnce(url, { tls, headers, http2: isSameOrigin && target.http2, timeoutMs: METADATA_TIMEOUT_MS });
    exchanges.push(exchange);
    if (exchange.head?.status === 200 && Object.keys(parseJsonBody(exchange)).length > 0) return parseJsonBody(exchange);
  }
  return undefined;
}

/** Undefined if the server requires no authentication. `challengeUrl` is the resource_metadata URL of its 401 challenge. */
export async function discoverResourceMetadata(context: CheckContext): Promise<{ challengeUrl?: string; metadata?: Metadata } | undefined> {
  const { head } = (await sendWithAuthorization(context, undefined)).exchange;
  if (head?.status !== 401) return undefined;
  const url = new URL(context.detected.target.url);
  const challengeUrl = /resource_metadata="?([^",\s]+)/.exec(head.headers.get('www-authenticate') ?? '')?.[1];
  // Try the challenge's path on the target origin first: a server under test often advertises its production URL.
  const paths = [
    ...(challengeUrl && URL.canParse(challengeUrl) ? [new URL(challengeUrl).pathname] : []),
    `${METADATA_PATH}${url.pathname}`,
    METADATA_PATH,
  ];
  const sameOriginUrls = paths.map((pathname) => Object.assign(new URL(url.origin), { pathname }));
  return {
    challengeUrl,
    metadata: await fetchMetadata(context, [
      ...sameOriginUrls,
      ...(challengeUrl && canFollowUrl(context, challengeUrl) ? [new URL(challengeUrl)] : []),
    ]),
  };
}

export const METADATA_CHECK: Check = {
  id: 'resource-metadata',
  fix: `Serve RFC 9728 metadata with resource and authorization_servers at ${METADATA_PATH}, and name it in the 401 challenge.`,
  async run(context) {
    const { target, version } = context.detected;
    if (version && version < METADATA_MIN_VERSION) return skip(`${version} does not require resource metadata`);
    const detected = await discoverResourceMetadata(context);
    if (!detected) return skip('the server requires no authentication');
    if (!detected.metadata) {
      if (detected.challengeUrl) return fail('the resource_metadata URL in the 401 challenge returned no metadata');
      return target.oauth
        ? fail('the server accepts OAuth tokens but serves no resource metadata')
        : skip('the server does not advertise OAuth, which is optional');
    }
    const { resource, authorization_servers: servers } = detected.metadata;
    if (!Array.isArray(servers) || servers.length === 0) return fail('the metadata names no authorization server');
    if (typeof resource !== 'string' || !URL.canParse(resource))
      return fail('the metadata has no resource, so the official client rejects it');
    const isPublic = !isLoopback(target.url) && !target.headers?.host;
    if (isPublic && !`${target.url}/`.startsWith(new URL(resource).href))
      return warn('the resource in the metadata does not match this URL, so the official client rejects it');
    return pass('the metadata names the resource and an authorization server');
  },
};

export const TOKEN_CHECK: Check = {
  id: 'token-every-call',
  fix: 'Validate the token on every request, also inside a session, and return 401 if it is missing or invalid.',
  async run(context) {
    const { headers, oauth } = context.detected.target;
    if (!oauth && !headers?.authorization) return skip('no token was given. Pass one with --token-env');
    return context.runWithClient(async (client) => {
      await client.call(context.buildSampleRequest());
      const replies = [await sendWithAuthorization(context, client), await sendWithAuthorization(context, client, 'Bearer not-a-token')];
      const [missingTokenStatus, invalidTokenStatus] = replies.map(({ exchange }) => exchange.head?.status ?? 'no response');
      const evidence = `after a valid ${context.buildSampleRequest().method}, a missing token got ${missingTokenStatus} and an invalid token got ${invalidTokenStatus}`;
      if (missingTokenStatus === 401 && invalidTokenStatus === 401) return pass(evidence);
      const wasServed = replies.some(({ failure }) => !failure);
      if (wasServed && !context.step) return warn(`${evidence}. A list may be public: name a tool with --tool`);
      // Only OAuth prescribes the 401.
      return wasServed || oauth ? fail(evidence) : warn(evidence);
    });
  },
};
