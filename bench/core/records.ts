// A run in memory. The store encodes it for the disk: a change that older runs cannot satisfy needs a new FORMAT_VERSION and a migration.
import type { Percentiles, SerializedHistogram } from './histogram.ts';
import type { MeasurementProblem } from './problem.ts';

export const FORMAT_VERSION = 2;

export type FailureKind =
  | 'tool-error'
  | 'rpc-error'
  | 'http-error'
  | 'session-lost'
  | 'unauthorized'
  | 'bad-reply'
  | 'wrong-result'
  | 'error-as-text'
  | 'network'
  | 'timeout'
  | 'unsent';

export type Protocol = 'session' | 'sessionless' | 'stateless' | 'mixed';

/** Named counters, such as `due`, `ok`, `failed:timeout`, `replica:r1` and `sessions.lost`. A missing one is zero. */
export type Counts = Record<string, number>;

/** The calls of one tool or named step. */
export interface ToolMetrics {
  /** Of its successful calls. */
  latency: SerializedHistogram;
  failed: number;
}

/** The calls that came due in one stretch of time. */
export interface Slice {
  /** When it began, in ms since 1970. Null where the run did not record it. */
  epochMs: number | null;
  /** Arrivals per second, in an open loop. */
  offeredPerSec?: number;
  tools: Record<string, ToolMetrics>;
  counts: Counts;
  p50Ms: number | null;
  p99Ms: number | null;
}

export type HistogramName = 'latency' | 'conversation' | 'handshake' | 'firstEvent' | 'silence';

export interface TracedCall {
  traceId: string;
  tool: string;
  atMs: number;
  latencyMs: number;
  failure?: FailureKind;
}

export interface LoadResult {
  protocolVersion: string;
  /** The mean offered rate in an open loop; absent in a closed one. */
  ratePerSec?: number;
  concurrency?: number;
  /** Present if the rate followed a staged profile. */
  stages?: { durationMs: number; fromPerSec: number; toPerSec: number }[];
  /** With --trace: the slowest calls, and the first that failed. */
  traces?: TracedCall[];
  clients: number;
  durationMs: number;
  /** By tool, how much longer than `durationMs` the server took to complete the calls. */
  drainMs: Record<string, number>;
  sliceMs: number;
  slices: Slice[];
  counts: Counts;
  tools: Record<string, ToolMetrics>;
  histograms: Partial<Record<HistogramName, SerializedHistogram>>;
  fromSendMs: Percentiles;
  firstFailures: Partial<Record<FailureKind, { atMs: number; message: string }>>;
  generator: { count: number; cpuUs: number; busiestCoreShare: number; peakRssBytes: number; clockSkewMs: number; lagMs: Percentiles };
}

export interface FaultRecord {
  kind: string;
  replica?: number;
  atMs: number;
  endMs: number;
  /** The process exceeded its grace period and was killed. */
  forced?: boolean;
  /** The time from the stop signal to process exit. */
  exitAfterMs?: number;
  /** The exit code of the user's command. */
  exitCode?: number;
}

/** A field is null if the runtime could not measure it. */
export interface ResourceUsage {
  cpuUs: number | null;
  throttledUs: number | null;
  memoryBytes: number | null;
}

/**
 * What a phase measures, which determines the problems that invalidate it: `latency`, maximum throughput (`capacity`),
 * the impact of a fault (`disruption`), `counts` of outcomes, or CPU and bytes per call (`cost`).
 */
export type PhasePurpose = 'latency' | 'capacity' | 'disruption' | 'counts' | 'cost';

/** One continuous period of load. Most trials have one phase; a search has many. */
export interface Phase<Name extends string = string> {
  name: Name;
  purpose: PhasePurpose;
  load: LoadResult;
  faults: FaultRecord[];
  /** By service: CPU time over the measurement window, and memory at its end. */
  usage: Record<string, ResourceUsage>;
  hostBusyShare: number;
  /** Additional metrics that the scenario's procedure recorded. */
  values: Record<string, number>;
  /** Evidence that the generator or the host, rather than the server, limited this result. */
  problems: MeasurementProblem[];
}

export interface TrialRecord<PhaseName extends string = string> {
  arm: string;
  repeat: number;
  /** Trials of one arm with the same round shared their processes, and count as one sample. */
  round: number;
  phases: Phase<PhaseName>[];
  /** The run was interrupted during this trial. */
  isCutShort?: boolean;
}

export interface CheckResult {
  id: string;
  status: 'pass' | 'fail' | 'warn' | 'skip';
  evidence: string;
  fix: string;
}

export type Tags = Record<string, string | number | boolean>;

/** Tags that the runner adds to every arm. `headline` arms run without --full, and thresholds apply to `gated` arms. */
type CommonTags = { headline?: boolean; redis?: boolean; gated?: boolean; toolTimes?: string };

export interface ArmRecord<Factors extends Tags = Tags, PhaseName extends string = string> {
  /** Matches the arm across saved runs, and outlasts a change of its name. */
  id: string;
  name: string;
  protocol: Protocol;
  routing: string;
  replicas: number;
  /** What this arm varies, for the analysis to select by. */
  tags: Factors & CommonTags;
  trials: TrialRecord<PhaseName>[];
}

export interface ScenarioRecord {
  name: string;
  question: string;
  arms: ArmRecord[];
  leftOut: { arm: string; reason: string }[];
  /** Invalid trials, discarded because of an unplanned event. */
  voided: { arm: string; repeat: number; reason: string }[];
}

export interface Objectives {
  /** Expressions in --threshold syntax. --p99 is included as one. */
  thresholds: string[];
  /** For scenarios in users' files: --p99, or else 50. */
  p99Ms: number;
  maxErrorShare: number;
  /** The user set a threshold or an error limit, so a violation fails the run. */
  isGate?: boolean;
}

export interface RunInfo {
  formatVersion: number;
  command: string;
  startedAt: string;
  seed: number;
  interrupted: boolean;
  /** The user's name for what was measured. */
  label?: string;
  /** The --abort-on rule that stopped the load. */
  abortedBy?: string;
  /** Set where the load took more rows than the data file has. */
  dataWrap?: { rowCount: number; usedRowCount: number };
  objective: Objectives;
  /** `server` is `reference`, or a credential-free name for the user's server. */
  environment: { runtime: string; balancer: string; server: string; cpusPerReplica?: number };
  /** What must match for two runs to be comparable. */
  settings: Tags;
  machine: { cpu: string; cores: number; memoryBytes: number; os: string };
  versions: Record<string, string>;
}

export interface RunRecord extends RunInfo {
  scenarios: ScenarioRecord[];
  /** Rendered balancer configs, by file name. */
  configs: Record<string, string>;
}

/** In the report of a run that did not finish. */
export const INTERRUPTED_NOTICE = 'This run was interrupted.';
