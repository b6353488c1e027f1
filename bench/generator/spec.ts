import type { ProtocolEra } from '../mcp/detect.ts';
import type { Target } from '../mcp/endpoint.ts';
import type { ToolListing } from '../mcp/lists.ts';
import type { MetaSize } from '../mcp/wire.ts';
import type { Workload } from '../workload/types.ts';
import type { ResultBaseline } from './refusals.ts';

/** The rate changes linearly from `fromPerSec` to `toPerSec`. */
export interface Stage {
  durationMs: number;
  fromPerSec: number;
  toPerSec: number;
}

/** Arrivals follow a schedule, independently of the server's responses. */
export type OpenLoop = ({ ratePerSec: number } | { stages: Stage[] }) & { pacing?: 'poisson' | 'steady' };

/** Each concurrent client waits for its conversation to end before it starts the next. */
export interface ClosedLoop {
  concurrency: number;
  /** Ends the load after this many arrivals, even before `durationMs`. */
  maxArrivals?: number;
}

export type LoadModel = OpenLoop | ClosedLoop;

/** Retries a call after a network error, a 5xx, or `afterMs` without a response. */
export interface RetryPolicy {
  times: number;
  afterMs: number;
  /** The delay before each retry. */
  pauseMs?: number;
  /** Uses exponential backoff with full jitter. */
  backsOff?: boolean;
  /** Retries may be at most this share of a generator's calls. */
  budgetShare?: number;
  /** Retries only network errors with no response, as a platform queues a request while a replica starts. */
  onlyUnanswered?: boolean;
}

/** What to send, for how long, and how the clients behave. */
export interface TrafficOptions {
  workload: Workload;
  durationMs: number;
  /** The expected duration of a load that will be stopped long before `durationMs`. */
  expectedMs?: number;
  warmupMs?: number;
  /** Rate limit: arrivals are delayed so that no second has more than this many. */
  maxPerSec?: number;
  timeoutMs?: number;
  clients?: number;
  /** The first `clients` clients make `share` of the arrivals. */
  heavy?: { clients: number; share: number };
  /** After this many arrivals, a client disconnects and a new client replaces it. */
  arrivalsPerClient?: number;
  /** Defers the handshake to the first call, as a cold client does. */
  lazySessions?: boolean;
  /** Whether clients store cookies. Overrides `target.cookies`. */
  cookies?: boolean;
  /** Clients disconnect without sending DELETE. */
  abandonSessions?: boolean;
  /**
   * `resend` re-initializes and resends the call, `reopen` fails the call and re-initializes before the next,
   * and `never` reuses the expired session ID, as the official SDK does.
   */
  onSessionLost?: 'resend' | 'reopen' | 'never';
  retry?: RetryPolicy;
  /** The name of a header that carries a unique ID for each client. */
  clientHeader?: string;
  meta?: MetaSize;
  /** Each call starts a new W3C trace. */
  traces?: boolean;
  sliceMs?: number;
  /** Records the indexes of failed arrivals, for reconciliation with the server's ledger. */
  listFailures?: boolean;
  /** Stops arrivals once a generator has recorded this many failed calls, to protect an overloaded server. */
  stopAfterFailures?: number;
  /** Records the long intervals between successive responses, from which pauses of the server are found. */
  recordsSilence?: boolean;
}

export type Load = TrafficOptions & LoadModel;

/** Overrides for a load. If they include a load model, it replaces every field of the previous model. */
export type LoadOverrides<Options extends TrafficOptions> = Partial<Options> & (LoadModel | { maxArrivals?: number });

/** A load with its target and seed: the complete input of a generator. */
export type LoadSpec = Load & {
  target: Target;
  /** `probing` clients try 2026-07-28 and fall back to 2025. With `mixed`, every second client does so and the rest use 2025. */
  era: ProtocolEra | 'probing' | 'mixed';
  seed: number;
  replicaHeader?: string;
  listing?: ToolListing;
  /** By step name. */
  baselines?: Record<string, ResultBaseline>;
  rowOffsets?: RowOffsets;
};

/** Arrival `index` takes the row `first + step * index`, or in the warm-up `warmup + index`. A negative row counts from the end. */
export interface RowOffsets {
  first: number;
  step: 1 | -1;
  warmup: number;
}

export interface ArrivalCounts {
  arrivals: number;
  warmupArrivals: number;
}

/** This generator's part: the clients whose number leaves `index` when divided by `count`. */
export interface Shard {
  index: number;
  count: number;
}

export const DEFAULT_TIMEOUT_MS = 10_000;
const DEFAULT_CLIENTS = 50;
export const MAX_SLICES = 300;
const LOAD_MODEL_KEYS = ['ratePerSec', 'stages', 'pacing', 'concurrency', 'maxArrivals'];

export const isClosedLoop = <Model extends LoadModel>(model: Model): model is Model & ClosedLoop =>
  'concurrency' in model && model.concurrency > 0;

export function mergeLoadOptions<Options extends TrafficOptions>(
  load: Options & LoadModel,
  overrides: LoadOverrides<Options>,
): Options & LoadModel {
  const hasNewModel = Object.entries(overrides).some(([key, value]) => value && ['ratePerSec', 'stages', 'concurrency'].includes(key));
  const retainedEntries = Object.entries(load).filter(([key]) => !(hasNewModel && LOAD_MODEL_KEYS.includes(key)));
  return { ...Object.fromEntries(retainedEntries), ...overrides } as Options & LoadModel;
}

export const getClientCount = (load: Load): number => load.clients ?? (isClosedLoop(load) ? load.concurrency : DEFAULT_CLIENTS);

export const getSliceMs = ({ sliceMs = 250, durationMs, expectedMs = durationMs }: TrafficOptions): number =>
  sliceMs * Math.ceil(expectedMs / sliceMs / MAX_SLICES);

export function getStages(load: TrafficOptions & OpenLoop): Stage[] {
  if ('stages' in load) return load.stages;
  return [{ durationMs: load.durationMs, fromPerSec: load.ratePerSec, toPerSec: load.ratePerSec }];
}

export const getExpectedArrivalCount = ({ durationMs, fromPerSec, toPerSec }: Stage): number =>
  ((fromPerSec + toPerSec) / 2) * (durationMs / 1000);

/** Returns the target rate of `stages` at `atMs`. */
export function getOfferedPerSec(stages: Stage[], atMs: number): number {
  let stageOffsetMs = atMs;
  for (const { durationMs, fromPerSec, toPerSec } of stages) {
    if (stageOffsetMs < durationMs) return fromPerSec + ((toPerSec - fromPerSec) * stageOffsetMs) / durationMs;
    stageOffsetMs -= durationMs;
  }
  return stages.at(-1)?.toPerSec ?? 0;
}
