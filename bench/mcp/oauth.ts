// The OAuth client credentials grant.
import { createPrivateKey, randomUUID } from 'node:crypto';
import { createRunError } from '../core/errors.ts';
import { createRange } from '../core/lists.ts';
import { createExcerpt, redactUrl, registerRuntimeSecret } from '../core/secrets.ts';
import type { TlsSettings } from '../http/dial.ts';
import type { Exchange } from '../http/exchange.ts';
import { fetchOnce, parseJsonBody } from './fetch-once.ts';
import { isHeaderValue } from './wire.ts';

/** A token is renewed at this share of its lifetime, so that no call is sent with an expired token. */
const RENEW_AT_SHARE = 0.5;
/** Rate-limits token requests in case the server rejects every token. */
const MIN_RENEWAL_INTERVAL_MS = 1000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const ALGORITHMS: Record<string, string> = { rsa: 'RS256', ed25519: 'EdDSA', prime256v1: 'ES256', secp384r1: 'ES384', secp521r1: 'ES512' };

export interface OAuthClient {
  tokenUrl: string;
  /** Form fields in addition to the grant type and the client credentials. Empty values are omitted. */
  form: Record<string, string>;
  credentials?: { id: string; secret: string } | { id: string; privateKeyPem: string; keyId?: string; audience?: string };
}

/** A client authentication method for the token endpoint. */
interface ClientAuthMethod {
  form?: Record<string, string>;
  headers?: Record<string, string>;
}

/** Returns undefined for a key type that has no JWT algorithm. */
export function getJwtAlgorithm(privateKeyPem: string): string | undefined {
  const { asymmetricKeyType = '', asymmetricKeyDetails } = createPrivateKey(privateKeyPem);
  return ALGORITHMS[asymmetricKeyDetails?.namedCurve ?? asymmetricKeyType];
}

/** The identifier in the metadata (RFC 8414, or OpenID's) that names this token endpoint. Its path is a prefix of the endpoint's. */
async function discoverIssuer(tokenUrl: string, tls: TlsSettings): Promise<string> {
  const { origin, pathname } = new URL(tokenUrl);
  const segments = pathname.split('/');
  for (const path of createRange(segments.length - 1)
    .map((count) => segments.slice(0, count + 1).join('/'))
    .reverse()) {
    const locations = [
      `/.well-known/oauth-authorization-server${path}`,
      `${path}/.well-known/openid-configuration`,
      `${path}/v2.0/.well-known/openid-configuration`,
    ];
    for (const location of locations) {
      const { issuer, token_endpoint: endpoint } = parseJsonBody(await fetchOnce(new URL(location, origin), { tls }));
      // An issuer on another origin would get an assertion that this one could replay there.
      if (endpoint === origin + pathname && typeof issuer === 'string' && URL.parse(issuer)?.origin === origin) return issuer;
    }
  }
  throw createRunError(
    `no metadata at ${origin} names the issuer of ${redactUrl(tokenUrl)}. Pass the issuer identifier in --oauth-assertion-audience, or the token URL for an older issuer.`,
  );
}

/** Issuers take a secret in the form or by Basic, and only their metadata would say which. Both are tried. */
async function createAuthMethods({ credentials, tokenUrl }: OAuthClient, tls: TlsSettings): Promise<ClientAuthMethod[]> {
  if (!credentials) return [{}];
  const { id } = credentials;
  if ('secret' in credentials) {
    const basic = Buffer.from(`${encodeURIComponent(id)}:${encodeURIComponent(credentials.secret)}`).toString('base64');
    registerRuntimeSecret(basic);
    return [{ form: { client_id: id, client_secret: credentials.secret } }, { headers: { authorization: `Basic ${basic}` } }];
  }
  credentials.audience ??= await discoverIssuer(tokenUrl, tls);
  const { SignJWT } = await import('jose/jwt/sign');
  const assertion = await new SignJWT({ iss: id, sub: id, aud: credentials.audience, jti: randomUUID() })
    .setProtectedHeader({ alg: getJwtAlgorithm(credentials.privateKeyPem) as string, typ: 'JWT', kid: credentials.keyId })
    .setIssuedAt()
    .setExpirationTime('2m')
    .sign(createPrivateKey(credentials.privateKeyPem));
  const type = 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer';
  return [{ form: { client_id: id, client_assertion_type: type, client_assertion: assertion } }];
}

