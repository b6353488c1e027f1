import type { Counts } from '../core/records.ts';
import { createDialer, type TlsSettings } from '../http/dial.ts';
import type { Exchange, Json } from '../http/exchange.ts';
import { Http2Transport } from '../http/http2.ts';
import { Http1Transport } from '../http/pool.ts';
import type { Transport } from '../http/transport.ts';
import { getTokenProvider, type OAuthClient, type TokenProvider } from './oauth.ts';
import { createMetaEnvelope, getTraceContext, type MetaSize, serializeMembers, USER_AGENT } from './wire.ts';

const MIN_PROBE_TIMEOUT_MS = 10_000;

/** A server's URL and authentication settings. It contains credentials, so it is never saved. */
export interface Target extends TlsSettings {
  url: string;
  headers?: Record<string, string>;
  oauth?: OAuthClient;
  /** Each client stores cookies. The official clients do not. */
  cookies?: boolean;
  http2?: boolean;
  /** The call timeout, if known. Probes use it too, with a minimum of MIN_PROBE_TIMEOUT_MS. */
  timeoutMs?: number;
  /** For `check`, which inspects every exchange. */
  onSend?(exchange: Exchange): void;
}

/** State shared by all clients of one server: connections, headers and the `_meta` envelope. */
export class McpEndpoint {
  readonly url: URL;
  readonly transport: Transport;
  readonly tokens: TokenProvider | undefined;
  readonly metaMembers: string;
  readonly legacyMetaMembers: string;
  /** Counters of client events other than calls, such as `cancelled`. */
  readonly counters: Counts = {};
  readonly #headers: Record<string, string>;
  readonly #contentType: string;

  constructor(
    readonly target: Target,
    readonly capabilities: Json = {},
    metaSize: MetaSize = 'typical',
  ) {
    this.url = new URL(target.url);
    const { 'content-type': contentType = 'application/json', ...customHeaders } = target.headers ?? {};
    const dial = createDialer(this.url, target, customHeaders.host);
    this.transport = target.http2 ? new Http2Transport(this.url, dial) : new Http1Transport(dial);
    this.transport.reusesConnections = customHeaders.connection?.toLowerCase() !== 'close';
    this.transport.onSend = target.onSend;
    this.tokens = target.oauth && getTokenProvider(target.oauth, target);
    this.metaMembers = serializeMembers(createMetaEnvelope(metaSize, capabilities));
    this.legacyMetaMembers = serializeMembers(getTraceContext(metaSize));
    this.#contentType = contentType;
    this.#headers = {
      host: this.url.host,
      accept: 'application/json, text/event-stream',
      'accept-encoding': 'gzip, deflate',
      'user-agent': USER_AGENT,
      ...customHeaders,
    };
  }

  /** The request line, and the headers that every client sends. */
  buildRequestHead(verb: string): string {
    const authorization = this.tokens?.header;
    const headers = {
      ...this.#headers,
      ...(verb === 'POST' && { 'content-type': this.#contentType }),
      ...(authorization && { authorization }),
    };
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    return `${verb} ${this.url.pathname}${this.url.search} HTTP/1.1\r\n${lines.join('')}`;
  }

  /** Returns the deadline for an unmeasured request. */
  getProbeDeadlineMs(): number {
    return performance.now() + Math.max(MIN_PROBE_TIMEOUT_MS, this.target.timeoutMs ?? 0);
  }

  incrementCounter(name: string): void {
    this.counters[name] = (this.counters[name] ?? 0) + 1;
  }
}

export async function runWithEndpoint<Value>(endpoint: McpEndpoint, callback: (endpoint: McpEndpoint) => Promise<Value>): Promise<Value> {
  try {
    await endpoint.tokens?.ensureToken();
    return await callback(endpoint);
  } finally {
    endpoint.transport.close();
  }
}

export const isLoopback = (url: string): boolean => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(url).hostname);
