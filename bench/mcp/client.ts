import { stringifyLosslessJson } from '../core/exact-json.ts';
import { maskArguments, registerRuntimeSecret } from '../core/secrets.ts';
import { Exchange, type Failure, type Json, type Message } from '../http/exchange.ts';
import { Frame, OutgoingRequest } from '../http/frame.ts';
import { CookieStore, registerCookieSecrets } from './cookies.ts';
import type { McpEndpoint } from './endpoint.ts';
import { getCallFailure, getHttpFailure } from './outcome.ts';
import { resumeStream, SessionStream } from './streams.ts';
import {
  CLIENT_INFO,
  createRequest,
  getRequestFrame,
  isHeaderValue,
  LEGACY_VERSION,
  MODERN_VERSION,
  type PreparedRequest,
} from './wire.ts';

/** The timeout for background requests: a cancellation, or the response to a server's request. */
export const BACKGROUND_TIMEOUT_MS = 2000;

export interface Reply {
  exchange: Exchange;
  failure: Failure | undefined;
  result: Json;
}

type MessageHandler = (message: Message) => void;

/** An MCP client for either protocol era. docs/clients.md lists its differences from the official clients. */
export class McpClient {
  sessionId: string | undefined;
  /** Whether a call can be sent now. A 2025 client must `open` first. */
  isOpen: boolean;
  readonly isModern: boolean;
  /** Receives the notifications and requests from every stream. */
  onMessage: MessageHandler | undefined;
  /** False if the caller opens the GET stream itself or does not need it. */
  holdsStream = true;
  stream: SessionStream | undefined;
  #nextId = 0;
  #eraHeaders = '';
  #cookies: CookieStore | undefined;
  #cachedPrefix: { verb: string; token: string | undefined; era: string; cookie: string; bytes: Buffer } | undefined;
  /** Elicitation answers of the in-flight calls. A request on the GET stream does not identify its call. */
  readonly #answers: unknown[] = [];
  readonly #backgroundTasks = new Set<Promise<unknown>>();

  constructor(
    readonly endpoint: McpEndpoint,
    public version: string,
    public connectionGroup = 0,
    /** Header lines that only this client sends. */
    private readonly clientHeaders = '',
  ) {
    this.isOpen = this.isModern = version === MODERN_VERSION;
    if (this.isModern) this.#eraHeaders = `mcp-protocol-version: ${version}\r\n`;
  }

