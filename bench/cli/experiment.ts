// From the flags that all measuring commands share to a finished run.

import { createUsageError } from '../core/errors.ts';
import { registerPublicNames } from '../core/secrets.ts';
import type { RuntimeName } from '../fleet/runtime.ts';
import type { Topology } from '../fleet/topology.ts';
import type { ProtocolEra } from '../mcp/detect.ts';
import type { EnvironmentOptions } from '../runner/environment.ts';
import type { ExperimentTarget } from '../runner/experiment.ts';
import { SINGLE_REPLICA_TOPOLOGY } from '../runner/experiment.ts';
import type { Experiment } from '../runner/runner.ts';
import { runExperiment } from '../runner/runner.ts';
import { validateRuntimeOptions } from '../runner/setup.ts';
import { parseAuthOptions, parseEndpoint } from './auth-options.ts';
import { rejectFlags } from './explicit-flags.ts';
import type { FinishedRun } from './finish.ts';
import { finishRun } from './finish.ts';
import { createInterruptSignal } from './interruption.ts';
import type { ServerFlags } from './server-options.ts';
import { parseServerOptions } from './server-options.ts';
import { printError, progress } from './terminal.ts';
import type { WorkloadFlags } from './workload-options.ts';

/** For pods to start, sessions to open and the last calls to end. */
const GENERATOR_MARGIN_MS = 900_000;

export interface ExperimentFlags extends WorkloadFlags, ServerFlags {
  runtime: RuntimeName | 'auto';
  context?: string;
  dryRun?: boolean;
  cpus?: number;
  network?: string;
  workers: number;
  generators?: number;
  seed: number;
  out?: string;
  protocol?: ProtocolEra | 'auto';
  replicaHeader?: string;
}

export const getGeneratorCount = ({ generators, workers }: ExperimentFlags): number => generators ?? workers;

export function createUrlTarget(text: string, flags: WorkloadFlags, name = ''): ExperimentTarget {
  const { url, ...access } = parseEndpoint(text, flags);
  return { name, url, access };
}

export const createFleetTarget = (flags: WorkloadFlags & ServerFlags, name = ''): ExperimentTarget => ({
  name,
  own: parseServerOptions(flags),
  access: parseAuthOptions(flags),
});

/** A URL, or the server in --server or --image. */
export function parseTarget(url: string | undefined, flags: WorkloadFlags & ServerFlags): ExperimentTarget {
  if ((url === undefined) === ((flags.server ?? flags.image) === undefined))
    throw createUsageError('give either a URL, or --server "COMMAND" or --image IMAGE to have the server started.');
  return url === undefined ? createFleetTarget(flags) : createUrlTarget(url, flags);
}

/** Refuses flags that these targets give no effect. `given` names the flags that the user wrote. */
export function parseEnvironmentOptions(
  targets: ExperimentTarget[],
  flags: ExperimentFlags,
  given: string[],
): Omit<EnvironmentOptions, 'generatorLifetimeMs'> {
  const fleets = targets.flatMap((target) => ('url' in target ? [] : target));
  const { context, network, cpus, http2, generators, dryRun } = flags;
  const runtime = fleets.length === 0 && generators ? 'kubernetes' : flags.runtime;
  if (!fleets.some(({ own }) => own)) rejectFlags(given, ['--path', '--env', '--ready'], 'it requires --server or --image.');
  if (fleets.length === 0) {
    rejectFlags(given, ['--runtime', '--balancer', '--cpus', '--network'], 'it requires --server or --image.');
    if (!generators) rejectFlags(given, ['--context', '--dry-run'], 'with a URL it requires --generators N.');
  } else if (runtime !== 'kubernetes') rejectFlags(given, ['--generators', '--dry-run'], 'use it with --runtime kubernetes.');
  if (network && (runtime === 'kubernetes' || !fleets.some(({ own }) => own && 'image' in own.launch)))
    throw createUsageError('--network requires --image, in Docker.');
  for (const { own } of fleets.length > 0 ? fleets : [{ own: undefined }])
    validateRuntimeOptions({ runtime, context: context ?? (dryRun ? 'none' : undefined), own });
  return { runtime, context, network, cpus, http2, generatorCount: getGeneratorCount(flags) };
}

export interface CommandRun {
  experiment: Experiment;
  flags: ExperimentFlags;
  given: string[];
  /** The longest that one trial may take. */
  trialLimitMs: number;
  /** For fleets of several replicas. */
  fleetOptions?: Pick<EnvironmentOptions, 'balancer' | 'comparesBalancers' | 'graceMs' | 'preStopMs'>;
  /** What --dry-run prints the manifests of. */
  firstTopology?: Topology;
}

/** Resolves to the exit code that `conclude` gives. */
export async function runCommand(command: CommandRun, conclude: (finished: FinishedRun | undefined) => number): Promise<number> {
  const { experiment, flags, given, trialLimitMs, fleetOptions, firstTopology = SINGLE_REPLICA_TOPOLOGY } = command;
  const environment = {
    ...parseEnvironmentOptions(experiment.targets, flags, given),
    ...fleetOptions,
    generatorLifetimeMs: trialLimitMs + GENERATOR_MARGIN_MS,
  };
  registerPublicNames(experiment.objective.thresholds);
  if (flags.dryRun) return (await import('./dry-run.ts')).printManifests(experiment.targets, firstTopology, environment, flags.json);
  const { seed, out, replicaHeader } = flags;
  const options = {
    ...environment,
    seed,
    out,
    replicaHeader: replicaHeader?.toLowerCase(),
    signal: createInterruptSignal(),
    reporter: progress,
    onWriteFailure: printError,
  };
  return conclude(await runExperiment(experiment, options, finishRun));
}
