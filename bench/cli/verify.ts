// `plan --verify`: runs the planned fleets.

import type { Plan } from '../capacity/planner.ts';
import type { PlanVerification } from '../capacity/verification.ts';
import { evaluatePlans } from '../capacity/verification.ts';
import { createUsageError, EXIT } from '../core/errors.ts';
import type { Objectives, RunRecord } from '../core/records.ts';
import { createVerificationScenario } from '../scenarios/verify-plan.ts';
import { hashWorkload } from '../workload/types.ts';
import type { CommandRun } from './experiment.ts';
import { runCommand } from './experiment.ts';
import type { FinishedRun } from './finish.ts';
import type { ScenarioFlags } from './scenario-flags.ts';
import { createScenarioCommand } from './scenario-flags.ts';

const MAX_VERIFIED_REPLICAS = 32;

/** Nothing that a saved run says is ever executed: a user's server and calls must be named again. */
function requireSameSubject(run: RunRecord, { flags, experiment: { workload } }: CommandRun): void {
  const wasOwn = run.environment.server !== 'reference';
  if (wasOwn !== Boolean(flags.server ?? flags.image)) {
    const what = wasOwn
      ? 'your server. A saved command is never run, so name it again with --server or --image'
      : 'the reference server. Omit --server and --image';
    throw createUsageError(`this run measured ${what}, and pass the same --tool or --workload as in that run.`);
  }
  if ((workload && hashWorkload(workload)) !== run.settings.workload)
    throw createUsageError(
      'the workload differs from the one that this run measured, so it cannot verify the plan. Give the same --tool and --args, or the same --workload and data file.',
    );
}

/** `conclude` gets each plan's result by its name, and gives the exit code. */
export async function verifyPlannedFleets(
  run: RunRecord,
  plans: Plan[],
  request: { objective: Objectives; flags: ScenarioFlags & { rate: number }; given: string[] },
  conclude: (finished: FinishedRun, results: Map<string, PlanVerification>) => number,
): Promise<number> {
  const { objective, flags, given } = request;
  const runnable = plans.flatMap((plan) => (plan.status === 'planned' && plan.replicas <= MAX_VERIFIED_REPLICAS ? plan : []));
  if (runnable.length === 0) throw createUsageError(`--verify starts at most ${MAX_VERIFIED_REPLICAS} replicas. Verify a lower --rate.`);
  const runtime = flags.runtime === 'auto' && run.environment.runtime === 'local' && !flags.image ? 'local' : flags.runtime;
  const cpus = flags.cpus ?? (runtime === 'local' || flags.server ? undefined : run.environment.cpusPerReplica);
  const scenarios = new Map([['verify', createVerificationScenario(runnable, flags.rate)]]);
  const command = await createScenarioCommand(scenarios, { ...flags, routing: undefined, runtime, cpus }, objective, given);
  requireSameSubject(run, command);
  return runCommand(command, (finished) =>
    finished ? conclude(finished, evaluatePlans(runnable, finished.scenarios[0]?.arms ?? [], objective)) : EXIT.interrupted,
  );
}
