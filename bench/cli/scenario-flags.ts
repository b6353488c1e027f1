// What `run` and `plan --verify` share: from flags to a run of scenarios.

import { formatList } from '../core/format.ts';
import type { Objectives } from '../core/records.ts';
import type { BalancerName } from '../fleet/balancers/index.ts';
import { createScenarioExperiment, PROTOCOLS_BY_FLAG } from '../scenarios/experiment.ts';
import type { Scenario, ScenarioOption, Settings } from '../scenarios/scenario.ts';
import { selectArms } from '../scenarios/selection.ts';
import { slotPoolWorkload } from '../scenarios/shared.ts';
import type { CommandRun, ExperimentFlags } from './experiment.ts';
import { createFleetTarget, getGeneratorCount } from './experiment.ts';
import { rejectFlags } from './explicit-flags.ts';
import { getToolNames, requireKnownTools } from './objective-flags.ts';
import { progress } from './terminal.ts';
import { parseWorkloadOptions, requireWorkload } from './workload-options.ts';

/** No scenario has more phases of --duration in one trial. */
const MAX_PHASE_COUNT = 100;

export interface ScenarioFlags extends ExperimentFlags {
  balancer: BalancerName | 'auto';
  duration?: number;
  timeout?: number;
  full?: boolean;
  repeats?: number | Record<string, number>;
  replicas?: number[];
  rate?: number;
  budget?: number;
  routing?: string;
  grace?: number;
  preStop?: number;
  label?: string;
  onSessionLost?: Settings['onSessionLost'];
}

/** The flags that have an effect only in a scenario that declares one of these options. */
const OPTION_FLAGS: [ScenarioOption[], string[]][] = [
  [['replicas'], ['--replicas']],
  [['rate'], ['--rate']],
  [['duration'], ['--duration']],
  [
    ['thresholds', 'objectives'],
    ['--threshold', '--p99', '--max-errors'],
  ],
  [['budget'], ['--budget']],
  [['routing'], ['--routing']],
  [['grace'], ['--grace', '--pre-stop']],
  [['on-session-lost'], ['--on-session-lost']],
];

export function requireEffectiveFlags(scenarios: Map<string, Scenario>, given: string[]): void {
  for (const [options, optionFlags] of OPTION_FLAGS) {
    const flags = optionFlags.filter((flag) => given.includes(flag));
    if (flags.length === 0) continue;
    const ignoring = [...scenarios].flatMap(([name, scenario]) =>
      scenario.options?.every((option) => !options.includes(option)) ? name : [],
    );
    const reason = `${formatList(ignoring)} ${ignoring.length === 1 ? 'does' : 'do'} not use it`;
    if (ignoring.length === scenarios.size) rejectFlags(given, flags, `${reason}. Omit --routing.`);
    if (ignoring.length > 0) progress.line(`${formatList(flags)}: ${reason}.`);
    for (const [name, scenario] of scenarios)
      if (!scenario.options) progress.line(`warning: ${name} declares no "options", so it may not use ${formatList(flags)}.`);
  }
}

export async function createScenarioCommand(
  scenarios: Map<string, Scenario>,
  flags: ScenarioFlags,
  objective: Objectives,
  given: string[],
): Promise<CommandRun> {
  const target = createFleetTarget(flags);
  const isReference = (flags.server ?? flags.image) === undefined;
  const workload = await (isReference ? parseWorkloadOptions(flags) : requireWorkload(flags));
  const {
    replicas,
    rate: ratePerSec,
    duration: durationMs,
    timeout: timeoutMs,
    budget: budgetMs,
    full = false,
    protocol = 'auto',
    onSessionLost,
  } = flags;
  const routing = flags.routing as Settings['routing'];
  const settings: Settings = {
    replicas,
    ratePerSec,
    durationMs,
    timeoutMs,
    budgetMs,
    full,
    objective,
    workload,
    isReference,
    givenTimeoutMs: timeoutMs,
    routing,
    onSessionLost,
  };
  requireKnownTools(objective.thresholds, getToolNames(workload ?? slotPoolWorkload));
  const arms = [...scenarios.values()].flatMap(
    (scenario) => selectArms(scenario, settings, { has: () => true, protocols: PROTOCOLS_BY_FLAG[protocol] }).arms,
  );
  if (given.includes('--balancer') && arms.every(({ topology }) => topology.routing === 'direct'))
    progress.line('--balancer: no arm of this run has a balancer.');
  const comparesBalancers = [...scenarios.values()].some(({ options }) => options?.includes('balancers'));
  const experiment = createScenarioExperiment({ scenarios, target, settings, protocol, repeats: flags.repeats });
  return {
    experiment: { ...experiment, label: flags.label, settings: { ...experiment.settings, generators: String(getGeneratorCount(flags)) } },
    flags,
    given,
    trialLimitMs: (budgetMs ?? 0) + MAX_PHASE_COUNT * (durationMs ?? 0),
    fleetOptions: { balancer: flags.balancer, comparesBalancers, graceMs: flags.grace, preStopMs: flags.preStop },
    firstTopology: arms[0]?.topology,
  };
}
