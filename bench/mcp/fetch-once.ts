import { parseJson } from '../core/json.ts';
import { createDialer, type TlsSettings } from '../http/dial.ts';
import { Exchange } from '../http/exchange.ts';
import { Frame, OutgoingRequest } from '../http/frame.ts';
import { Http2Transport } from '../http/http2.ts';
import { Http1Transport } from '../http/pool.ts';
import { USER_AGENT } from './wire.ts';

interface FetchOptions {
  tls: TlsSettings;
  http2?: boolean;
  headers?: Record<string, string>;
  form?: Record<string, string>;
  timeoutMs?: number;
}

/** Sends a GET, or a POST of `form`, on a dedicated connection and without the target's headers. */
export async function fetchOnce(url: URL, { tls, http2, headers, form, timeoutMs = 10_000 }: FetchOptions): Promise<Exchange> {
  const formHeaders = form && { 'content-type': 'application/x-www-form-urlencoded' };
  const requestHeaders = { host: url.host, accept: 'application/json', 'user-agent': USER_AGENT, ...formHeaders, ...headers };
  const lines = Object.entries(requestHeaders).map(([name, value]) => `${name}: ${value}\r\n`);
  const start = Buffer.from(`${form ? 'POST' : 'GET'} ${url.pathname}${url.search} HTTP/1.1\r\n${lines.join('')}`);
  const exchange = new Exchange(
    new OutgoingRequest(start, new Frame('', new URLSearchParams(form).toString())),
    performance.now() + timeoutMs,
  );
  const dial = createDialer(url, tls, requestHeaders.host);
  const transport = http2 ? new Http2Transport(url, dial) : new Http1Transport(dial);
  transport.send(exchange, 0);
  await exchange.done;
  transport.close();
  return exchange;
}

export const parseJsonBody = ({ text }: Exchange): Record<string, unknown> => Object(parseJson(text));
