import type { Command } from 'commander';
import { requireSearchableThresholds } from '../capacity/objectives.ts';
import { createUsageError } from '../core/errors.ts';
import { formatList } from '../core/format.ts';
import { summarizeTrial } from '../metrics/summary.ts';
import type { Scenario } from '../scenarios/scenario.ts';
import { filterScenarioNames, findScenarios } from '../scenarios/scenario-lookup.ts';
import { runCommand } from './experiment.ts';
import { getExplicitFlags } from './explicit-flags.ts';
import type { FinishedRun } from './finish.ts';
import { concludeRun } from './finish.ts';
import type { ObjectiveFlags } from './objective-flags.ts';
import { getDefaultObjectives, parseObjectiveOptions } from './objective-flags.ts';
import type { ScenarioFlags } from './scenario-flags.ts';
import { createScenarioCommand, requireEffectiveFlags } from './scenario-flags.ts';

function createJson({ dir, claims, gates, run, scenarios }: FinishedRun): object {
  const shown = scenarios.map(({ name, question, arms, findings, leftOut, voided, tables, error }) => ({
    ...{ name, question, findings, leftOut, voided, tables, error },
    arms: arms.map((arm) => ({ ...arm, trials: arm.trials.map((trial) => summarizeTrial(trial, dir)) })),
  }));
  const environment = { ...run.environment, ...run.machine, ...run.versions };
  return { dir, environment, interrupted: run.interrupted, scenarios: shown, claims, thresholds: gates };
}

export default async function runScenariosCommand(
  names: string[],
  flags: ScenarioFlags & ObjectiveFlags,
  command: Command,
): Promise<number> {
  const given = getExplicitFlags(command);
  const isOwnWork = Boolean(flags.server ?? flags.image ?? flags.tool ?? flags.workload);
  const scenarios = await findScenarios(names, isOwnWork);
  const acceptsFleetSizes = ({ options }: Scenario): boolean => options?.includes('fleet-sizes') === true;
  if ((flags.replicas?.length ?? 0) > 1 && ![...scenarios.values()].every(acceptsFleetSizes)) {
    const accepting = formatList(filterScenarioNames(acceptsFleetSizes));
    throw createUsageError(`only ${accepting} accepts a list of --replicas. Give one number, or run ${accepting} alone.`);
  }
  const unknownName = Object.keys(flags.repeats ?? {}).find((name) => !scenarios.has(name));
  if (unknownName)
    throw createUsageError(`--repeats names ${unknownName}, which is not in this run. It has ${formatList([...scenarios.keys()])}.`);
  requireEffectiveFlags(scenarios, given);
  const objective = parseObjectiveOptions(flags, getDefaultObjectives(isOwnWork));
  // A threshold such as 'max<2s' can only gate.
  if (![...scenarios.values()].some(({ options }) => options?.includes('thresholds') ?? true))
    requireSearchableThresholds(objective.thresholds);
  const scenarioCommand = await createScenarioCommand(scenarios, flags, objective, given);
  return runCommand(scenarioCommand, (finished) => concludeRun(finished, flags.json && createJson, () => {}));
}
