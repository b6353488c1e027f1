// Turns scenarios into an experiment: selects their arms, warms each fleet, and runs each arm's procedure.

import { analyseScenario } from '../analysis/results.ts';
import { createSlug, formatNumber } from '../core/format.ts';
import { mapValues } from '../core/lists.ts';
import { describeProblem } from '../core/problem.ts';
import type { ArmRecord, Phase, Protocol } from '../core/records.ts';
import { isClosedLoop, mergeLoadOptions } from '../generator/spec.ts';
import type { ProtocolEra } from '../mcp/detect.ts';
import { getCandidateProtocols } from '../mcp/detect.ts';
import { countCompletedCalls, failedCalls, findMainPhase, isUsableTrial } from '../metrics/calls.ts';
import type { ArmLoadOverrides, ExperimentTarget, ProbedTarget, TrialContext } from '../runner/experiment.ts';
import { getProtocol } from '../runner/experiment.ts';
import type { Experiment, ExperimentRunner } from '../runner/runner.ts';
import { SCENARIOS } from './index.ts';
import { findSafeRate } from './safe-rate.ts';
import type { Arm, Scenario, Settings, Trial } from './scenario.ts';
import { selectArms } from './selection.ts';
import { echoWorkload } from './shared.ts';
import { warmUpUntilSteadyState } from './warm-up.ts';

const DEFAULT_WARMUP_CALL_COUNT = 100;
const WARMUP_TIMEOUT_MS = 10_000;
/** A user's tools may be slow or costly, so their warm-up is short. */
const USER_WARMUP_TIMEOUT_MS = 2000;
/** The default timeout is this many preflight calls, and at least `MIN_TIMEOUT_MS`. */
const TIMEOUT_PREFLIGHT_MULTIPLE = 10;
const MIN_TIMEOUT_MS = 1500;

export const PROTOCOLS_BY_FLAG: Record<ProtocolEra | 'auto', Protocol[]> = {
  auto: ['session', 'sessionless', 'stateless', 'mixed'],
  stateless: ['stateless'],
  session: ['session'],
};

export interface ScenarioRequest {
  scenarios: Map<string, Scenario>;
  target: ExperimentTarget;
  settings: Settings;
  protocol: ProtocolEra | 'auto';
  /** For all scenarios, or by name. */
  repeats?: number | Record<string, number>;
}

async function warmUpArm(arm: Arm, { workload }: Settings, { send }: TrialContext): Promise<void> {
  const { replicas } = arm.topology;
  const { tokenAlgorithm, era, clientHeader, meta } = arm.load;
  // Only these are taken from the arm's load.
  const cleared = mapValues(arm.load as unknown as Record<string, unknown>, () => undefined);
  const clients = { ...cleared, tokenAlgorithm, era, clientHeader, meta, concurrency: 8 * replicas };
  const maxArrivals = (arm.warmupCalls ?? DEFAULT_WARMUP_CALL_COUNT) * replicas;
  const durationMs = workload ? USER_WARMUP_TIMEOUT_MS : WARMUP_TIMEOUT_MS;
  if (maxArrivals > 0) await send({ ...clients, workload: workload ?? echoWorkload, durationMs, maxArrivals });
  if (arm.warmsUntilSteady) await warmUpUntilSteadyState((stepMs) => send({ ...clients, workload: arm.load.workload, durationMs: stepMs }));
}

/** A server that takes calls one at a time makes each client of a closed loop wait for all the others. */
function addTimeout(changes: ArmLoadOverrides, arm: Arm, { timeoutMs, givenTimeoutMs, trialCallsMs = [] }: Settings): ArmLoadOverrides {
  const load = mergeLoadOptions(arm.load, changes);
  const queueMs = isClosedLoop(load) && givenTimeoutMs === undefined ? 2 * load.concurrency * Math.max(0, ...trialCallsMs) : 0;
  const requestedMs = load.timeoutMs ?? timeoutMs;
  return { ...changes, timeoutMs: requestedMs && Math.max(requestedMs, queueMs) };
}

async function runArm(arm: Arm, settings: Settings, context: TrialContext): Promise<void> {
  const trial: Trial = {
    ...context,
    fleet: context.fleet as Trial['fleet'],
    settings,
    send: (changes) => context.send(addTimeout(changes, arm, settings)),
    measure: (name, changes = {}, options = {}) => context.measure(name, addTimeout(changes, arm, settings), options),
  };
  await warmUpArm(arm, settings, trial);
  await (arm.procedure ? arm.procedure(trial) : trial.measure('main', {}, { faults: arm.faults }));
}

