// The transport interface of the MCP client. pool.ts implements HTTP/1.1, and http2.ts implements HTTP/2.
import { performance } from 'node:perf_hooks';
import type { Exchange, ExchangeChannel, Failure } from './exchange.ts';

/** One sweep checks every deadline, because a timer per call would cost as much as parsing the reply. */
const SWEEP_INTERVAL_MS = { min: 10, max: 250 };
/** How long a stream may stay open after its response before it is closed. */
const LINGER_MS = 1000;

export const TIMED_OUT: Failure = { kind: 'timeout', detail: 'no result before the timeout' };
export const CONNECTION_CLOSED: Failure = { kind: 'network', detail: 'the connection closed before the response was complete' };
export const STOPPED: Failure = { kind: 'network', detail: 'the run has stopped' };

/** Bytes on the socket, excluding TLS overhead. With HTTP/2, the head counts include all framing. */
export interface ByteCounts {
  requestHead: number;
  requestBody: number;
  replyHead: number;
  reply: number;
}

/** Connections to one origin. Each connection group has separate connections, as each real client does. */
export abstract class Transport {
  onSend: ((exchange: Exchange) => void) | undefined;
  /** For a closed loop: defers writes until all available responses are read, so that back-to-back writes wake the server once. */
  batchesWrites = false;
  /** False if requests have `Connection: close`. Some servers still respond with `keep-alive`, and then reject the next request. */
  reusesConnections = true;
  protected readonly activeChannels = new Set<ExchangeChannel>();
  #sweepTimer: NodeJS.Timeout | undefined;
  #sweepAtMs = Number.POSITIVE_INFINITY;
  #isClosed = false;

  abstract getByteCounts(): ByteCounts;

  /** Opens the first connection of `connectionGroup` in advance, so that no measured call includes connection setup. */
  abstract preconnectGroup(connectionGroup: number): void;

  protected abstract dispatchExchange(exchange: Exchange, connectionGroup: number): void;

  protected abstract closeAll(): void;

  send(exchange: Exchange, connectionGroup: number): void {
    exchange.sentMs = performance.now();
    this.onSend?.(exchange);
    if (this.#isClosed) {
      exchange.settle({ kind: 'unsent', detail: STOPPED.detail });
      return;
    }
    this.dispatchExchange(exchange, connectionGroup);
    if (exchange.deadlineMs < this.#sweepAtMs) this.#scheduleSweep(exchange.deadlineMs, exchange.sentMs);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#sweepTimer);
    this.closeAll();
  }

  #scheduleSweep(deadlineMs: number, nowMs: number): void {
    const waitMs = Math.ceil(Math.min(SWEEP_INTERVAL_MS.max, Math.max(SWEEP_INTERVAL_MS.min, deadlineMs - nowMs)));
    if (nowMs + waitMs >= this.#sweepAtMs) return;
    clearTimeout(this.#sweepTimer);
    this.#sweepAtMs = nowMs + waitMs;
    this.#sweepTimer = setTimeout(this.#sweepDeadlines, waitMs);
  }

  readonly #sweepDeadlines = (): void => {
    const nowMs = performance.now();
    let nextMs = Number.POSITIVE_INFINITY;
    for (const channel of this.activeChannels) {
      const { exchange } = channel;
      if (!exchange) continue;
      if (exchange.settled) exchange.deadlineMs = Math.min(exchange.deadlineMs, nowMs + LINGER_MS);
      if (nowMs >= exchange.deadlineMs) channel.close(TIMED_OUT);
      else nextMs = Math.min(nextMs, exchange.deadlineMs);
    }
    this.#sweepAtMs = Number.POSITIVE_INFINITY;
    if (!this.#isClosed) this.#scheduleSweep(nextMs, nowMs);
  };
}
