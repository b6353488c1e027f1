import { type Http1Head, InvalidResponseError, parseHead } from './head.ts';

const MAX_HEAD_BYTES = 64 * 1024;
const HEAD_END = Buffer.from('\r\n\r\n');
const LINE_FEED = 10;

export interface ResponseSink {
  onHead(head: Http1Head): void;
  /** The bytes are valid only during the call. */
  onBody(bytes: Buffer, start: number, end: number): void;
  onEnd(): void;
}

const hasPrefix = (bytes: Buffer, offset: number, end: number, start: Buffer): boolean =>
  offset + start.length <= end && bytes.compare(start, 0, start.length, offset, offset + start.length) === 0;

type State = 'head' | 'body' | 'chunk-size' | 'chunk' | 'chunk-end' | 'trailer' | 'until-close';

/** Frames HTTP/1.1 responses from bytes that may be split anywhere. Throws InvalidResponseError. */
export class ResponseReader {
  #state: State = 'head';
  #remainingBytes = 0;
  /** The buffered bytes of an incomplete header block or line. */
  #partial: Buffer | undefined;

  /** Responses on one connection usually repeat their headers, and a byte comparison is cheaper than parsing them. */
  #previousHead: Http1Head | undefined;

  constructor(private readonly sink: ResponseSink) {}

  push(received: Buffer, length: number): void {
    const bytes = this.#partial ? Buffer.concat([this.#partial, received.subarray(0, length)]) : received;
    const end = this.#partial ? bytes.length : length;
    this.#partial = undefined;
    for (let offset = 0; offset < end;) {
      const next = this.#readNext(bytes, offset, end);
      if (next === offset) {
        if (end - offset > MAX_HEAD_BYTES) throw new InvalidResponseError('the response headers or a chunk line exceed the 64 KiB limit');
        this.#partial = Buffer.from(bytes.subarray(offset, end));
        return;
      }
      offset = next;
    }
  }

  /** The peer closed the connection, which ends a body that has no other framing. */
  close(): void {
    if (this.#state === 'until-close') this.#finishResponse();
  }

  /** Returns the next offset, or `offset` unchanged if more bytes are needed. */
  #readNext(bytes: Buffer, offset: number, end: number): number {
    const state = this.#state;
    if (state === 'head') return this.#readHead(bytes, offset, end);
    if (state === 'body' || state === 'chunk' || state === 'until-close') {
      const next = Math.min(end, offset + this.#remainingBytes);
      this.#remainingBytes -= next - offset;
      this.sink.onBody(bytes, offset, next);
      if (this.#remainingBytes === 0 && state === 'body') this.#finishResponse();
      else if (this.#remainingBytes === 0) this.#state = 'chunk-end';
      return next;
    }
    let lineEnd = offset;
    while (lineEnd < end && bytes[lineEnd] !== LINE_FEED) lineEnd++;
    if (lineEnd === end) return offset;
    const isEmpty = lineEnd - offset <= 1;
    if (state === 'chunk-size') {
      this.#remainingBytes = Number.parseInt(bytes.toString('latin1', offset, lineEnd), 16);
      if (!(this.#remainingBytes >= 0)) throw new InvalidResponseError('a response chunk has an invalid size line');
      this.#state = this.#remainingBytes === 0 ? 'trailer' : 'chunk';
    } else if (state === 'chunk-end') {
      if (!isEmpty) throw new InvalidResponseError('a response chunk is longer than its declared size');
      this.#state = 'chunk-size';
    } else if (isEmpty) this.#finishResponse();
    return lineEnd + 1;
  }

  #readHead(bytes: Buffer, offset: number, end: number): number {
    if (!this.#previousHead || !hasPrefix(bytes, offset, end, this.#previousHead.bytes)) {
      const headEnd = bytes.indexOf(HEAD_END, offset);
      if (headEnd < 0 || headEnd + HEAD_END.length > end) {
        if (!'HTTP/'.startsWith(bytes.toString('latin1', offset, Math.min(end, offset + 5))))
          throw new InvalidResponseError('the response is not HTTP/1.1');
        return offset;
      }
      this.#previousHead = parseHead(bytes.toString('latin1', offset, headEnd));
    }
    const head = this.#previousHead;
    const next = offset + this.#previousHead.bytes.length;
    if (head.status < 200) return next;
    this.sink.onHead(head);
    if (head.framing === 0) this.#finishResponse();
    else if (head.framing === 'chunked') this.#state = 'chunk-size';
    else {
      this.#state = head.framing === 'close' ? 'until-close' : 'body';
      this.#remainingBytes = head.framing === 'close' ? Number.POSITIVE_INFINITY : head.framing;
    }
    return next;
  }

  #finishResponse(): void {
    this.#state = 'head';
    this.sink.onEnd();
  }
}
