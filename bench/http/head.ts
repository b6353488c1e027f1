export interface ResponseHead {
  status: number;
  /** Names are lower case; repeated headers are joined with commas. */
  headers: { get(name: string): string | undefined };
  setCookies: string[];
  isEventStream: boolean;
  isJson: boolean;
  encoding: string | undefined;
}

export interface Http1Head extends ResponseHead {
  /** The raw status line and headers, including the terminating empty line. */
  bytes: Buffer;
  /** A length in bytes, or how else the body ends. */
  framing: number | 'chunked' | 'close';
  /** How long the connection may be idle and still be reused. 0 if the server will close it. */
  idleTimeoutMs: number;
}

/** Used without a Keep-Alive header. Node's fetch has the same timeout, and Node, uvicorn and Apache close at 5 s. */
export const DEFAULT_IDLE_TIMEOUT_MS = 4000;

export function createResponseHead(status: number, headers: ResponseHead['headers'], setCookies: string[]): ResponseHead {
  const type = headers.get('content-type') ?? '';
  const encoding = headers.get('content-encoding')?.toLowerCase();
  return {
    status,
    headers,
    setCookies,
    isEventStream: /^text\/event-stream/i.test(type),
    isJson: /^application\/json/i.test(type),
    encoding: encoding === 'identity' || headers.get('content-length') === '0' || status === 204 ? undefined : encoding,
  };
}

/** A response that violates HTTP or exceeds a size limit. */
export class InvalidResponseError extends Error {}

const MAX_CACHED_HEADS = 2048;
const cache = new Map<string, Http1Head>();

function getBodyFraming(status: number, headers: Map<string, string>): Http1Head['framing'] {
  if (status < 200 || status === 204 || status === 304) return 0;
  const transfer = headers.get('transfer-encoding');
  if (transfer !== undefined) return /chunked$/i.test(transfer) ? 'chunked' : 'close';
  const length = headers.get('content-length');
  if (length === undefined) return 'close';
  if (!/^(\d+)(, ?\1)*$/.test(length)) throw new InvalidResponseError('the Content-Length is not a number');
  return Number.parseInt(length, 10);
}

function getIdleTimeoutMs(isHttp11: boolean, headers: Map<string, string>): number {
  const connection = headers.get('connection') ?? '';
  if (isHttp11 ? /close/i.test(connection) : !/keep-alive/i.test(connection)) return 0;
  const hintSeconds = /timeout=(\d+)/.exec(headers.get('keep-alive') ?? '')?.[1];
  // Expire before the server's idle timeout, as HTTP clients do, to avoid a race with its close.
  return hintSeconds ? Math.max(500, Number(hintSeconds) * 1000 - 1000) : DEFAULT_IDLE_TIMEOUT_MS;
}

function parseUncachedHead(text: string): Http1Head {
  const [statusLine = '', ...lines] = text.split('\r\n');
  const match = /^HTTP\/1\.([01]) (\d{3})/.exec(statusLine);
  if (!match) throw new InvalidResponseError('the response is not HTTP/1.1');
  const status = Number(match[2]);
  const headers = new Map<string, string>();
  const setCookies: string[] = [];
  for (const line of lines) {
    const colon = line.indexOf(':');
    const name = line.slice(0, colon).toLowerCase();
    const value = line.slice(colon + 1).trim();
    if (name === 'set-cookie') setCookies.push(value);
    else headers.set(name, headers.has(name) ? `${headers.get(name)}, ${value}` : value);
  }
  const framing = getBodyFraming(status, headers);
  return {
    ...createResponseHead(status, headers, setCookies),
    bytes: Buffer.from(`${text}\r\n\r\n`, 'latin1'),
    framing,
    idleTimeoutMs: framing === 'close' ? 0 : getIdleTimeoutMs(match[1] === '1', headers),
  };
}

/** Cached, because under load a server repeats the same few header blocks. */
export function parseHead(text: string): Http1Head {
  let head = cache.get(text);
  if (!head) {
    if (cache.size >= MAX_CACHED_HEADS) cache.clear();
    head = parseUncachedHead(text);
    cache.set(text, head);
  }
  return head;
}
