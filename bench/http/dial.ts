// Opens sockets to one origin, for either version of HTTP.
import { type LookupAddress, lookup as lookUp } from 'node:dns';
import { connect, isIP, type LookupFunction, type OnReadOpts, type Socket } from 'node:net';
import { connect as connectTls, createSecureContext, getCACertificates, type SecureContext } from 'node:tls';

const DNS_CACHE_TTL_MS = 5000;

export interface TlsSettings {
  /** Trusted in addition to the default CAs. */
  caPem?: string;
  clientCertificate?: { cert: string; key: string };
}

export type Dial = (protocol: 'http/1.1' | 'h2', onread?: OnReadOpts) => Socket;

const contexts = new Map<string, SecureContext>();

function getSecureContext({ caPem, clientCertificate }: TlsSettings): SecureContext {
  const key = `${caPem}${clientCertificate?.cert}`;
  if (!contexts.has(key)) {
    // Setting `ca` disables Node's default CA list, including NODE_EXTRA_CA_CERTS.
    const ca = [...getCACertificates('default'), ...getCACertificates('system'), caPem ?? ''];
    contexts.set(key, createSecureContext({ ca, ...clientCertificate }));
  }
  return contexts.get(key) as SecureContext;
}

/** Rotates the resolved addresses per connection, to simulate many clients. Node falls back to the other addresses on failure. */
export function createRoundRobinLookup(resolve = lookUp): LookupFunction {
  let cached: { addresses: Promise<LookupAddress[]>; untilMs: number } | undefined;
  let lookupCount = 0;
  return (host, _options, callback) => {
    if (!cached || performance.now() > cached.untilMs) {
      const addresses = new Promise<LookupAddress[]>((onResolved, onRejected) =>
        resolve(host, { all: true }, (error, records) => (error ? onRejected(error) : onResolved(records))),
      );
      cached = { addresses, untilMs: performance.now() + DNS_CACHE_TTL_MS };
    }
    const shift = lookupCount++;
    // Preserve the system's order of address families.
    const rotateAddresses = (records: LookupAddress[]): LookupAddress[] =>
      [...new Set(records.map(({ family }) => family))].flatMap((family) => {
        const sameFamily = records.filter((address) => address.family === family);
        return sameFamily.map((_, index) => sameFamily[(index + shift) % sameFamily.length] as LookupAddress);
      });
    cached.addresses.then(
      (records) => callback(null, rotateAddresses(records)),
      (error) => callback(error, []),
    );
  };
}

const stripBrackets = (hostname: string): string => hostname.replace(/^\[|\]$/g, '');

/** The certificate is verified against `hostHeader`, because that names the intended server. */
export function createDialer(url: URL, tls: TlsSettings, hostHeader = url.host): Dial {
  const isSecure = url.protocol === 'https:';
  const socketOptions = {
    host: stripBrackets(url.hostname),
    port: Number(url.port || (isSecure ? 443 : 80)),
    lookup: createRoundRobinLookup(),
    autoSelectFamily: true,
  };
  if (!isSecure) return (_protocol, onread) => connect({ ...socketOptions, onread }).setNoDelay(true);
  const name = stripBrackets(hostHeader.replace(/:\d+$/, ''));
  const tlsOptions = { ...socketOptions, secureContext: getSecureContext(tls), servername: isIP(name) ? undefined : name };
  return (protocol, onread) => connectTls({ ...tlsOptions, ALPNProtocols: [protocol], ...(onread && { onread }) }).setNoDelay(true);
}