  send(verb: string, headers: string, body: string, deadlineMs: number, onMessage = this.#handleWithLatestAnswer): Exchange {
    const exchange = new Exchange(new OutgoingRequest(this.#getRequestPrefix(verb), new Frame(headers, body)), deadlineMs, onMessage);
    this.endpoint.transport.send(exchange, this.connectionGroup);
    return exchange;
  }

  /** `answer` is the content to accept a 2025 elicitation with. Only a 401 that a new token may fix is retried. */
  call(call: PreparedRequest, deadlineMs = this.endpoint.getProbeDeadlineMs(), answer?: unknown, canRenewToken = true): Promise<Reply> {
    const { endpoint, isModern } = this;
    const id = this.#nextId++;
    const hadSession = this.sessionId !== undefined;
    const token = endpoint.tokens?.header;
    const frame = getRequestFrame(call, id, isModern ? endpoint.metaMembers : endpoint.legacyMetaMembers, isModern);
    const onMessage = answer === undefined ? this.#handleWithoutAnswer : (message: Message) => this.#handleMessage(message, answer);
    const exchange = new Exchange(new OutgoingRequest(this.#getRequestPrefix('POST'), frame, id), deadlineMs, onMessage);
    if (answer !== undefined) this.#answers.push(answer);
    // Uses a callback, because each additional promise on this path adds about 2% to a call's CPU cost.
    return new Promise((resolve) => {
      exchange.onSettled = () => {
        if (answer !== undefined) this.#answers.splice(this.#answers.indexOf(answer), 1);
        if (exchange.head?.setCookies.length) this.#storeCookies(exchange.head.setCookies);
        if (exchange.head?.status === 401 && endpoint.tokens && canRenewToken) {
          const retryIfRenewed = (isNew: boolean) =>
            isNew ? this.call(call, deadlineMs, answer, false) : this.#createReply(call, exchange, id, hadSession);
          resolve(endpoint.tokens.renewToken(token).then(retryIfRenewed));
        } else if (isModern || exchange.response) resolve(this.#createReply(call, exchange, id, hadSession));
        else resolve(this.#resumeOrCancel(call, exchange, id, onMessage).then((last) => this.#createReply(call, last, id, hadSession)));
      };
      endpoint.transport.send(exchange, this.connectionGroup);
    });
  }

  /** The 2025 handshake. It replaces any earlier session. */
  async open(deadlineMs = this.endpoint.getProbeDeadlineMs()): Promise<Reply> {
    this.stream?.stop();
    this.isOpen = false;
    this.sessionId = undefined;
    this.#eraHeaders = '';
    const { extensions: _modernOnly, ...capabilities } = this.endpoint.capabilities;
    const reply = await this.call(
      createRequest('initialize', { protocolVersion: LEGACY_VERSION, capabilities, clientInfo: CLIENT_INFO }),
      deadlineMs,
    );
    if (reply.failure) return reply;
    const version = reply.result.protocolVersion;
    const sessionId = reply.exchange.head?.headers.get('mcp-session-id') || undefined;
    if (!/^\d{4}-\d\d-\d\d$/.test(version) || !isHeaderValue(sessionId ?? '')) {
      return { ...reply, failure: { kind: 'bad-reply', detail: 'initialize returned an invalid protocol version or session ID' } };
    }
    if (sessionId !== undefined) registerRuntimeSecret(sessionId);
    this.version = version;
    this.sessionId = sessionId;
    this.#eraHeaders = `mcp-protocol-version: ${version}\r\n${sessionId === undefined ? '' : `mcp-session-id: ${sessionId}\r\n`}`;
    const failure = await this.postMessage({ method: 'notifications/initialized' }, deadlineMs);
    // With round-robin routing the notification can reach a replica without the session. Later calls measure how often that occurs.
    if (failure && failure.kind !== 'session-lost') return { ...reply, failure };
    if (this.holdsStream) this.stream = new SessionStream((headers) => this.send('GET', headers, '', Number.POSITIVE_INFINITY));
    this.isOpen = true;
    return reply;
  }

  /** Sends a notification, or the response to a server's request. */
  async postMessage(message: Message, deadlineMs: number): Promise<Failure | undefined> {
    const exchange = this.send('POST', '', stringifyLosslessJson({ jsonrpc: '2.0', ...message }), deadlineMs);
    // Some servers respond with a stream that never ends. Only the status is needed.
    exchange.onStream = () => exchange.settle();
    await exchange.done;
    return getHttpFailure(exchange, this.sessionId !== undefined);
  }

  /** Registers a background `task` that `close` must wait for. */
  trackBackgroundTask(task: Promise<unknown>): void {
    this.#backgroundTasks.add(task);
    void task.then(() => this.#backgroundTasks.delete(task));
  }

  /** Disconnects without DELETE, as a crashed client does. */
  async abandon(): Promise<void> {
    await Promise.all(this.#backgroundTasks);
    this.stream?.stop();
  }

  /** Resolves to the DELETE exchange, if there was a session to terminate. */
  async close(deadlineMs = this.endpoint.getProbeDeadlineMs()): Promise<Exchange | undefined> {
    await Promise.all(this.#backgroundTasks);
    const deleteExchange = this.isOpen && this.sessionId !== undefined ? this.send('DELETE', '', '', deadlineMs) : undefined;
    await deleteExchange?.done;
    this.stream?.stop();
    return deleteExchange;
  }

  #createReply({ members }: PreparedRequest, exchange: Exchange, id: number, hadSession: boolean): Reply {
    const failure = getCallFailure(exchange, id, hadSession, this.isModern);
    if (!failure) return { exchange, failure, result: exchange.response?.result };
    return {
      exchange,
      failure: exchange.head ? { ...failure, detail: maskArguments(failure.detail, members) } : failure,
      result: undefined,
    };
  }

  /** Resumes the stream of a 2025 call with no response. Failing that, sends a cancellation, since disconnecting does not cancel. */
  async #resumeOrCancel({ method }: PreparedRequest, first: Exchange, requestId: number, onMessage: MessageHandler): Promise<Exchange> {
    const era = this.#eraHeaders;
    const last = await resumeStream(first, (headers) => this.send('GET', headers, '', first.deadlineMs, onMessage));
    const mayBeRunning = !last.response && (first.events !== undefined || first.failure?.kind === 'timeout');
    if (mayBeRunning && method !== 'initialize' && era === this.#eraHeaders) {
      this.endpoint.incrementCounter('cancelled');
      const params = { requestId, reason: last.failure?.detail ?? 'the stream ended' };
      this.trackBackgroundTask(this.postMessage({ method: 'notifications/cancelled', params }, performance.now() + BACKGROUND_TIMEOUT_MS));
    }
    return last;
  }

  #handleMessage(message: Message, content: unknown): void {
    this.onMessage?.(message);
    const { id, method } = message;
    if (id === undefined || this.isModern) return;
    const knownResult = method === 'elicitation/create' ? { action: content ? 'accept' : 'decline', content } : method === 'ping' && {};
    const response = knownResult ? { id, result: knownResult } : { id, error: { code: -32601, message: 'Method not found' } };
    void this.postMessage(response, performance.now() + BACKGROUND_TIMEOUT_MS);
  }

  readonly #handleWithoutAnswer: MessageHandler = (message) => this.#handleMessage(message, undefined);

  readonly #handleWithLatestAnswer: MessageHandler = (message) => this.#handleMessage(message, this.#answers.at(-1));

  /** The request line and this client's headers, which seldom change. */
  #getRequestPrefix(verb: string): Buffer {
    const token = this.endpoint.tokens?.header;
    const era = this.#eraHeaders;
    const cookie = this.#cookies?.getHeaderLine() ?? '';
    const last = this.#cachedPrefix;
    if (last?.verb === verb && last.token === token && last.era === era && last.cookie === cookie) return last.bytes;
    this.#cachedPrefix = {
      verb,
      token,
      era,
      cookie,
      bytes: Buffer.from(this.endpoint.buildRequestHead(verb) + era + this.clientHeaders + cookie),
    };
    return this.#cachedPrefix.bytes;
  }

  #storeCookies(setCookies: string[]): void {
    registerCookieSecrets(setCookies);
    if (this.endpoint.target.cookies) {
      this.#cookies ??= new CookieStore(this.endpoint.target.url);
      this.#cookies.storeCookies(setCookies.filter(isHeaderValue));
    } else this.endpoint.incrementCounter('cookies.ignored');
  }
}
