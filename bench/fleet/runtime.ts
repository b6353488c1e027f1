import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import type { ProgramName } from '../core/paths.ts';
import type { ResourceUsage } from '../core/records.ts';

export type RuntimeName = 'local' | 'docker' | 'kubernetes';

/** An optional dependency that an arm may require. */
export type RuntimeRequirement = 'nginx' | 'haproxy' | 'redis' | 'kubernetes';

/** A `binary` is resolved on the PATH: this machine's, or that of the image `from`. */
export type LaunchSpec = { program: ProgramName } | { binary: string; from: string } | { command: string } | { image: string };

/** A runtime-independent description of a service. */
export interface ServiceSpec {
  launch: LaunchSpec;
  args?: string[];
  env?: Record<string, string>;
  /** File contents by name, written to the service's working directory. */
  files?: Record<string, string>;
  /** Readiness probe payload, sent until any response arrives. By default an HTTP request. */
  probe?: string;
  /** If set, the service is ready only when a GET of this path returns 2xx. */
  readyPath?: string;
  /** The signal that reloads `files`, and the delay until they take effect. */
  reload?: { signal: NodeJS.Signals; takesMs: number };
  /** CPU limit, if the runtime supports limits. */
  cpus?: number;
  /** Kubernetes only: the pod count, the preStop delay and the termination grace period. */
  copies?: number;
  preStopSeconds?: number;
  graceMs?: number;
  runsAsPid1?: boolean;
}

export interface ServiceObserver {
  onLine(line: string): void;
  /** The service exited or restarted unexpectedly. `exitDescription` follows its name in a message: "exited with code 1". */
  onUnexpectedExit(exitDescription: string): void;
  /** For error messages: the log path and the log tail. */
  formatLogHint(): string;
}

export interface StopResult {
  /** The service exceeded its grace period and was killed. */
  forced: boolean;
  /** Time from the stop signal to the exit, if known. */
  exitAfterMs?: number;
}

/** Runs one service at an address that is stable across restarts. Methods that start the service resolve once it is ready. */
export interface ServiceSlot {
  /** What the service must bind. */
  listen: { host: string; port: number };
  /** HOST:PORT for other services of the fleet. */
  address: string;
  /** HOST:PORT for load generators. */
  loadAddress: string;
  start(service: ServiceSpec): Promise<void>;
  /** Its stop signal, then SIGKILL after `graceMs`; with zero, SIGKILL alone. Resolves to whether the grace period expired. */
  stop(graceMs: number): Promise<boolean>;
  replace(service: ServiceSpec, graceMs: number): Promise<StopResult>;
  /** Sends SIGKILL, and restarts the service after at least `downtimeMs`. */
  crash(downtimeMs: number, onDown: () => void): Promise<void>;
  freeze(durationMs: number, onFrozen: () => void): Promise<void>;
  /** Writes the files and sends the service's reload signal. */
  reload(files: Record<string, string>): Promise<void>;
  usage(): Promise<ResourceUsage>;
  /** The JSON that a GET of `path` returns. */
  read(path: string): Promise<Record<string, number | string>>;
  release(): Promise<void>;
}

export interface Runtime {
  name: RuntimeName;
  /** Where the services run, for measuring host CPU utilization. `vmCores` is the core count of a separate virtual machine. */
  host: 'our-cores' | 'all-cores' | { vmCores: number } | 'elsewhere';
  has(requirement: RuntimeRequirement): boolean;
  reserve(name: string, observer: ServiceObserver): Promise<ServiceSlot>;
  /** Defined if load must be sent from inside the runtime. `credentials` is JSON for the generators' environment. */
  startGenerators?(count: number, lifetimeMs: number, credentials: string): Promise<ChildProcessWithoutNullStreams[]>;
  /** Removes everything that was started, whatever its state. */
  close(): Promise<void>;
}

export const READY_TIMEOUT_MS = 30_000;
/** The Kubernetes default. */
export const DEFAULT_GRACE_MS = 30_000;
