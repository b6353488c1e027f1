// A replica as a network of queues. `slots` and `usesSlot` describe the bottleneck.

import type { ToolMetrics } from '../core/records.ts';

export interface ToolModel extends ToolMetrics {
  name: string;
  /** This tool's fraction of all calls. */
  share: number;
  usesSlot: boolean;
  /** The fraction of its service time for which a call holds the slot, relative to the other tools. By default 1. */
  holdShare?: number;
}

/** A pool or an event loop that is not the bottleneck. */
export interface SecondaryResource {
  slots: number;
  /** Whether every call passes through it first, as through an event loop. */
  isShared: boolean;
  /** By tool that uses it: the fraction of the service time for which a call holds a slot. */
  holdShares: Record<string, number>;
}

/** The whole process stops for `durationMs` once in `everyMs`. */
export interface Pause {
  everyMs: number;
  durationMs: number;
  /** Silent intervals longer than this were counted as pauses. */
  thresholdMs: number;
}

export interface ReplicaModel {
  /** Each tool's service times, measured from calls that did not queue. */
  tools: ToolModel[];
  /** The concurrency limit, such as a pool size, worker count or core count. It may be fractional. */
  slots: number;
  /** Whether every call passes through the slots, as through an event loop. */
  isShared?: boolean;
  otherResources?: SecondaryResource[];
  pause?: Pause;
  /** Saturation throughput of the whole workload between pauses, in calls per second. */
  maxPerSec: number;
  /** Relative standard error of `maxPerSec`. */
  maxPerSecError: number;
  /** Admission limit: a call is rejected when this many are in flight. */
  admits?: number;
  /**
   * Log ratio of measured to simulated queueing delay, with its standard error. They differ if only part of a call holds the slot,
   * as with CPU and I/O.
   */
  waitLog: { value: number; error: number };
}

/** The point of its confidence interval at which a model is evaluated: lower bound, estimate or upper bound of capacity. */
export type ConfidenceBound = 'cautious' | 'likely' | 'hopeful';

export const BOUND_SIGNS: Record<ConfidenceBound, number> = { cautious: -1, likely: 0, hopeful: 1 };

/** Prior for `waitLog`, before any open-loop trial. */
export const WAIT_RATIO_PRIOR = { value: 0, error: 0.17 };

export type Routing = 'round-robin' | 'least-conn' | 'two-choices' | 'sticky';

export const getPausedShare = ({ pause }: Pick<ReplicaModel, 'pause'>): number => (pause ? pause.durationMs / pause.everyMs : 0);

/** Whether the bottleneck runs one call at a time, or is an event loop. */
export const isSerialModel = ({ slots, isShared }: ReplicaModel): boolean => isShared === true || slots < 1.5;
