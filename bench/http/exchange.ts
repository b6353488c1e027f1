import { performance } from 'node:perf_hooks';
import { parseJson } from '../core/json.ts';
import type { GeneratorLimit } from '../core/problem.ts';
import type { FailureKind } from '../core/records.ts';
import { EventReader } from './event-reader.ts';
import type { OutgoingRequest } from './frame.ts';
import { InvalidResponseError, type ResponseHead } from './head.ts';

/** For a JSON body, and for each event of a stream, after decompression. */
export const MAX_MESSAGE_LENGTH = 16 * 1024 * 1024;

// biome-ignore lint/suspicious/noExplicitAny: a server's JSON has no type until it has been checked
export type Json = any;

/** The channel of an exchange: an HTTP/1.1 connection or an HTTP/2 stream. */
export interface ExchangeChannel {
  exchange: Exchange | undefined;
  /** Aborts the exchange, which is how a 2026-07-28 call is cancelled. */
  close(failure: Failure): void;
}

export interface Message {
  jsonrpc?: string;
  id?: unknown;
  method?: string;
  params?: Json;
  result?: Json;
  error?: { code?: number; message?: string; data?: Json };
}

export interface Failure {
  kind: FailureKind;
  detail: string;
  /** Set if a generator limit prevented the call from being sent. */
  limit?: GeneratorLimit;
  /** The status code of an HTTP failure. */
  status?: number;
  retryAfter?: string;
  /** The code of a JSON-RPC error. */
  code?: number;
}

/** Converts an InvalidResponseError to a Failure. Any other error is a bug in mcpscale, and is rethrown. */
export function toFailure(error: unknown): Failure {
  if (!(error instanceof InvalidResponseError)) throw error;
  return { kind: 'bad-reply', detail: error.message };
}

/** One HTTP request and its response. */
export class Exchange {
  head: ResponseHead | undefined;
  /** The body, unless it was an event stream. */
  text = '';
  /** The JSON-RPC response. Its ID may not match the request's. */
  response: Message | undefined;
  /** The JSON text that `response` was parsed from. */
  responseText = '';
  events: EventReader | undefined;
  failure: Failure | undefined;
  sentMs = 0;
  firstEventMs = 0;
  settled = false;
  /** Set it before the request is sent, or else use `done`. */
  onSettled: (() => void) | undefined;
  /** Called when the response headers indicate an event stream. */
  onStream: (() => void) | undefined;
  channel: ExchangeChannel | undefined;

  constructor(
    readonly request: OutgoingRequest,
    /** On the clock of `performance.now()`. */
    public deadlineMs: number,
    /** Receives the notifications and requests on the stream. */
    private readonly onMessage?: (message: Message) => void,
  ) {}

  get done(): Promise<void> {
    return new Promise((resolve) => {
      if (this.settled) resolve();
      else this.onSettled = resolve;
    });
  }

  onHead(head: ResponseHead): void {
    this.head = head;
    if (!head.isEventStream) return;
    this.events = new EventReader(this);
    this.onStream?.();
  }

  onText(text: string): void {
    if (this.events) this.events.push(text);
    else this.text += text;
    if ((this.events?.bufferedLength ?? this.text.length) > MAX_MESSAGE_LENGTH)
      throw new InvalidResponseError('the response exceeds the 16 MiB limit');
  }

  onEvent(data: string, type: string): void {
    if (this.settled) return;
    this.firstEventMs ||= performance.now();
    // Keep-alive events such as `data: ping` are not messages.
    if (type === 'message') this.#parseMessages(data);
    // Settle on the response, because a server may keep the stream open after it.
    if (this.response) this.settle();
  }

  onEnd(): void {
    if (!this.events && this.text !== '') this.#parseMessages(this.text[0] === '\ufeff' ? this.text.slice(1) : this.text);
    this.settle();
  }

  abortRequest(failure: Failure): void {
    if (this.channel?.exchange === this) this.channel.close(failure);
  }

  settle(failure?: Failure): void {
    if (this.settled) return;
    this.settled = true;
    this.failure = failure;
    this.onSettled?.();
  }

  #parseMessages(json: string): void {
    const parsed = parseJson(json);
    // 2025-03-26 allows batches.
    if (Array.isArray(parsed)) for (const message of parsed) this.#routeMessage(message);
    else this.#routeMessage(parsed);
    this.responseText = json;
  }

  #routeMessage(message: Message | null): void {
    if (typeof message !== 'object' || message === null) return;
    if (typeof message.method === 'string') this.onMessage?.(message);
    else if (message.result !== undefined || message.error !== undefined) this.response = message;
  }
}
