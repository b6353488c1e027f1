import { redactLogLine } from '../core/secrets.ts';

const MAX_HEAD_LINES = 2000;
/** The tail is always kept, since it usually holds the cause of a crash. */
const MAX_TAIL_LINES = 50;
const MAX_LINE_LENGTH = 4000;
/** Long enough to redact a secret that truncation at MAX_LINE_LENGTH would split. */
const MAX_BUFFERED_LINE_LENGTH = 30_000;
/** A replica may log a token or a session ID before a generator has registered it as a secret. */
const WRITE_DELAY_MS = 2000;
const QUOTED_LINE_COUNT = 5;

const redactLines = (lines: string[]): string => lines.map((line) => `${redactLogLine(line, MAX_LINE_LENGTH)}\n`).join('');

/** Writes a service's output to a file, truncated and with secrets redacted. */
export class ServiceLog {
  #buffered: { line: string; atMs: number }[] = [];
  #tailLines: string[] = [];
  #lineCount = 0;
  readonly #timer = setInterval(() => this.#flushBuffer(performance.now() - WRITE_DELAY_MS), WRITE_DELAY_MS / 4).unref();

  constructor(private readonly append: (text: string) => void) {
    append('');
  }

  addLine(fullLine: string): void {
    const line = fullLine.slice(0, MAX_BUFFERED_LINE_LENGTH);
    if (++this.#lineCount <= MAX_HEAD_LINES) this.#buffered.push({ line, atMs: performance.now() });
    if (this.#tailLines.push(line) > MAX_TAIL_LINES) this.#tailLines.shift();
  }

  /** The last non-empty lines, for error messages. */
  get logTail(): string {
    const lines = this.#tailLines.filter((line) => line.trim() !== '').slice(-QUOTED_LINE_COUNT);
    return lines.map((line) => redactLogLine(line, 300)).join('\n');
  }

  close(): void {
    clearInterval(this.#timer);
    this.#flushBuffer(Number.POSITIVE_INFINITY);
    const unwrittenCount = this.#lineCount - MAX_HEAD_LINES;
    if (unwrittenCount > MAX_TAIL_LINES) this.append(`(${unwrittenCount - MAX_TAIL_LINES} lines omitted)\n`);
    if (unwrittenCount > 0) this.append(redactLines(this.#tailLines.slice(-unwrittenCount)));
    this.#lineCount = 0;
  }

  #flushBuffer(upToMs: number): void {
    const due = this.#buffered.filter(({ atMs }) => atMs <= upToMs);
    this.#buffered = this.#buffered.slice(due.length);
    if (due.length > 0) this.append(redactLines(due.map(({ line }) => line)));
  }
}