function createTokenError(tokenUrl: string, exchange: Exchange): Error {
  const { error, error_description: description } = parseJsonBody(exchange);
  const errorDetail = [error, description].filter(Boolean).join(': ') || exchange.text;
  const cause = createExcerpt(exchange.failure?.detail ?? `HTTP ${exchange.head?.status} ${errorDetail}`);
  const isClientAuthError = error === 'invalid_client' || exchange.head?.status === 401;
  const parameterHint = 'Set a token request field with --oauth-param NAME=VALUE, or omit one with --oauth-param NAME=.';
  const remedy = isClientAuthError ? 'Check the client ID and its secret or key.' : error ? parameterHint : 'Check --oauth-token-url.';
  return createRunError(`the token request to ${redactUrl(tokenUrl)} failed (${cause}). ${remedy}`);
}

/** Caches and renews one OAuth client's access token. */
export class TokenProvider {
  /** The value of the Authorization header. */
  header: string | undefined;
  #pendingFetch: Promise<void> | undefined;
  #renewedAtMs = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;
  #authMethodIndex = 0;

  constructor(
    private readonly client: OAuthClient,
    private readonly tls: TlsSettings,
  ) {}

  async ensureToken(): Promise<void> {
    if (!this.header) await this.#refreshToken();
  }

  /** Called after a 401 for `rejectedHeader`. Resolves to whether a different token is now available. */
  async renewToken(rejectedHeader: string | undefined): Promise<boolean> {
    if (this.header === rejectedHeader && (this.#pendingFetch || performance.now() - this.#renewedAtMs > MIN_RENEWAL_INTERVAL_MS)) {
      this.#renewedAtMs = performance.now();
      await this.#refreshToken().catch(() => {});
    }
    return this.header !== rejectedHeader;
  }

  #refreshToken(): Promise<void> {
    this.#pendingFetch ??= this.#fetchToken().finally(() => {
      this.#pendingFetch = undefined;
    });
    return this.#pendingFetch;
  }

  #scheduleRefresh(waitMs: number): void {
    clearTimeout(this.#timer);
    const refresh = (): unknown => this.#refreshToken().catch(() => this.#scheduleRefresh(MIN_RENEWAL_INTERVAL_MS));
    this.#timer = setTimeout(refresh, Math.min(MAX_TIMER_MS, waitMs)).unref();
  }

  async #fetchToken(): Promise<void> {
    const { tokenUrl } = this.client;
    const authMethods = await createAuthMethods(this.client, this.tls);
    const failedExchanges: Exchange[] = [];
    for (const index of new Set([this.#authMethodIndex, ...authMethods.keys()])) {
      const fields = Object.entries({ grant_type: 'client_credentials', ...authMethods[index]?.form, ...this.client.form });
      const form = Object.fromEntries(fields.filter(([, value]) => value !== ''));
      const exchange = await fetchOnce(new URL(tokenUrl), { tls: this.tls, headers: authMethods[index]?.headers, form });
      const { access_token: token, expires_in: lifetimeSeconds } = parseJsonBody(exchange);
      if (typeof token === 'string' && isHeaderValue(token)) {
        registerRuntimeSecret(token);
        this.header = `Bearer ${token}`;
        this.#authMethodIndex = index;
        // A token without `expires_in` is renewed when the server rejects it.
        if (Number(lifetimeSeconds) > 0) this.#scheduleRefresh(Number(lifetimeSeconds) * 1000 * RENEW_AT_SHARE);
        return;
      }
      failedExchanges.push(exchange);
      if (!exchange.head) break;
    }
    // Prefer the error from an authentication method that the issuer accepted, because it is more specific.
    throw createTokenError(
      tokenUrl,
      failedExchanges.find((candidate) => candidate.head?.status !== 401 && parseJsonBody(candidate).error !== 'invalid_client') ??
        (failedExchanges[0] as Exchange),
    );
  }
}

const providersByClient = new Map<string, TokenProvider>();

/** A process shares one token per OAuth client across all endpoints. */
export function getTokenProvider(client: OAuthClient, { caPem, clientCertificate }: TlsSettings): TokenProvider {
  const key = JSON.stringify(client);
  if (!providersByClient.has(key)) providersByClient.set(key, new TokenProvider(structuredClone(client), { caPem, clientCertificate }));
  return providersByClient.get(key) as TokenProvider;
}
