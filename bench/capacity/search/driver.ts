// The I/O and clock interface of a capacity search. Tests implement it with a simulated server and clock.

import type { Phase } from '../../core/records.ts';
import type { LoadOverrides, TrafficOptions } from '../../generator/spec.ts';
import type { Workload } from '../../workload/types.ts';
import type { SearchPhase } from '../fit.ts';
import type { Objective } from '../objectives.ts';
import type { MeasuredFleet } from '../profile.ts';

export interface SearchDriver {
  /** Resolves when every call has ended, so the server's queue is empty between phases. `values` are saved with the phase. */
  measure(name: SearchPhase, load: LoadOverrides<TrafficOptions>, values?: Record<string, number>): Promise<Phase>;
  sleep(durationMs: number): Promise<unknown>;
  nowMs(): number;
  /** Whether the host's cores are full now. */
  isHostBusy?(): boolean;
  /** Whether the data file's rows have begun to repeat. */
  hasDataWrapped?(): boolean;
  /** Replaces the server with a new process. Absent for a URL. */
  restart?(): Promise<unknown>;
}

export interface SearchOptions {
  workload: Workload;
  objectives: Objective[];
  fleet: Pick<MeasuredFleet, 'routing' | 'clients' | 'replicas'>;
  /** On the driver's clock. */
  deadlineMs: number;
  /** Preflight call latency of each workload entry. */
  trialCallsMs?: number[];
  /** Upper limit on the call rate. */
  maxPerSec?: number;
  /** True for a server that may have other users: the rate at most doubles between steps. */
  isLive?: boolean;
  /** Duration of each open-loop trial, if the user set it. */
  trialMs?: number;
  /** The tools that the server marks as read-only, which may be probed with varied arguments. */
  readOnlyTools?: string[];
}
