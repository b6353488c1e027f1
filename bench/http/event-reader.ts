/** Reads server-sent events from text that may be split anywhere. */
export class EventReader {
  #line = '';
  #data: string | undefined;
  #type = '';
  #id: string | undefined;
  #afterCarriageReturn = false;
  #atStart = true;
  /** The ID of the last complete event. */
  lastEventId: string | undefined;
  retryMs: number | undefined;

  constructor(private readonly sink: { onEvent(data: string, type: string): void }) {}

  /** The length of the buffered, incomplete event. */
  get bufferedLength(): number {
    return this.#line.length + (this.#data?.length ?? 0);
  }

  push(chunk: string): void {
    if (chunk === '') return;
    const skipFirst = this.#atStart ? chunk[0] === '\ufeff' : this.#afterCarriageReturn && chunk[0] === '\n';
    this.#atStart = false;
    this.#afterCarriageReturn = chunk.endsWith('\r');
    const text = chunk.includes('\r') ? chunk.replace(/\r\n?/g, '\n') : chunk;
    let offset = skipFirst ? 1 : 0;
    for (let end = text.indexOf('\n', offset); end >= 0; end = text.indexOf('\n', offset)) {
      this.#readLine(this.#line + text.slice(offset, end));
      this.#line = '';
      offset = end + 1;
    }
    this.#line += text.slice(offset);
  }

  #readLine(line: string): void {
    if (line === '') {
      const data = this.#data;
      const type = this.#type || 'message';
      this.#data = undefined;
      this.#type = '';
      this.lastEventId = this.#id;
      if (data) this.sink.onEvent(data, type);
      return;
    }
    const colon = line.indexOf(':');
    const field = colon < 0 ? line : line.slice(0, colon);
    const value = colon < 0 ? '' : line.slice(line[colon + 1] === ' ' ? colon + 2 : colon + 1);
    if (field === 'data') this.#data = this.#data === undefined ? value : `${this.#data}\n${value}`;
    else if (field === 'id') this.#id = value;
    else if (field === 'event') this.#type = value;
    else if (field === 'retry' && /^\d+$/.test(value)) this.retryMs = Number(value);
  }
}
