// HTTP/2, by ALPN or on a plain port by prior knowledge.
import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants, type IncomingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import type { Transform } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { sumValues } from '../core/lists.ts';
import type { Dial } from './dial.ts';
import type { ExchangeChannel } from './exchange.ts';
import { type Exchange, type Failure, MAX_MESSAGE_LENGTH, toFailure } from './exchange.ts';
import type { Frame, OutgoingRequest } from './frame.ts';
import { createResponseHead, InvalidResponseError } from './head.ts';
import { createDecompressor } from './inflater.ts';
import { classifySocketError } from './socket-failure.ts';
import { type ByteCounts, CONNECTION_CLOSED, STOPPED, Transport } from './transport.ts';

/** Used until the server's SETTINGS frame arrives. RFC 9113 recommends at least this many. */
const DEFAULT_STREAM_LIMIT = 100;
/** The default 64 KiB window would add flow-control round trips to the latency of a large response. */
const WINDOW_BYTES = 8 * 1024 * 1024;
const MAX_REFUSED_STREAM_RETRIES = 5;
const HOP_BY_HOP_HEADERS = /^(connection|keep-alive|upgrade|proxy-connection|te)$/;
const NO_COOKIES: string[] = [];

type Headers = Record<string, string>;

function parseHeaderLines(lines: string[]): Headers {
  const pairs = lines.filter(Boolean).map((line) => [line.slice(0, line.indexOf(':')).toLowerCase(), line.slice(line.indexOf(':') + 2)]);
  return Object.fromEntries(
    pairs.flatMap(([name = '', value = '']) => (HOP_BY_HOP_HEADERS.test(name) ? [] : [[name === 'host' ? ':authority' : name, value]])),
  );
}

const headersByPrefix = new WeakMap<Buffer, Headers>();
const headersByFrame = new WeakMap<Frame, Headers>();

/** Requests are built as reusable parts of HTTP/1.1 text. Each part is parsed once and cached. */
function getRequestHeaders({ start, frame }: OutgoingRequest): Headers {
  if (!headersByPrefix.has(start)) {
    const [requestLine = '', ...lines] = start.toString().split('\r\n');
    const [method = '', path = ''] = requestLine.split(' ');
    headersByPrefix.set(start, { ':method': method, ':path': path, ...parseHeaderLines(lines) });
  }
  if (!headersByFrame.has(frame))
    headersByFrame.set(frame, parseHeaderLines(frame.bytes.toString('utf8', 0, frame.bytes.length - frame.bodyBytes).split('\r\n')));
  return Object.assign({}, headersByPrefix.get(start), headersByFrame.get(frame));
}

/** One connection. */
class Http2Connection {
  streams = 0;
  streamLimit = DEFAULT_STREAM_LIMIT;
  error: Error | undefined;
  readonly socket: Socket;
  readonly session: ClientHttp2Session;

  constructor(url: URL, dial: Dial) {
    this.socket = dial('h2');
    const settings = { enablePush: false, initialWindowSize: WINDOW_BYTES };
    this.session = connect(url.origin, { createConnection: () => this.socket, settings, maxSessionMemory: 256 })
      .on('connect', () => this.session.destroyed || this.session.setLocalWindowSize(2 * WINDOW_BYTES))
      .on('remoteSettings', ({ maxConcurrentStreams = DEFAULT_STREAM_LIMIT }) => {
        this.streamLimit = maxConcurrentStreams;
      })
      .on('error', (error) => {
        this.error = error;
      });
  }

  /** Node closes a session that has received a GOAWAY, and lets its streams finish. */
  get hasCapacity(): boolean {
    return !this.session.closed && !this.session.destroyed && this.streams < this.streamLimit;
  }
}

/** One exchange on one stream. */
class Http2Channel implements ExchangeChannel {
  readonly #decoder = new StringDecoder();
  #inflater: Transform | undefined;

  constructor(
    private readonly stream: ClientHttp2Stream,
    public exchange: Exchange | undefined,
  ) {}

  close(failure: Failure): void {
    const { exchange } = this;
    this.exchange = undefined;
    this.#inflater?.destroy();
    this.stream.close(constants.NGHTTP2_CANCEL);
    exchange?.settle(failure);
  }

  onHead(headers: IncomingHttpHeaders): void {
    const head = createResponseHead(
      Number(headers[':status']),
      { get: (name) => headers[name] as string },
      headers['set-cookie'] ?? NO_COOKIES,
    );
    this.exchange?.onHead(head);
    if (!head.encoding) return;
    const onBytes = (bytes: Buffer): void => this.exchange?.onText(this.#decoder.write(bytes));
    try {
      this.#inflater = createDecompressor(head.encoding, onBytes, (error) => this.close(toFailure(error))).on('end', () =>
        this.#finishResponse(),
      );
    } catch (error) {
      this.close(toFailure(error));
    }
  }

