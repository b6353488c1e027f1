// Every credential is registered before it can reach a message.
// From flags to how a server is reached and how we are let in.
import { createSecureContext } from 'node:tls';
import { createUsageError, getErrorMessage } from '../core/errors.ts';
import { registerHeaderSecret, registerLikelySecrets, registerSecret, registerUrlSecrets } from '../core/secrets.ts';
import { readTextFile } from '../core/text-file.ts';
import type { TlsSettings } from '../http/dial.ts';
import { isLoopback, type Target } from '../mcp/endpoint.ts';
import { getJwtAlgorithm, type OAuthClient } from '../mcp/oauth.ts';
import { isHeaderName, isHeaderValue } from '../mcp/wire.ts';
import type { ConnectionOptions } from '../runner/setup.ts';
import { progress } from './terminal.ts';

const RESERVED_HEADERS = /^(content-length|transfer-encoding|mcp-(session-id|method|name|protocol-version))$/;

export interface AuthFlags {
  header?: string[];
  tokenEnv?: string;
  oauthTokenUrl?: string;
  oauthScope?: string;
  oauthResource?: string;
  oauthParam?: string[];
  oauthKey?: string;
  oauthAssertionAudience?: string;
  ca?: string;
  cert?: string;
  key?: string;
  cookies?: boolean;
  http2?: boolean;
}

export function parseHttpUrl(text: string, label: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol))
    throw createUsageError(`${label} is not an http or https URL. Write it like http://127.0.0.1:3000/mcp.`);
  registerUrlSecrets(url);
  return url;
}

function readSecretFromEnv(name: string, remedy: string): string {
  const value = process.env[name]?.trim();
  if (!value) throw createUsageError(remedy);
  registerSecret(value);
  return value;
}

function parseHeaderOptions({ header = [], tokenEnv }: AuthFlags): Record<string, string> {
  const pairs = header.map((line) => /^([^:]*):(.*)$/s.exec(line)?.slice(1) ?? []);
  // The message omits the variable name, because users sometimes pass the token itself as --token-env.
  const remedy = '--token-env expects the name of an environment variable that holds the token, and that variable is empty or not set.';
  if (tokenEnv !== undefined) pairs.push(['authorization', `Bearer ${readSecretFromEnv(tokenEnv, remedy).replace(/^Bearer +/i, '')}`]);
  return Object.fromEntries(
    pairs.map(([name = '', value = ''], index) => {
      registerHeaderSecret(name, value.trim());
      if (!isHeaderName(name) || !isHeaderValue(value))
        throw createUsageError(`header ${index + 1} is not valid. Write it as -H 'Name: value', in ASCII on one line.`);
      if (RESERVED_HEADERS.test(name.toLowerCase()))
        throw createUsageError(`mcpscale sets the ${name} header itself. Remove it from --header.`);
      return [name.toLowerCase(), value.trim()];
    }),
  );
}

function readOAuthCredentials({ oauthKey, oauthAssertionAudience: audience }: AuthFlags): OAuthClient['credentials'] {
  const remedy = '--oauth-token-url needs MCPSCALE_CLIENT_ID in the environment, with MCPSCALE_CLIENT_SECRET or --oauth-key FILE.';
  const id = readSecretFromEnv('MCPSCALE_CLIENT_ID', remedy);
  if (oauthKey === undefined) return { id, secret: readSecretFromEnv('MCPSCALE_CLIENT_SECRET', remedy) };
  const privateKeyPem = readTextFile(oauthKey, 1);
  try {
    if (getJwtAlgorithm(privateKeyPem)) return { id, privateKeyPem, keyId: process.env.MCPSCALE_CLIENT_KEY_ID, audience };
  } catch {
    // OpenSSL's error message is not actionable, so the one below replaces it.
  }
  throw createUsageError(`${oauthKey} contains no private signing key. Give an RSA, EC or Ed25519 key as PEM, with no passphrase.`);
}

