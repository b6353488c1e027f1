import type { Command } from 'commander';
import { measureCapacity } from '../capacity/analysis.ts';
import type { Capacity } from '../capacity/estimate.ts';
import { createCapacityExperiment } from '../capacity/experiment.ts';
import type { Objective } from '../capacity/objectives.ts';
import { requireSearchableThresholds } from '../capacity/objectives.ts';
import { createUsageError, EXIT } from '../core/errors.ts';
import { redactData } from '../core/secrets.ts';
import { getCandidateProtocols } from '../mcp/detect.ts';
import { isLoopback } from '../mcp/endpoint.ts';
import type { ExperimentFlags } from './experiment.ts';
import { getGeneratorCount, parseTarget, runCommand } from './experiment.ts';
import { getExplicitFlags, rejectFlags } from './explicit-flags.ts';
import type { FinishedRun } from './finish.ts';
import { concludeRun, getExitCode, printTables } from './finish.ts';
import type { ObjectiveFlags } from './objective-flags.ts';
import { getDefaultObjectives, getToolNames, parseObjectiveOptions, requireKnownTools } from './objective-flags.ts';
import { printLine } from './terminal.ts';
import { requireWorkload } from './workload-options.ts';

interface CapacityFlags extends ExperimentFlags, ObjectiveFlags {
  budget: number;
  timeout: number;
  maxRate?: number;
  label?: string;
  repeatsIntended?: boolean;
}

function createCapacityJson(capacity: Capacity, objectives: Objective[]) {
  // A queue that grows without bound violates every objective, so the first one is named.
  if (capacity.bound === 'measured')
    return {
      capacityPerSec: capacity.perSec,
      estimatedPerSec: capacity.estimatedPerSec,
      range: capacity.range,
      bound: capacity.bound,
      limitedBy: (capacity.limitedBy ?? objectives[0])?.text,
    };
  if (capacity.bound === 'at-least')
    return { capacityPerSec: capacity.perSec, range: [capacity.perSec, null], bound: capacity.bound, limitedBy: null };
  if (capacity.bound === 'unreachable')
    return { capacityPerSec: 0, range: [0, 0], bound: capacity.bound, limitedBy: capacity.obstacle.objective.text };
  if (capacity.bound === 'unsustainable') return { capacityPerSec: 0, range: [0, 0], bound: capacity.bound, limitedBy: null };
  return { capacityPerSec: null, range: [0, capacity.atMostPerSec ?? null], bound: null, limitedBy: null };
}

function createJson({ dir, scenarios: [section], run }: FinishedRun): object {
  const { capacity = { bound: 'unknown' } as Capacity, objectives = [], subject } = measureCapacity(section?.arms ?? [], run) ?? {};
  const confirmation = subject?.confirmation;
  return {
    dir,
    ...createCapacityJson(capacity, objectives),
    confirmation: confirmation
      ? { ratePerSec: confirmation.perSec, durationMs: confirmation.trial.durationMs, wasRestarted: confirmation.wasRestarted }
      : null,
    modelMatched: subject?.check?.isMatch ?? null,
    diagnoses: redactData(subject?.diagnoses ?? []),
    findings: section?.findings,
    voided: section?.voided,
  };
}

function printDetails(finished: FinishedRun): void {
  printTables(finished);
  if (getExitCode(finished) === EXIT.ok) printLine(`\nTo size a fleet: mcpscale plan ${finished.dir} --rate N`);
}

export default async function runCapacityCommand(url: string | undefined, flags: CapacityFlags, command: Command): Promise<number> {
  const given = getExplicitFlags(command);
  const target = parseTarget(url, flags);
  const { maxRate: maxPerSec, budget: budgetMs, timeout: timeoutMs, protocol = 'auto', label } = flags;
  if (!('url' in target)) rejectFlags(given, ['--replica-header'], 'one replica is measured, with no balancer.');
  else if (!isLoopback(target.url) && maxPerSec === undefined)
    throw createUsageError(
      'a server on another machine needs --max-rate N: the maximum calls per second to send it. The search raises the load until an objective fails.',
    );
  const workload = { ...(await requireWorkload(flags)), ...(flags.repeatsIntended && { repeatsIntended: true }) };
  const objective = parseObjectiveOptions(flags, getDefaultObjectives(true));
  requireSearchableThresholds(objective.thresholds);
  requireKnownTools(objective.thresholds, getToolNames(workload));
  const options = {
    workload,
    objective,
    budgetMs,
    timeoutMs,
    maxPerSec,
    eras: getCandidateProtocols(protocol),
    generatorCount: getGeneratorCount(flags),
  };
  const experiment = { ...createCapacityExperiment(target, options), label };
  return runCommand({ experiment, flags, given, trialLimitMs: budgetMs }, (finished) =>
    concludeRun(finished, flags.json && createJson, printDetails),
  );
}