  onBody(bytes: Buffer): void {
    try {
      if (!this.#inflater) this.exchange?.onText(this.#decoder.write(bytes));
      else if (this.#inflater.writableLength > MAX_MESSAGE_LENGTH) throw new InvalidResponseError('the response exceeds the 16 MiB limit');
      else if (this.exchange) this.#inflater.write(bytes);
    } catch (error) {
      this.close(toFailure(error));
    }
  }

  onEnd(): void {
    if (this.#inflater) this.#inflater.end();
    else this.#finishResponse();
  }

  #finishResponse(): void {
    const { exchange } = this;
    this.exchange = undefined;
    exchange?.onEnd();
  }
}

export class Http2Transport extends Transport {
  readonly #connectionsByGroup: Http2Connection[][] = [];
  readonly #connections = new Set<Http2Connection>();
  readonly #bytes = { requestBody: 0, replyBody: 0, writtenByClosed: 0, readByClosed: 0 };

  constructor(
    private readonly url: URL,
    private readonly dial: Dial,
  ) {
    super();
  }

  getByteCounts(): ByteCounts {
    const { requestBody, replyBody, writtenByClosed, readByClosed } = this.#bytes;
    const written = writtenByClosed + sumValues([...this.#connections].map(({ socket }) => socket.bytesWritten));
    const reply = readByClosed + sumValues([...this.#connections].map(({ socket }) => socket.bytesRead));
    return { requestHead: Math.max(0, written - requestBody), requestBody, replyHead: Math.max(0, reply - replyBody), reply };
  }

  preconnectGroup(connectionGroup: number): void {
    this.#acquireConnection(connectionGroup);
  }

  protected dispatchExchange(exchange: Exchange, connectionGroup: number, retryCount = 0): void {
    const connection = this.#acquireConnection(connectionGroup);
    const { request } = exchange;
    const stream = connection.session.request(getRequestHeaders(request), { endStream: request.frame.bodyBytes === 0 });
    const channel = new Http2Channel(stream, exchange);
    let hasEnded = false;
    let error: Error | undefined;
    exchange.channel = channel;
    connection.streams++;
    this.activeChannels.add(channel);
    stream.on('response', (headers) => channel.onHead(headers));
    stream.on('data', (bytes: Buffer) => {
      this.#bytes.replyBody += bytes.length;
      channel.onBody(bytes);
    });
    stream.on('end', () => {
      // Node also ends a stream that was reset, or whose connection was lost.
      hasEnded = !stream.rstCode && exchange.head !== undefined;
      if (hasEnded) channel.onEnd();
    });
    stream.on('error', (thrown) => {
      error = thrown;
    });
    stream.on('close', () => {
      connection.streams--;
      this.activeChannels.delete(channel);
      if (!this.reusesConnections) connection.session.close();
      if (hasEnded || !channel.exchange) return;
      // A refused stream, such as one above a GOAWAY's last stream ID, was not processed (RFC 9113, section 8.7).
      const wasRefused = stream.rstCode === constants.NGHTTP2_REFUSED_STREAM && !exchange.head;
      if (wasRefused && retryCount < MAX_REFUSED_STREAM_RETRIES) return this.dispatchExchange(exchange, connectionGroup, retryCount + 1);
      const cause = connection.error ?? (error?.cause as Error | undefined) ?? error;
      channel.close(cause ? classifySocketError(cause) : CONNECTION_CLOSED);
    });
    this.#bytes.requestBody += request.frame.bodyBytes;
    if (request.frame.bodyBytes > 0) stream.end(request.getBody());
  }

  protected closeAll(): void {
    for (const channel of this.activeChannels) channel.close(STOPPED);
    for (const { session, socket } of this.#connections) {
      session.destroy();
      socket.destroy();
    }
  }

  /** Opens another connection at the stream limit, because queueing for a stream would count as server latency. */
  #acquireConnection(connectionGroup: number): Http2Connection {
    const available = this.reusesConnections
      ? this.#connectionsByGroup[connectionGroup]?.find(({ hasCapacity }) => hasCapacity)
      : undefined;
    if (available) return available;
    const connection = new Http2Connection(this.url, this.dial);
    const open = this.#connectionsByGroup[connectionGroup]?.filter(({ session }) => !session.destroyed) ?? [];
    connection.streamLimit = Math.max(1, open[0]?.streamLimit ?? DEFAULT_STREAM_LIMIT);
    this.#connectionsByGroup[connectionGroup] = [...open, connection];
    this.#connections.add(connection);
    connection.socket.once('close', () => {
      this.#connections.delete(connection);
      this.#bytes.writtenByClosed += connection.socket.bytesWritten;
      this.#bytes.readByClosed += connection.socket.bytesRead;
    });
    return connection;
  }
}
