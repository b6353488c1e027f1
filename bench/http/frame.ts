const DIGIT_ZERO = 48;

/** The serialized per-request headers and body. It can be reused with any ID that has the same number of digits. */
export class Frame {
  readonly bytes: Buffer;
  readonly bodyBytes: number;
  readonly #idEnds: number[];

  /** `idEnds` are the byte offsets in the body at which the digits of the id end. A negative one counts from the body's end. */
  constructor(headers: string, body: string, idEnds: number[] = []) {
    this.bodyBytes = Buffer.byteLength(body);
    this.bytes = Buffer.from(`${headers}${body && `content-length: ${this.bodyBytes}\r\n`}\r\n${body}`);
    this.#idEnds = idEnds.map((offset) => this.bytes.length + offset - (offset < 0 ? 0 : this.bodyBytes));
  }

  copyTo(target: Buffer, targetOffset: number, id: number): void {
    target.set(this.bytes, targetOffset);
    for (const idEnd of this.#idEnds) {
      let digitOffset = targetOffset + idEnd - 1;
      let rest = id;
      do {
        target[digitOffset--] = DIGIT_ZERO + (rest % 10);
        rest = Math.floor(rest / 10);
      } while (rest > 0);
    }
  }
}

/** One request, in parts that are built once and shared with others. */
export class OutgoingRequest {
  readonly length: number;

  /** `start` is the request line with the client's headers. */
  constructor(
    readonly start: Buffer,
    readonly frame: Frame,
    private readonly id = 0,
  ) {
    this.length = start.length + frame.bytes.length;
  }

  /** Writes the request at the start of `target`, and returns `target`. */
  assemble(target: Buffer = Buffer.allocUnsafe(this.length)): Buffer {
    target.set(this.start);
    this.frame.copyTo(target, this.start.length, this.id);
    return target;
  }

  getBody(): Buffer {
    const { bytes, bodyBytes } = this.frame;
    const copy = Buffer.allocUnsafe(bytes.length);
    this.frame.copyTo(copy, 0, this.id);
    return copy.subarray(bytes.length - bodyBytes);
  }

  toText(): { head: string; getBody: string } {
    const [bytes, bodyOffset] = [this.assemble(), this.length - this.frame.bodyBytes];
    return { head: bytes.toString('utf8', 0, bodyOffset), getBody: bytes.toString('utf8', bodyOffset) };
  }
}
