// Errors for connection, TLS and authentication failures, each with a remedy.
import { createRunError, EXIT, ExitError } from '../core/errors.ts';
import { createExcerpt, redactUrl } from '../core/secrets.ts';
import type { Failure } from '../http/exchange.ts';
import type { Target } from './endpoint.ts';

export class UnauthorizedError extends ExitError {}

export class DeprecatedTransportError extends ExitError {}

const CLIENT_CERTIFICATE_PATTERN = /certificate required|alert (bad certificate|handshake failure|unknown ca)|No required SSL certificate/i;

function getConnectionHint({ caPem, clientCertificate, url }: Target, { kind, detail }: Failure): string {
  if (kind === 'timeout') return 'If the server is slow to start, raise --timeout.';
  if (CLIENT_CERTIFICATE_PATTERN.test(detail))
    return clientCertificate
      ? 'The server does not accept the certificate in --cert.'
      : 'The server may require a client certificate: pass --cert and --key.';
  if (/altnames|does not match/i.test(detail))
    return "The certificate is for a different hostname. Set that hostname with -H 'Host: NAME'.";
  if (/expired|not yet valid/i.test(detail)) return "Renew the server's certificate, or check this machine's clock.";
  if (/certificate/i.test(detail))
    return caPem
      ? 'The CA in --ca did not sign it, or the server sends an incomplete certificate chain.'
      : 'For a private CA, pass --ca FILE.';
  if (/wrong version number|packet length too long/i.test(detail)) return 'That port does not use TLS: use http://.';
  if (/ENOTFOUND|EAI_AGAIN/.test(detail)) return 'Check the hostname.';
  if (/ECONNREFUSED|UNREACH/.test(detail)) return 'Check the URL and that the server is running.';
  return url.startsWith('http:')
    ? 'If that port uses TLS, use https://.'
    : 'If the server requires a client certificate, pass --cert and --key.';
}

export function getCredentialsHint({ oauth, headers }: Target): string {
  if (oauth) return 'The server rejected the OAuth token: check --oauth-scope and --oauth-resource.';
  return headers?.authorization
    ? 'The server rejected the Authorization header: check --token-env or -H.'
    : 'Pass --token-env NAME, -H or --oauth-token-url.';
}

/** Returns undefined if `failure` shows only that the URL is not an MCP endpoint. */
export function createConnectionError(target: Target, failure: Failure, hadReply: boolean): ExitError | undefined {
  const [displayUrl, detail] = [redactUrl(target.url), createExcerpt(failure.detail)];
  const { status = 0 } = failure;
  if (!hadReply || CLIENT_CERTIFICATE_PATTERN.test(detail))
    return createRunError(`cannot reach ${displayUrl}: ${detail}. ${getConnectionHint(target, failure)}`);
  if (failure.kind === 'unauthorized')
    return new UnauthorizedError(`authentication failed for ${displayUrl} (${detail}). ${getCredentialsHint(target)}`, EXIT.couldNotRun);
  if (status === 421 || status === 403) {
    return createRunError(
      `${displayUrl} rejects the Host header "${target.headers?.host ?? new URL(target.url).host}" or the Origin (${detail}). ` +
        "Allow that host in the server, or send another with -H 'Host: NAME'.",
    );
  }
  if (status === 429)
    return createRunError(`${displayUrl} is rate limiting this client (${detail}). Wait, or raise its limit for this client.`);
  return status >= 500
    ? createRunError(`${displayUrl} returned a server error (${detail}). Check its log and those of any proxies.`)
    : undefined;
}
