// A token issuer for benchmarks: it issues tokens without authentication. Its keys are generated at startup and never persisted.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { exportJWK, generateKeyPair, type JWTPayload, SignJWT } from 'jose';
import { sendJson } from '../http.ts';

const issuer = process.env.ISSUER ?? `http://127.0.0.1:${process.env.PORT}`;
const keyPairs = { RS256: await generateKeyPair('RS256'), ES256: await generateKeyPair('ES256') };
const keys = await Promise.all(
  Object.entries(keyPairs).map(async ([alg, pair]) => ({ ...(await exportJWK(pair.publicKey)), alg, kid: alg })),
);
const issued = new Map<string, JWTPayload>();

async function issueToken(params: URLSearchParams): Promise<object> {
  const alg = params.get('alg') === 'ES256' ? 'ES256' : 'RS256';
  const ttlSeconds = Number(params.get('ttl') ?? 3600);
  const claims = {
    iss: issuer,
    sub: params.get('client_id') ?? 'client',
    aud: params.get('resource') ?? '',
    scope: params.get('scope') ?? 'mcp',
    exp: Math.ceil(Date.now() / 1000) + ttlSeconds,
  };
  const token = await new SignJWT(claims).setProtectedHeader({ alg, kid: alg }).sign(keyPairs[alg].privateKey);
  issued.set(token, claims);
  return { access_token: token, token_type: 'Bearer', expires_in: ttlSeconds, exp: claims.exp };
}

function introspectToken(params: URLSearchParams): object {
  const claims = issued.get(params.get('token') ?? '');
  return claims && Number(claims.exp) * 1000 > Date.now() ? { active: true, ...claims } : { active: false };
}

const routes: Record<string, (params: URLSearchParams) => object | Promise<object>> = {
  '/ready': () => ({ ready: true }),
  '/jwks': () => ({ keys }),
  '/token': issueToken,
  '/introspect': introspectToken,
  '/.well-known/oauth-authorization-server': () => ({
    issuer,
    token_endpoint: `${issuer}/token`,
    jwks_uri: `${issuer}/jwks`,
    introspection_endpoint: `${issuer}/introspect`,
    grant_types_supported: ['client_credentials'],
  }),
};

createServer({ keepAliveTimeout: 75_000 }, async (request, response) => {
  const [path = '', query] = (request.url ?? '').split('?');
  const route = routes[path];
  if (route) sendJson(response, 200, await route(new URLSearchParams(query ?? (await text(request)))));
  else sendJson(response, 404, { error: 'not_found' });
}).listen(Number(process.env.PORT), process.env.HOST ?? '127.0.0.1');
