import type { CheckResult } from '../core/records.ts';
import { createExcerpt } from '../core/secrets.ts';
import { runSingleConversation } from '../generator/one-conversation.ts';
import type { Exchange, Failure, Json } from '../http/exchange.ts';
import { McpClient, type Reply } from '../mcp/client.ts';
import { type DetectionResult, getProtocolVersion, type ProtocolEra } from '../mcp/detect.ts';
import { McpEndpoint, runWithEndpoint, type Target } from '../mcp/endpoint.ts';
import type { ToolListing } from '../mcp/lists.ts';
import { createRequest, type PreparedRequest } from '../mcp/wire.ts';
import { type CompiledStep, getClientCapabilities } from '../workload/compile.ts';
import { createInitialScope } from '../workload/template.ts';
import { conversation, type Workload } from '../workload/types.ts';

const LIST_KINDS = ['tools', 'resources', 'prompts'];

export type CheckOutcome = Pick<CheckResult, 'status' | 'evidence'>;

export interface Check {
  id: string;
  fix: string;
  run(context: CheckContext): Promise<CheckOutcome>;
}

const createOutcomeFactory =
  (status: CheckOutcome['status']) =>
  (evidence: string): CheckOutcome => ({ status, evidence });
export const [pass, fail, warn, skip] = [
  createOutcomeFactory('pass'),
  createOutcomeFactory('fail'),
  createOutcomeFactory('warn'),
  createOutcomeFactory('skip'),
];

export const formatReplySummary = ({ exchange, failure }: Reply): string =>
  createExcerpt(failure?.detail ?? `HTTP ${exchange.head?.status} with a result`);

export interface CheckClientOptions {
  /** In addition to the capabilities that the workload requires. */
  capabilities?: Json;
  keepAlive?: boolean;
}

export interface ConversationAttempt {
  failure: Failure | undefined;
  exchanges: Exchange[];
}

/** The calls that the user allowed with --tool or --workload. */
export interface AllowedCalls {
  workload: Workload;
  listing: ToolListing;
  /** The first step of each conversation, which depends on no other step. */
  firstSteps: CompiledStep[];
}

/** An input request that the workload does not answer ends the call, so that nothing is accepted on the user's behalf. */
export const selectFirstSteps = (workload: Workload): Workload => ({
  ...workload,
  subscribe: undefined,
  mix: workload.mix.map(({ steps: [first] }) => ({ steps: [{ ...first, save: undefined, cache: false, stopAtInput: !first?.answers }] })),
});

/** The server under test, and the requests that checks send to it. */
export class CheckContext {
  /** Every exchange since the array was last cleared. */
  readonly exchanges: Exchange[] = [];

  constructor(
    readonly detected: DetectionResult,
    readonly replicaHeader: string,
    readonly calls?: AllowedCalls,
    /** The client methods required by a tool that could not be called. */
    readonly requiredClientMethods: string[] = [],
  ) {}

  get era(): ProtocolEra {
    return this.detected.eras[0] ?? 'session';
  }

  get isModern(): boolean {
    return this.era === 'stateless';
  }

  get target(): Target {
    return { ...this.detected.target, onSend: (exchange) => this.exchanges.push(exchange) };
  }

  /** A new connection for each request, so that none pins a client to a replica. */
  get unpinnedTarget(): Target {
    const { target } = this;
    return { ...target, headers: { ...target.headers, connection: 'close' } };
  }

  get step(): CompiledStep | undefined {
    return this.calls?.firstSteps[0];
  }

  /** A list that the server declares, or else a method that it must have. None has side effects. */
  get readMethod(): string {
    const { capabilities } = this.detected;
    const list = capabilities ? LIST_KINDS.find((kind) => capabilities[kind]) : 'tools';
    return list ? `${list}/list` : this.isModern ? 'server/discover' : 'ping';
  }

  /** The user's first calls, or else a list, which has no side effects. */
  get sampleWorkload(): Workload {
    return this.calls ? selectFirstSteps(this.calls.workload) : conversation({ name: this.readMethod, method: this.readMethod });
  }

  buildSampleRequest(step = this.step): PreparedRequest {
    return step?.request(createInitialScope(this.calls?.workload.rows)) ?? createRequest(this.readMethod);
  }

  createEndpoint(target: Target, capabilities?: Json): McpEndpoint {
    return new McpEndpoint(target, { ...getClientCapabilities(this.sampleWorkload), ...capabilities });
  }

  runWithClient<Value>(
    callback: (client: McpClient) => Promise<Value>,
    { capabilities, keepAlive }: CheckClientOptions = {},
  ): Promise<Value> {
    return runWithEndpoint(this.createEndpoint(keepAlive ? this.target : this.unpinnedTarget, capabilities), async (endpoint) => {
      const client = new McpClient(endpoint, getProtocolVersion(this.era));
      if (!client.isOpen) await client.open();
      return callback(client).finally(() => client.close());
    });
  }

  call(call: PreparedRequest): Promise<Reply> {
    return this.runWithClient((client) => client.call(call));
  }

  /** Runs the workload's first conversation as a new client, just as `load` would. */
  async runConversation(workload: Workload, index: number): Promise<ConversationAttempt> {
    const sent: Exchange[] = [];
    let exchanges = sent;
    const target = { ...this.unpinnedTarget, onSend: (exchange: Exchange) => [sent.push(exchange), this.exchanges.push(exchange)] };
    const singleRunSpec = { seed: 0, concurrency: 1, durationMs: 1, timeoutMs: target.timeoutMs };
    const failure = await runSingleConversation(
      { ...singleRunSpec, target, era: this.era, workload, listing: this.calls?.listing },
      index,
      () => {
        exchanges = [...sent];
      },
    );
    return { failure, exchanges };
  }

  countReplicas(exchanges: Exchange[]): number {
    return new Set(exchanges.flatMap(({ head }) => head?.headers.get(this.replicaHeader) ?? [])).size;
  }
}

export const SINGLE_REPLICA_MESSAGE =
  'responses from multiple replicas were not observed. Pass the header that identifies a replica with --replica-header, or use --server';
