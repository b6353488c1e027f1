import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../core/clock.ts';
import { InvalidTrialError } from '../core/errors.ts';
import { createRange, waitForAll } from '../core/lists.ts';
import type { ResourceUsage } from '../core/records.ts';
import type { Balancer, RoutingPolicy } from './balancers/balancer.ts';
import { BALANCERS, type BalancerName } from './balancers/index.ts';
import { createFaultProxyService, type NetworkConditions } from './fault-proxy.ts';
import { DEFAULT_GRACE_MS, type Runtime, type ServiceSlot, type ServiceSpec, type StopResult } from './runtime.ts';
import { ServiceLog } from './service-log.ts';
import {
  AUDIENCE,
  type CustomServer,
  createIssuerService,
  createRedisService,
  createReplicaService,
  type ServerSettings,
  type Topology,
} from './topology.ts';

const DEFAULT_READ_TIMEOUT_MS = 60_000;
/** Below the keep-alive timeouts of Node and uvicorn (5 s) and gunicorn (2 s). */
const UPSTREAM_IDLE_MS = 1500;
/** A service's last log lines can arrive just after its exit event. */
const LOG_FLUSH_DELAY_MS = 50;
const EXIT_EVENT_TIMEOUT_MS = 400;
const CONFIRMATION_TIMEOUT_MS = 3000;

export interface FleetSetup {
  runtime: Runtime;
  balancer: BalancerName;
  own?: CustomServer;
  cpus?: number;
  /** Seeds the service times of the reference tools. */
  seed?: number;
  graceMs?: number;
  /** Delay between a replica's removal from the balancer and its stop signal. */
  preStopMs?: number;
  /** Clients use HTTP/2 to the balancer. */
  http2?: boolean;
  /** The destination of each service's log. Without it, only the log tail is kept. */
  logs?: { directory: string; append(path: string, text: string): void };
}

export interface Replica {
  name: string;
  slot: ServiceSlot;
  draining: boolean;
  settings: ServerSettings;
}

/** The replicas of one trial, with their balancer and whatever else they need. */
export class Fleet implements AsyncDisposable {
  readonly replicas: Replica[] = [];
  /** How often each key was written to the ledger. */
  readonly ledger = new Map<number, number>();
  /** The current topology, including changes made during the trial. */
  readonly topology: Topology;
  redis: ServiceSlot | undefined;
  issuer: ServiceSlot | undefined;
  /** The balancer's initial config files for each routing policy. */
  config: Record<string, string> = {};
  readonly #slots = new Map<string, Promise<ServiceSlot>>();
  readonly #logs: ServiceLog[] = [];
  readonly #unexpectedExit = new AbortController();
  #balancer: ServiceSlot | undefined;
  #faultProxy: { slot: ServiceSlot; changes: number; confirmed: string } | undefined;
  #lastReplicaNumber = 0;

  constructor(
    private readonly setup: FleetSetup,
    topology: Topology,
  ) {
    this.topology = { ...topology };
  }

  get isReference(): boolean {
    return !this.setup.own;
  }

  get graceMs(): number {
    return this.setup.graceMs ?? DEFAULT_GRACE_MS;
  }

  /** Kubernetes deregisters a restarting pod itself. Other runtimes do so only if `preStopMs` or `readyPath` is set. */
  get deregistersForMs(): number | undefined {
    const { runtime, preStopMs, own } = this.setup;
    return runtime.name === 'kubernetes' || (preStopMs === undefined && !own?.readyPath) ? undefined : (preStopMs ?? 0);
  }

  /** Aborts with an invalid-trial error when a service exits or restarts unexpectedly. */
  get signal(): AbortSignal {
    return this.#unexpectedExit.signal;
  }

