// What a command hands to the runner, and what a procedure gets back from it.

import { createSlug } from '../core/format.ts';
import type { MetricsOutput } from '../core/output.ts';
import type { ArmRecord, LoadResult, Phase, PhasePurpose, Protocol, Tags } from '../core/records.ts';
import type { Fault } from '../fleet/faults.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { CustomServer, Topology } from '../fleet/topology.ts';
import type { PreflightResult } from '../generator/preflight.ts';
import type { LoadModel, LoadOverrides, LoadSpec, TrafficOptions } from '../generator/spec.ts';
import type { ProtocolEra } from '../mcp/detect.ts';
import type { ConnectionOptions } from './setup.ts';

/** A server that is already running, or one that the runner starts. A fleet with no `own` server runs the reference server. */
export type ExperimentTarget = { name: string; access: ConnectionOptions } & ({ url: string } | { own?: CustomServer });

/** A target with what its preflight found. The reference server needs no preflight for its own workloads. */
export type ProbedTarget = ExperimentTarget & { preflight?: PreflightResult };

interface ArmTraffic extends TrafficOptions {
  /** Where the clients differ from the topology's protocol. */
  era?: LoadSpec['era'];
  /** For steps that the preflight knew under another name. */
  baselines?: LoadSpec['baselines'];
  /** Clients get a token of this kind from the fleet's issuer. */
  tokenAlgorithm?: 'RS256' | 'ES256';
}

export type ArmLoad = ArmTraffic & LoadModel;
export type ArmLoadOverrides = LoadOverrides<ArmTraffic>;

export interface MeasureOptions {
  /** By default that follows from the load and the faults. */
  purpose?: PhasePurpose;
  faults?: Fault[];
  /** How long the load goes on after the last fault. */
  settleMs?: number;
  /** It gets the same arrivals as every other phase of the trial that says so. */
  sharesArrivals?: boolean;
  /** Leaves out CPU and memory. Docker engines before 25 take up to a second for each reading. */
  skipsUsage?: boolean;
  /** Receive each batch as it is recorded. */
  outputs?: MetricsOutput[];
  /** Ends the phase early, and not the trial. */
  stopSignal?: AbortSignal;
  /** Runs beside the load, from when its measured time begins, and gives figures. */
  alongside?(originEpochMs: number): Promise<Record<string, number>>;
  /** Figures to take when the calls have ended and the clients are still connected. */
  sample?(originEpochMs: number): Promise<Record<string, number>>;
  /** The same, once the clients have disconnected. */
  sampleAfterwards?(): Promise<Record<string, number>>;
}

/** A running target with its generators. */
export interface TrialContext<PhaseName extends string = string> {
  /** Absent for a URL. */
  fleet?: Fleet;
  /** How long the fleet took to become ready. */
  startMs?: number;
  /** From 0, among the arm's trials. */
  repeat: number;
  /** Sends the arm's load, with these changes, and records it as a phase. */
  measure(name: PhaseName, changes?: ArmLoadOverrides, options?: MeasureOptions): Promise<Phase>;
  /** The same, with no record: to warm up, or to find out what to measure. */
  send(changes: ArmLoadOverrides): Promise<LoadResult>;
  /** How many data rows the run has taken. It exceeds the size of the file once rows repeat. */
  getUsedRowCount(): number;
  /** The arm's load, for tools that run in this process. Absent where the target is not reachable from it. */
  localSpec: LoadSpec | undefined;
  signal: AbortSignal;
}

export interface TrialPlan<Value = unknown> {
  /** The name of the arm that its phases are recorded under. */
  arm: string;
  target: ProbedTarget;
  /** For a fleet. By default one replica with no balancer. */
  topology?: Topology;
  load: ArmLoad;
  purpose?: PhasePurpose;
  procedure(trial: TrialContext): Promise<Value>;
}

export interface ProgressReporter {
  /** Replaced by the next one on a terminal. */
  status(text: string): void;
  line(text: string): void;
}

export const SINGLE_REPLICA_TOPOLOGY: Topology = { protocol: 'mixed', routing: 'direct', replicas: 1 };

export const getProtocol = (era: ProtocolEra, issuesSessions: boolean): Protocol =>
  era === 'session' && !issuesSessions ? 'sessionless' : era;

/** The record of an arm that is one URL or one replica, under the newest revision that it supports. */
export function createDirectArm(name: string, { preflight }: ProbedTarget, tags: Tags = {}): ArmRecord {
  const protocol = getProtocol(preflight?.eras[0] ?? 'stateless', preflight?.issuesSessions ?? false);
  return { id: createSlug(name), name, protocol, routing: 'direct', replicas: 1, tags, trials: [] };
}
