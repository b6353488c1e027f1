import { setTimeout as sleep } from 'node:timers/promises';
import type { Failure } from '../http/exchange.ts';
import { McpClient, type Reply } from '../mcp/client.ts';
import { getProtocolVersion } from '../mcp/detect.ts';
import { McpEndpoint } from '../mcp/endpoint.ts';
import { getHttpFailure } from '../mcp/outcome.ts';
import { formatHeaderLine, LEGACY_VERSION, type PreparedRequest } from '../mcp/wire.ts';
import { getClientCapabilities } from '../workload/compile.ts';
import type { MetricsRecorder } from './recorder.ts';
import type { RetryController } from './retries.ts';
import type { LoadSpec } from './spec.ts';
import type { TraceSampler } from './traces.ts';

const DELETE_TIMEOUT_MS = 2000;
/** In a rolling restart, the new session can be routed to the replica that restarts next. */
const MAX_RESENDS = 2;

export interface LoadContext {
  spec: LoadSpec;
  endpoint: McpEndpoint;
  recorder: MetricsRecorder;
  retries?: RetryController;
  traces?: TraceSampler;
}

export const createEndpoint = ({ target, cookies = target.cookies, workload, meta }: LoadSpec): McpEndpoint =>
  new McpEndpoint({ ...target, cookies }, getClientCapabilities(workload), meta);

/** A virtual user: an MCP client with the load's session recovery and retry policies. */
export class VirtualUser {
  client: McpClient;
  inFlight = 0;
  remainingArrivals = Number.POSITIVE_INFINITY;
  cache: Map<string, { reply: Reply; staleAtMs: number }> | undefined;
  /** With `era: 'mixed'`, whether this client prefers 2026-07-28. */
  readonly prefersModern: boolean;
  readonly #clientHeaders: string;
  readonly #hasPolicy: boolean;
  #pendingHandshake: Promise<Reply> | undefined;
  #lostSessionId: string | undefined;

  constructor(
    private readonly context: LoadContext,
    readonly clientIndex: number,
    connectionGroup: number,
    generation = 0,
  ) {
    const { spec } = context;
    this.prefersModern = spec.era === 'mixed' ? clientIndex % 2 === 1 : spec.era !== 'session';
    this.#clientHeaders = spec.clientHeader ? formatHeaderLine(spec.clientHeader, `client-${spec.seed}-${clientIndex}-${generation}`) : '';
    this.#hasPolicy = spec.retry !== undefined || spec.era !== 'stateless';
    this.client = this.#createClient(getProtocolVersion(this.prefersModern ? 'stateless' : 'session'), connectionGroup);
  }

  #createClient(version: string, connectionGroup: number): McpClient {
    const { spec, endpoint } = this.context;
    const client = new McpClient(endpoint, version, connectionGroup, this.#clientHeaders);
    client.holdsStream = !spec.workload.subscribe;
    return client;
  }

  /** Concurrent calls share one pending handshake. */
  open(deadlineMs: number): Promise<Reply> {
    const { recorder, endpoint } = this.context;
    const startMs = performance.now();
    this.#pendingHandshake ??= this.client.open(deadlineMs).then((reply) => {
      this.#pendingHandshake = undefined;
      if (reply.failure) return reply;
      recorder.recordDuration('handshake', startMs, performance.now());
      if (this.client.sessionId !== undefined) recorder.count('sessions.opened', startMs);
      void this.client.stream?.firstResponse.then(({ events, failure }) => {
        if (events) endpoint.incrementCounter('sessions.streams');
        else if (failure?.limit) endpoint.incrementCounter(`limit:${failure.limit}`);
      });
      return reply;
    });
    return this.#pendingHandshake;
  }

  call(request: PreparedRequest, deadlineMs: number, answer?: unknown): Promise<Reply> {
    return this.#hasPolicy ? this.#callWithPolicy(request, deadlineMs, answer) : this.client.call(request, deadlineMs, answer);
  }

  async close(): Promise<void> {
    const { spec, endpoint } = this.context;
    if (spec.abandonSessions) return this.client.abandon();
    const deleteExchange = await this.client.close(performance.now() + DELETE_TIMEOUT_MS);
    const failure = deleteExchange && getHttpFailure(deleteExchange, true);
    // A server may forbid DELETE, with 405.
    if (failure && failure.kind !== 'session-lost' && failure.status !== 405)
      endpoint.incrementCounter(`delete-failed:${failure.status ?? failure.kind}`);
  }

  /** Counts a lost session once, regardless of how many calls fail on it. */
  recordSessionLoss(failure: Failure, sessionId: string | undefined): void {
    if (failure.kind !== 'session-lost' || sessionId !== this.client.sessionId || sessionId === this.#lostSessionId) return;
    this.#lostSessionId = sessionId;
    this.context.recorder.count('sessions.lost', performance.now());
    if (this.context.spec.onSessionLost !== 'never') this.client.isOpen = false;
  }

  async #callWithPolicy(request: PreparedRequest, deadlineMs: number, answer?: unknown): Promise<Reply> {
    const { spec, recorder, retries } = this.context;
    retries?.onCall();
    let retryCount = 0;
    let remainingResends = spec.onSessionLost === 'resend' ? MAX_RESENDS : 0;
    for (;;) {
      const attemptDeadlineMs =
        spec.retry && retryCount < spec.retry.times ? Math.min(deadlineMs, performance.now() + spec.retry.afterMs) : deadlineMs;
      const { client } = this;
      const handshakeReply = client.isOpen ? undefined : await this.open(attemptDeadlineMs);
      const { sessionId } = client;
      const reply = handshakeReply?.failure ? handshakeReply : await client.call(request, attemptDeadlineMs, answer);
      if (!reply.failure) return reply;
      this.recordSessionLoss(reply.failure, sessionId);
      if (performance.now() >= deadlineMs) return reply;
      if (spec.era !== 'stateless' && client.isModern && reply.exchange.head?.status === 400) {
        if (this.client === client) this.client = this.#createClient(LEGACY_VERSION, client.connectionGroup);
      } else if (reply.failure.kind === 'session-lost' && remainingResends > 0) remainingResends--;
      else {
        const pauseMs = retries?.getRetryDelayMs(reply, retryCount++);
        if (pauseMs === undefined || performance.now() + pauseMs >= deadlineMs) return reply;
        if (pauseMs > 0) await sleep(pauseMs);
      }
      recorder.count('retries', performance.now());
    }
  }
}
