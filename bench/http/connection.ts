import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import type { Transform } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import type { Dial } from './dial.ts';
import type { ExchangeChannel } from './exchange.ts';
import { type Exchange, type Failure, MAX_MESSAGE_LENGTH, toFailure } from './exchange.ts';
import { DEFAULT_IDLE_TIMEOUT_MS, type Http1Head, InvalidResponseError } from './head.ts';
import { createDecompressor } from './inflater.ts';
import { ResponseReader, type ResponseSink } from './response-reader.ts';
import { classifySocketError } from './socket-failure.ts';
import { SocketWriter } from './socket-writer.ts';
import { type ByteCounts, CONNECTION_CLOSED, STOPPED } from './transport.ts';

/** Every socket reads into this one buffer, which saves an allocation and a stream per read. */
const readBuffer = Buffer.allocUnsafe(256 * 1024);

export interface ConnectionOwner {
  traffic: ByteCounts;
  onIdle(connection: Connection): void;
  onClosed(connection: Connection): void;
}

/** One socket, which carries one exchange at a time. */
export class Connection implements ResponseSink, ExchangeChannel {
  exchange: Exchange | undefined;
  closed = false;
  /** The connection is not reused if it is idle past this time. */
  usableUntilMs = performance.now() + DEFAULT_IDLE_TIMEOUT_MS;
  readonly #socket: Socket;
  readonly #writer: SocketWriter;
  readonly #reader = new ResponseReader(this);
  readonly #decoder = new StringDecoder();
  #inflater: Transform | undefined;
  #head: Http1Head | undefined;
  #awaitsBytes = false;

  constructor(
    dial: Dial,
    private readonly owner: ConnectionOwner,
    readonly connectionGroup: number,
  ) {
    const callback = (length: number): boolean => {
      owner.traffic.reply += length;
      try {
        this.#reader.push(readBuffer, length);
      } catch (error) {
        this.close(toFailure(error));
      }
      return true;
    };
    this.#socket = dial('http/1.1', { buffer: readBuffer, callback });
    this.#writer = new SocketWriter(this.#socket);
    this.#socket.on('error', (error) => this.close(classifySocketError(error)));
    this.#socket.on('end', () => {
      this.usableUntilMs = 0;
      this.#reader.close();
      // A complete compressed reply may still be inflating.
      if (this.#awaitsBytes || !this.#inflater) this.close(CONNECTION_CLOSED);
    });
  }

  /** Sends the request of the assigned `exchange`. */
  write(): void {
    const { exchange } = this;
    if (!exchange) return;
    this.#awaitsBytes = true;
    const { request } = exchange;
    this.owner.traffic.requestHead += request.length - request.frame.bodyBytes;
    this.owner.traffic.requestBody += request.frame.bodyBytes;
    this.#writer.write(request);
  }

  close(failure: Failure): void {
    if (this.closed) return;
    this.closed = true;
    this.#socket.destroy();
    this.#inflater?.destroy();
    const { exchange } = this;
    this.exchange = undefined;
    this.owner.onClosed(this);
    exchange?.settle(failure);
  }

  onHead(head: Http1Head): void {
    if (!this.exchange) throw new InvalidResponseError('received a response with no pending request');
    this.owner.traffic.replyHead += head.bytes.length;
    this.#head = head;
    this.exchange.onHead(head);
    if (head.encoding) this.#startDecompression(head.encoding);
  }

  onBody(bytes: Buffer, start: number, end: number): void {
    if (this.#inflater) {
      this.#inflater.write(Buffer.from(bytes.subarray(start, end)));
      if (this.#inflater.writableLength > MAX_MESSAGE_LENGTH) throw new InvalidResponseError('the response exceeds the 16 MiB limit');
    } else if (end - start === this.#head?.framing) this.exchange?.onText(bytes.toString('utf8', start, end));
    else this.exchange?.onText(this.#decoder.write(bytes.subarray(start, end)));
  }

  onEnd(): void {
    this.#awaitsBytes = false;
    if (this.#inflater) this.#inflater.end();
    else this.#finishResponse();
  }

  #startDecompression(encoding: string): void {
    const onBytes = (bytes: Buffer): void => this.exchange?.onText(this.#decoder.write(bytes));
    this.#inflater = createDecompressor(encoding, onBytes, (error) => this.close(toFailure(error))).on('end', () => {
      if (this.#awaitsBytes) this.#inflater = undefined;
      else this.#finishResponse();
    });
  }

  #finishResponse(): void {
    const { exchange } = this;
    const head = this.#head;
    if (!exchange || !head) return;
    this.exchange = this.#inflater = this.#head = undefined;
    if (head.encoding || head.framing !== exchange.text.length) this.#decoder.end();
    // Release the connection before the exchange settles, so that the next request can reuse it.
    if (head.idleTimeoutMs === 0 || this.usableUntilMs === 0) this.close(STOPPED);
    else {
      this.usableUntilMs = performance.now() + head.idleTimeoutMs;
      this.owner.onIdle(this);
    }
    exchange.onEnd();
  }
}