function describeMainPhase({ name, load, problems }: Phase): string {
  if (problems.length > 0) return `inconclusive: ${problems.map(describeProblem).join(' ')}`;
  return `${formatNumber(countCompletedCalls(load))} calls, ${formatNumber(failedCalls(load))} failed${name === 'main' ? '' : `, in the phase "${name}"`}`;
}

async function runScenario(runner: ExperimentRunner, name: string, request: ScenarioRequest, target: ProbedTarget): Promise<void> {
  const { scenarios, protocol, repeats } = request;
  const scenario = scenarios.get(name) as Scenario;
  const { preflight, access } = target;
  const describeArms = (): ReturnType<typeof selectArms> =>
    selectArms(scenario, request.settings, {
      has: (need) => runner.environment.isAvailable(need),
      protocols:
        preflight && !request.settings.isReference
          ? preflight.eras.map((era) => getProtocol(era, preflight.issuesSessions))
          : PROTOCOLS_BY_FLAG[protocol],
      repeats: typeof repeats === 'object' ? repeats[name] : repeats,
      http2: access.http2,
    });
  const { arms: allArms, leftOut } = describeArms();
  const records = allArms.map(({ id, name: armName, topology: { protocol: armProtocol, routing, replicas }, tags = {} }): ArmRecord => {
    return { id: id ?? createSlug(armName), name: armName, protocol: armProtocol, routing, replicas, tags, trials: [] };
  });
  runner.beginScenario({ name, question: scenario.question, arms: records, leftOut });
  const { settings } = request;
  if (scenario.hasDefaultRate && settings.workload && !settings.ratePerSec && !settings.safeRatePerSec)
    settings.safeRatePerSec = await findSafeRate(runner, target, settings);
  // The arms are described again, since their rates depend on that.
  const plans = describeArms().arms.map((arm) => ({
    ...arm,
    arm: arm.name,
    target,
    roundCount: arm.trials,
    procedure: (context: TrialContext) => runArm(arm, settings, context),
  }));
  await runner.runRounds(plans, { describeTrial: ({ mainPhase }, phases) => describeMainPhase(findMainPhase(phases, mainPhase) as Phase) });
  // One disturbance of the host should not leave an arm with no usable trial. A search retries by itself.
  for (const [index, plan] of scenario.options?.includes('budget') ? [] : plans.entries()) {
    const trials = records[index]?.trials ?? [];
    if (trials.length === 0 || trials.some(isUsableTrial)) continue;
    runner.reporter.line(`${name}: ${plan.arm}: no usable trial, so it runs once more.`);
    await runner.runTrial(plan, plan.roundCount);
  }
  if (SCENARIOS.get(name) !== scenario) runner.writer.addAnalysis(name, analyseScenario(name, scenario, records, runner.writer.run));
}

export function createScenarioExperiment(request: ScenarioRequest): Omit<Experiment, 'label'> {
  const { scenarios, target, settings, protocol } = request;
  const { objective, workload, isReference, givenTimeoutMs, ...given } = settings;
  const names = [...scenarios.keys()];
  const hasDirectArm = [...scenarios.values()].some((scenario) =>
    scenario.arms(settings).some(({ topology }) => topology.routing === 'direct'),
  );
  const saved = Object.entries({ ...given, protocol, http2: target.access.http2 });
  return {
    name: names.length > 3 ? 'run' : names.join('-'),
    targets: [target],
    workload,
    objective,
    settings: Object.fromEntries(saved.flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]]))),
    preflight: {
      eras: getCandidateProtocols(protocol),
      allEras: true,
      timeoutMs: givenTimeoutMs,
      usesHttp1: isReference || !hasDirectArm,
      requiresReply: true,
    },
    async execute(runner, [probed]) {
      const trialCallsMs = probed?.preflight?.trialCallsMs;
      const defaultTimeoutMs = trialCallsMs && Math.round(Math.max(MIN_TIMEOUT_MS, TIMEOUT_PREFLIGHT_MULTIPLE * Math.max(...trialCallsMs)));
      const resolved = {
        ...settings,
        trialCallsMs,
        timeoutMs: givenTimeoutMs ?? defaultTimeoutMs,
        balancers: runner.environment.balancers,
      };
      for (const name of names) await runScenario(runner, name, { ...request, settings: resolved }, probed as ProbedTarget);
    },
  };
}
