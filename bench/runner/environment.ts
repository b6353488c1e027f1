// Where an experiment runs: its runtimes, its balancer and its load generators.

import { createUsageError } from '../core/errors.ts';
import { formatList } from '../core/format.ts';
import type { BalancerName } from '../fleet/balancers/index.ts';
import type { FleetSetup } from '../fleet/fleet.ts';
import { Fleet } from '../fleet/fleet.ts';
import type { Runtime, RuntimeName, RuntimeRequirement } from '../fleet/runtime.ts';
import { DEFAULT_CPUS } from '../fleet/runtimes/images.ts';
import type { CustomServer, Topology } from '../fleet/topology.ts';
import { isLoopback } from '../mcp/endpoint.ts';
import type { ExperimentTarget, ProgressReporter } from './experiment.ts';
import { listAvailableBalancers, selectBalancer, selectRuntime, startGenerators } from './setup.ts';

export interface EnvironmentOptions extends Pick<FleetSetup, 'cpus' | 'graceMs' | 'preStopMs' | 'http2'> {
  runtime: RuntimeName | 'auto';
  context?: string;
  network?: string;
  /** Absent where no fleet has a balancer. */
  balancer?: BalancerName | 'auto';
  /** Also finds the other real balancers that work. */
  comparesBalancers?: boolean;
  generatorCount: number;
  /** Generators in a cluster are stopped after this long. */
  generatorLifetimeMs: number;
}

export function resolveCpuLimit(runtime: RuntimeName, cpus: number | undefined): number | undefined {
  return runtime === 'local' ? undefined : (cpus ?? DEFAULT_CPUS);
}

export class RunEnvironment implements AsyncDisposable {
  balancer: BalancerName | undefined;
  balancers: BalancerName[] | undefined;
  readonly #runtimes = new Map<string, Runtime>();
  #generators: { target: ExperimentTarget; starting: ReturnType<typeof startGenerators> } | undefined;

  constructor(private readonly options: EnvironmentOptions) {}

  /** Those that run fleets. A cluster that only hosts generators is not among them. */
  get fleetRuntimes(): Runtime[] {
    return [...this.#runtimes].flatMap(([key, runtime]) => (key === 'url' ? [] : runtime));
  }

  async start(targets: ExperimentTarget[], reporter: ProgressReporter): Promise<void> {
    const { options } = this;
    const notes: string[] = [];
    const addNote = (line: string): unknown => notes.push(line);
    for (const target of targets) {
      const key = getRuntimeKey(target);
      if (this.#runtimes.has(key) || (key === 'url' && options.runtime !== 'kubernetes')) continue;
      this.#runtimes.set(key, await selectRuntime({ ...options, own: 'url' in target ? undefined : target.own }, addNote));
    }
    const [runtime] = this.fleetRuntimes;
    if (!runtime) return;
    if (options.cpus && this.fleetRuntimes.every(({ name }) => name === 'local'))
      throw createUsageError('--cpus requires containers, and this run uses local processes. Use --runtime docker, or omit --cpus.');
    if (options.balancer) {
      this.balancer = await selectBalancer(options.balancer, runtime, addNote);
      if (options.comparesBalancers) this.balancers = await listAvailableBalancers(this.balancer, options.balancer, runtime, addNote);
    }
    const balancerNote = this.balancer ? ` Balancer: ${this.balancer} (--balancer changes it).` : '';
    for (const line of [
      `Runtime: ${formatList(this.fleetRuntimes.map(({ name }) => name))} (--runtime changes it).${balancerNote}`,
      ...notes,
    ])
      reporter.line(line);
  }

  isAvailable(need: RuntimeRequirement): boolean {
    if (need === 'nginx' || need === 'haproxy') return (this.balancers ?? [this.balancer]).includes(need);
    return this.fleetRuntimes.every((runtime) => runtime.has(need));
  }

  getServerHost(target: ExperimentTarget): Runtime['host'] {
    return this.#runtimes.get(getRuntimeKey(target))?.host ?? ('url' in target && isLoopback(target.url) ? 'our-cores' : 'elsewhere');
  }

  createFleet(target: ExperimentTarget & { own?: CustomServer }, topology: Topology, setup: Pick<FleetSetup, 'logs' | 'seed'> = {}): Fleet {
    const runtime = this.#runtimes.get(getRuntimeKey(target)) as Runtime;
    const { graceMs, preStopMs, http2 } = this.options;
    const cpus = resolveCpuLimit(runtime.name, this.options.cpus);
    return new Fleet(
      { runtime, balancer: this.balancer ?? 'embedded', own: target.own, cpus, graceMs, preStopMs, http2, ...setup },
      topology,
    );
  }

  /** Local generators serve trial after trial, which keeps their compiled code. Pods hold one target's credentials. */
  getGenerators(target: ExperimentTarget): ReturnType<typeof startGenerators> {
    const { generatorCount, generatorLifetimeMs, runtime } = this.options;
    const isInCluster = runtime === 'kubernetes';
    if (isInCluster && this.#generators?.target.access !== target.access) this.stopGenerators();
    this.#generators ??= {
      target,
      starting: startGenerators(this.#runtimes.get(getRuntimeKey(target)), generatorCount, generatorLifetimeMs, target.access),
    };
    return this.#generators.starting.then((started) => (isInCluster ? started : { ...started, access: target.access }));
  }

  /** Pods have a deadline that allows for one trial. A token of a fleet's own issuer must not outlast that fleet. */
  endTrial({ auth }: Partial<Topology> = {}): void {
    if (auth || this.options.runtime === 'kubernetes') this.stopGenerators();
  }

  stopGenerators(): void {
    this.#generators?.starting.then(({ generators }) => generators.end()).catch(() => {});
    this.#generators = undefined;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.stopGenerators();
    await Promise.all([...this.#runtimes.values()].map((runtime) => runtime.close()));
  }
}

function getRuntimeKey(target: ExperimentTarget): string {
  if ('url' in target) return 'url';
  return target.own && 'command' in target.own.launch ? 'command' : 'image';
}
