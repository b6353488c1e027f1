// The GET streams of a 2025 client: one to resume a response, and one to receive server-initiated messages.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Exchange } from '../http/exchange.ts';
import { STOPPED, TIMED_OUT } from '../http/transport.ts';
import { isHeaderValue } from './wire.ts';

/** Matches the official clients: the delay unless the server sends `retry`, and the limit on consecutive failed attempts. */
const RECONNECT = { waitMs: 1000, maxAttempts: 2 };
/** Prevents a busy loop if a server sends `retry: 0` and closes the stream. */
const MIN_RECONNECT_DELAY_MS = 10;

/** Sends the GET, with these header lines. */
export type SendGetRequest = (headers: string) => Exchange;

/** The resumption state of a stream across reconnections. */
class ReconnectState {
  lastEventId: string | undefined;
  waitMs = RECONNECT.waitMs;
  failedAttempts = 0;

  recordExchange({ events }: Exchange): void {
    if (events?.lastEventId && isHeaderValue(events.lastEventId)) this.lastEventId = events.lastEventId;
    this.waitMs = Math.max(MIN_RECONNECT_DELAY_MS, events?.retryMs ?? this.waitMs);
    this.failedAttempts = events ? 0 : this.failedAttempts + 1;
  }

  get headers(): string {
    return this.lastEventId ? `last-event-id: ${this.lastEventId}\r\n` : '';
  }
}

/** Resumes a closed or reset stream by Last-Event-ID until the response arrives. Resolves to the last exchange. */
export async function resumeStream(first: Exchange, sendGet: SendGetRequest): Promise<Exchange> {
  const state = new ReconnectState();
  for (let exchange = first; ;) {
    state.recordExchange(exchange);
    const isFinished = exchange.response || (exchange.failure && exchange.failure.kind !== 'network');
    if (isFinished || !state.lastEventId || state.failedAttempts >= RECONNECT.maxAttempts) return exchange;
    await sleep(Math.min(state.waitMs, Math.max(0, first.deadlineMs - performance.now()) + 1));
    if (performance.now() >= first.deadlineMs) return Object.assign(exchange, { failure: TIMED_OUT });
    exchange = sendGet(state.headers);
    await exchange.done;
  }
}

/** The GET stream that stays open for the lifetime of a session. */
export class SessionStream {
  /** Resolves when the server has responded to the first GET. */
  readonly firstResponse: Promise<Exchange>;
  #exchange: Exchange | undefined;

  constructor(private readonly sendGet: SendGetRequest) {
    this.firstResponse = new Promise((onResponse) => void this.#maintainStream(onResponse));
  }

  stop(): void {
    const exchange = this.#exchange;
    this.#exchange = undefined;
    exchange?.abortRequest(STOPPED);
  }

  async #maintainStream(onResponse: (exchange: Exchange) => void): Promise<void> {
    const state = new ReconnectState();
    for (let isFirst = true; state.failedAttempts < RECONNECT.maxAttempts; isFirst = false) {
      const exchange = this.sendGet(state.headers);
      this.#exchange = exchange;
      exchange.onStream = () => onResponse(exchange);
      await exchange.done;
      onResponse(exchange);
      if (isFirst && !exchange.events) return;
      state.recordExchange(exchange);
      await sleep(state.waitMs, undefined, { ref: false });
      if (this.#exchange !== exchange) return;
    }
  }
}