  get url(): string {
    return this.urlOf(this.#balancer ?? this.#faultProxy?.slot ?? this.replica(0).slot);
  }

  urlOf(slot: ServiceSlot): string {
    return `http://${slot.loadAddress}${this.setup.own?.path ?? '/mcp'}`;
  }

  replica(index: number): Replica {
    const replica = this.replicas[index];
    if (!replica) throw new Error(`the fleet has no replica ${index}`);
    return replica;
  }

  async start(): Promise<void> {
    const { redis, auth, routing, replicas } = this.topology;
    const startSharedService = async (name: string, createService: (slot: ServiceSlot) => ServiceSpec): Promise<ServiceSlot> => {
      const slot = await this.#reserveSlot(name);
      await slot.start(createService(slot));
      return slot;
    };
    if (redis) this.redis = await startSharedService('redis', createRedisService);
    if (auth) this.issuer = await startSharedService('issuer', createIssuerService);
    const added = await waitForAll(createRange(routing === 'service' ? 1 : replicas).map(() => this.#reserveReplica()));
    this.replicas.push(...added);
    if (this.topology.hasSeam) this.#faultProxy = { slot: await this.#reserveSlot('seam'), changes: 0, confirmed: '' };
    const startBalancer = async (): Promise<void> => {
      if (routing === 'direct' || routing === 'service') return;
      this.#balancer = await startSharedService('balancer', (slot) => this.#createBalancerService(slot));
      this.config = this.#createBalancerService(this.#balancer).files;
    };
    const startReplicas = async (): Promise<void> => {
      await waitForAll(added.map((replica) => this.startReplica(replica)));
      await this.#faultProxy?.slot.start(this.#createFaultProxyService({}));
    };
    // A balancer that checks health would eject a replica that is still starting.
    if (this.topology.health) await startReplicas().then(startBalancer);
    else await waitForAll([startReplicas(), startBalancer()]);
  }

  /** Sets the network conditions of the fault proxy in front of the first replica. */
  async setNetwork(network: NetworkConditions): Promise<void> {
    const faultProxy = this.#faultProxy;
    if (!faultProxy) throw new Error('the topology has no fault proxy. Set hasSeam: true');
    faultProxy.changes++;
    await faultProxy.slot.reload(this.#createFaultProxyService(network).files);
    if (!(await waitUntil(() => faultProxy.confirmed === `change ${faultProxy.changes}`, CONFIRMATION_TIMEOUT_MS, 2)))
      throw new InvalidTrialError('the fault proxy did not confirm its config reload, so the fault may not have taken effect.');
  }

  startReplica(replica: Replica): Promise<void> {
    return replica.slot.start(this.#createReplicaService(replica));
  }

  replace(replica: Replica, graceMs: number, change: ServerSettings = {}): Promise<StopResult> {
    Object.assign(replica.settings, change);
    return replica.slot.replace(this.#createReplicaService(replica), graceMs);
  }

  /** Starts more replicas, and adds them to the balancer when they are ready. */
  async grow(count: number): Promise<void> {
    const added = await waitForAll(createRange(count).map(() => this.#reserveReplica()));
    await waitForAll(added.map((replica) => this.startReplica(replica)));
    this.replicas.push(...added);
    await this.reconfigure();
  }

  /** Takes the newest replicas out of the balancer, then stops them. Resolves to whether any exceeded `graceMs`. */
  async remove(count: number, graceMs: number): Promise<boolean> {
    const removed = this.replicas.splice(this.replicas.length - count);
    await this.reconfigure();
    return (await Promise.all(removed.map(({ slot }) => slot.stop(graceMs)))).includes(true);
  }

  limitInFlight(perReplica: number): Promise<void> {
    this.topology.maxInFlight = perReplica;
    if (this.#balancer) this.config = this.#createBalancerService(this.#balancer).files;
    return this.reconfigure();
  }

  /** Reloads the balancer with the current replicas and `routing`. */
  async reconfigure(routing = this.topology.routing): Promise<void> {
    const isNew = routing !== this.topology.routing;
    this.topology.routing = routing;
    if (!this.#balancer) return;
    const { files, reload } = this.#createBalancerService(this.#balancer);
    if (isNew) for (const [name, text] of Object.entries(files)) this.config[`${routing}.${name}`] ??= text;
    await this.#balancer.reload(files);
    await sleep(reload.takesMs);
  }

  async usage(): Promise<Record<string, ResourceUsage>> {
    return Object.fromEntries(await Promise.all([...this.#slots].map(async ([name, slot]) => [name, await (await slot).usage()])));
  }

  /** Returns an unexpected service exit as the root cause, or else `error`. The exit event can arrive after the error. */
  async explain(error: unknown): Promise<unknown> {
    await this.waitForExitEvent();
    return this.signal.aborted ? this.signal.reason : error;
  }

  async waitForExitEvent(): Promise<void> {
    await waitUntil(() => this.signal.aborted, EXIT_EVENT_TIMEOUT_MS);
  }

  async stop(): Promise<void> {
    await Promise.allSettled([...this.#slots.values()].map(async (slot) => (await slot).release()));
    for (const log of this.#logs) log.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  #reserveSlot(name: string): Promise<ServiceSlot> {
    const { logs, runtime } = this.setup;
    const logPath = join(logs?.directory ?? '', `${name}.log`);
    const log = new ServiceLog((text) => logs?.append(logPath, text));
    this.#logs.push(log);
    const formatLogHint = (): string =>
      [logs && `Its output is in ${logPath}.`, log.logTail && `Last log lines:\n${log.logTail}`].filter(Boolean).join(' ');
    const slot = runtime.reserve(name, {
      formatLogHint,
      onLine: (line) => {
        const key = /^ledger (-?\d+)$/.exec(line)?.[1];
        if (key) this.ledger.set(Number(key), (this.ledger.get(Number(key)) ?? 0) + 1);
        else if (name === 'seam' && this.#faultProxy && line.startsWith('change ')) this.#faultProxy.confirmed = line;
        else log.addLine(line);
      },
      onUnexpectedExit: async (exitDescription) => {
        await sleep(LOG_FLUSH_DELAY_MS);
        this.#unexpectedExit.abort(new InvalidTrialError(`unexpected exit: ${name} ${exitDescription}. ${formatLogHint()}`.trim()));
      },
    });
    this.#slots.set(name, slot);
    return slot;
  }

  async #reserveReplica(): Promise<Replica> {
    const name = `r${++this.#lastReplicaNumber}`;
    const auth = this.issuer && { issuer: `http://${this.issuer.address}`, audience: AUDIENCE, verify: this.topology.auth };
    return {
      name,
      slot: await this.#reserveSlot(name),
      draining: false,
      settings: { seed: this.setup.seed, ...this.topology.server, redis: this.redis?.address, auth },
    };
  }

  #createReplicaService({ name, slot, settings }: Replica): ServiceSpec {
    const { own, cpus, preStopMs = 0 } = this.setup;
    const service = createReplicaService(name, slot, this.topology, settings, own);
    return {
      ...service,
      cpus,
      graceMs: this.graceMs,
      preStopSeconds: service.preStopSeconds ?? (Math.ceil(preStopMs / 1000) || undefined),
    };
  }

  #createFaultProxyService(network: NetworkConditions): ReturnType<typeof createFaultProxyService> {
    const { slot, changes } = this.#faultProxy as { slot: ServiceSlot; changes: number };
    return createFaultProxyService({
      ...network,
      listen: slot.listen,
      upstream: this.replica(0).slot.address,
      confirmation: `change ${changes}`,
    });
  }

  #createBalancerService({ listen }: ServiceSlot): ReturnType<Balancer> {
    const { routing, nginx: tuning, health, maxInFlight, readTimeoutMs = DEFAULT_READ_TIMEOUT_MS } = this.topology;
    const policy = routing === 'sticky' ? (this.setup.own ? 'id-rewrite' : 'id-prefix') : (routing as RoutingPolicy);
    const replicas = this.replicas.map(({ name, slot, draining }, index) => ({
      name,
      address: ((index === 0 && this.#faultProxy?.slot) || slot).address,
      draining,
    }));
    const readyPath = this.isReference ? '/ready' : this.setup.own?.readyPath;
    return BALANCERS[this.topology.balancer ?? this.setup.balancer]({
      readyPath,
      ...tuning,
      health,
      maxInFlight,
      http2: this.setup.http2,
      listen,
      policy,
      replicas,
      readTimeoutMs,
      idleMs: UPSTREAM_IDLE_MS,
    });
  }
}