function parseOAuthOptions(flags: AuthFlags, serverUrl?: URL): OAuthClient | undefined {
  const { oauthTokenUrl, oauthScope: scope = '', oauthResource, oauthParam = [] } = flags;
  if (flags.oauthAssertionAudience !== undefined && !flags.oauthKey)
    throw createUsageError('--oauth-assertion-audience requires --oauth-key.');
  if (!oauthTokenUrl) {
    if (scope || oauthResource || flags.oauthKey || oauthParam.length > 0)
      throw createUsageError('the other --oauth flags require --oauth-token-url.');
    return undefined;
  }
  const pairs = oauthParam.map((text) => /^([^=]+)=(.*)$/s.exec(text)?.slice(1));
  if (pairs.includes(undefined)) throw createUsageError('write --oauth-param as NAME=VALUE, or as NAME= to omit that field.');
  const params = Object.fromEntries(pairs as string[][]);
  registerLikelySecrets(params);
  const resource = oauthResource ?? (serverUrl ? serverUrl.origin + serverUrl.pathname : '');
  return {
    tokenUrl: parseHttpUrl(oauthTokenUrl, '--oauth-token-url').href,
    credentials: readOAuthCredentials(flags),
    form: { scope, resource, ...params },
  };
}

function parseTlsOptions({ ca, cert, key }: AuthFlags): TlsSettings {
  const caPem = ca === undefined ? undefined : readTextFile(ca, 1);
  if (caPem !== undefined && !caPem.includes('BEGIN CERTIFICATE'))
    throw createUsageError(`${ca} contains no PEM certificate. Pass the CA certificate as --ca.`);
  if (cert === undefined && key === undefined) return { caPem };
  if (cert === undefined || key === undefined)
    throw createUsageError('--cert and --key must be used together. They may name the same file.');
  const clientCertificate = { cert: readTextFile(cert, 1), key: readTextFile(key, 1) };
  try {
    createSecureContext(clientCertificate);
  } catch (error) {
    throw createUsageError(`${cert} and ${key} must be a PEM certificate and its unencrypted private key (${getErrorMessage(error)}).`);
  }
  return { caPem, clientCertificate };
}

/** `serverUrl` is undefined for a server that mcpscale starts, which is reached without TLS. */
export function parseAuthOptions(flags: AuthFlags, serverUrl?: URL): ConnectionOptions {
  const oauth = parseOAuthOptions(flags, serverUrl);
  const usesTls = serverUrl?.protocol === 'https:' || oauth?.tokenUrl.startsWith('https:');
  const tlsFlag = (['ca', 'cert', 'key'] as const).find((name) => flags[name] !== undefined);
  if (tlsFlag && !usesTls) throw createUsageError(`--${tlsFlag} would have no effect: no URL is https.`);
  return { headers: parseHeaderOptions(flags), oauth, ...parseTlsOptions(flags), cookies: flags.cookies, http2: flags.http2 };
}

/** Proxy variables are ignored, because a proxy's latency would be attributed to the server. */
function warnIfProxyConfigured({ protocol, hostname, href }: URL): void {
  const getCaseVariants = (name: string): string[] => [name, name.toUpperCase()];
  const variable = [`${protocol.slice(0, -1)}_proxy`, 'all_proxy'].flatMap(getCaseVariants).find((name) => process.env[name]);
  const noProxySuffixes = getCaseVariants('no_proxy').flatMap((name) => process.env[name]?.split(/[\s,]+/).filter(Boolean) ?? []);
  const isExempt = noProxySuffixes.some((suffix) => suffix === '*' || `.${hostname}`.endsWith(suffix.replace(/^\*?\.?/, '.')));
  if (variable && !isExempt && !isLoopback(href))
    progress.line(`${variable} is set, but mcpscale does not support proxies: it connects directly.`);
}

export function parseEndpoint(text: string, flags: AuthFlags): Target {
  const url = parseHttpUrl(text, 'the endpoint');
  const access = parseAuthOptions(flags, url);
  warnIfProxyConfigured(url);
  if (url.username || url.password) {
    const decodeUserInfo = (part: string): string =>
      new URLSearchParams(`v=${part.replaceAll('+', '%2B').replaceAll('&', '%26')}`).get('v') ?? '';
    const authorization = `Basic ${Buffer.from(`${decodeUserInfo(url.username)}:${decodeUserInfo(url.password)}`).toString('base64')}`;
    registerHeaderSecret('authorization', authorization);
    registerSecret(decodeUserInfo(url.password));
    access.headers = { authorization, ...access.headers };
    url.username = url.password = '';
  }
  return { ...access, url: url.href };
}
