import { type AuthInfo, bearerAuthChallengeResponse, OAuthError, OAuthErrorCode, verifyBearerToken } from '@modelcontextprotocol/server';
import { createRemoteJWKSet, type JWTPayload, jwtVerify } from 'jose';
import { type ServerEndpoint, sendJson } from '../http.ts';
import type { ResolvedServerSettings } from '../settings.ts';

type AuthSettings = NonNullable<ResolvedServerSettings['auth']>;
type ClaimsReader = (token: string) => Promise<JWTPayload>;

const SCOPES = ['mcp'];
const METADATA_PATH = '/.well-known/oauth-protected-resource';
const MAX_CACHED_TOKENS = 10_000;

function createJwtReader({ issuer }: AuthSettings): ClaimsReader {
  const keys = createRemoteJWKSet(new URL('/jwks', issuer));
  return async (token) => (await jwtVerify(token, keys, { issuer, algorithms: ['RS256', 'ES256'] })).payload;
}

/** Only the signature check is cached. Expiry, audience and scope are still checked on every call. */
function cacheClaims(read: ClaimsReader): ClaimsReader {
  const verified = new Map<string, JWTPayload>();
  return async (token) => {
    const claims = verified.get(token) ?? (await read(token));
    if (verified.size >= MAX_CACHED_TOKENS) verified.clear();
    verified.set(token, claims);
    return claims;
  };
}

const createIntrospectionReader =
  ({ issuer }: AuthSettings): ClaimsReader =>
  async (token) => {
    const reply = await fetch(new URL('/introspect', issuer), { method: 'POST', body: new URLSearchParams({ token }) });
    const claims = await reply.json();
    if (!claims.active) throw new Error('The token is not active');
    return claims;
  };

/** Makes an endpoint an OAuth resource server, with RFC 9728 metadata. */
export function requireToken(endpoint: ServerEndpoint, auth: AuthSettings): ServerEndpoint {
  const readClaims = {
    jwt: createJwtReader,
    'cached-jwt': () => cacheClaims(createJwtReader(auth)),
    introspection: createIntrospectionReader,
  }[auth.verify](auth);
  const expectedResource = new URL(auth.audience);
  const verifier = {
    async verifyAccessToken(token: string): Promise<AuthInfo> {
      try {
        const { sub, scope, exp, aud } = await readClaims(token);
        return { token, clientId: String(sub), scopes: String(scope).split(' '), expiresAt: exp, resource: new URL(String(aud)) };
      } catch {
        // Any other kind of error would become a 500.
        throw new OAuthError(OAuthErrorCode.InvalidToken, 'The token is invalid or has expired');
      }
    },
  };
  return {
    ...endpoint,
    async handle(request, response) {
      if (request.url?.startsWith(METADATA_PATH)) {
        return sendJson(response, 200, { resource: auth.audience, authorization_servers: [auth.issuer], scopes_supported: SCOPES });
      }
      try {
        const authInfo = await verifyBearerToken(request.headers.authorization, { verifier, requiredScopes: SCOPES, expectedResource });
        Object.assign(request, { auth: authInfo });
      } catch (error) {
        const resourceMetadataUrl = `http://${request.headers.host}${METADATA_PATH}/mcp`;
        const challenge = bearerAuthChallengeResponse(error, { requiredScopes: SCOPES, resourceMetadataUrl });
        return void response.writeHead(challenge.status, Object.fromEntries(challenge.headers)).end(await challenge.text());
      }
      return endpoint.handle(request, response);
    },
  };
}
