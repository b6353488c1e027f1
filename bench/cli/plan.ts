import type { Command } from 'commander';
import type { Routing } from '../capacity/model.ts';
import { parseObjectives, requireSearchableThresholds } from '../capacity/objectives.ts';
import { collectPlanNotes, createPlanTable, describePlanRequest, getPlanNotes } from '../capacity/plan-text.ts';
import { createPlanner, type Plan } from '../capacity/planner.ts';
import { findPlanning } from '../capacity/profile.ts';
import type { PlanVerification } from '../capacity/verification.ts';
import { createUsageError, EXIT } from '../core/errors.ts';
import { formatList } from '../core/format.ts';
import { removeDuplicates } from '../core/lists.ts';
import { readRun } from '../store/run-reader.ts';
import { getExplicitFlags, rejectFlags } from './explicit-flags.ts';
import type { FinishedRun } from './finish.ts';
import { getExitCode, printReportPath } from './finish.ts';
import { type ObjectiveFlags, parseObjectiveOptions, requireKnownTools } from './objective-flags.ts';
import type { ScenarioFlags } from './scenario-flags.ts';
import { printJson, printLine, printTable, printWrapped } from './terminal.ts';

const PLANNING_FLAGS = [
  '--json',
  '--rate',
  '--threshold',
  '--p99',
  '--max-errors',
  '--spare',
  '--zones',
  '--routing',
  '--clients',
  '--price',
];

interface PlanFlags extends ScenarioFlags, ObjectiveFlags {
  rate: number;
  spare: number;
  zones?: number;
  routing?: Routing;
  clients?: number;
  price?: number;
  verify?: boolean;
}

function printPlans(plans: Plan[], notes: string[], verified: Map<string, PlanVerification> | undefined): void {
  const { columns, rows } = createPlanTable(plans);
  const getVerificationVerdict = (index: number): string => verified?.get(plans[index]?.name ?? '')?.verdict ?? 'not run';
  printTable(
    verified
      ? { columns: [...columns, 'verified'], rows: rows.map((row, index) => [...row, getVerificationVerdict(index)]) }
      : { columns, rows },
  );
  printLine();
  for (const [name, { text }] of verified ?? []) printWrapped(`Verified, ${name}: ${text}`, '', '- ');
  for (const note of notes) printWrapped(note, '', '- ');
  if (!verified && plans.some(({ extrapolated }) => extrapolated)) {
    printWrapped(
      'This size is extrapolated, which cannot detect a shared bottleneck such as a database. Add --verify to run the planned fleets.',
      '',
      '- ',
    );
  }
}

function getPlanExitCode(plans: Plan[]): number {
  if (plans.every(({ status }) => status === 'none-will-do')) return EXIT.failed;
  return plans.some(({ status }) => status === 'planned') ? EXIT.ok : EXIT.inconclusive;
}

export default async function runPlanCommand(path: string, flags: PlanFlags, command: Command): Promise<number> {
  const explicitFlags = getExplicitFlags(command);
  const fleetFlags = explicitFlags.filter((flag) => !PLANNING_FLAGS.includes(flag));
  if (!flags.verify) rejectFlags(explicitFlags, fleetFlags, 'plan starts no fleet by default. Add --verify.');
  const { run } = readRun(path);
  const planning = findPlanning(run);
  if (!planning) throw createUsageError(`${path} has no capacity data. Measure with "mcpscale capacity" or "mcpscale run scaling".`);
  const objective = parseObjectiveOptions(flags, planning.objectives);
  requireSearchableThresholds(objective.thresholds);
  const tools = removeDuplicates(planning.subjects.flatMap(({ serviceTimes }) => serviceTimes.map(({ name }) => name)));
  if (tools.length > 0) requireKnownTools(objective.thresholds, tools);

  const objectives = parseObjectives(objective);
  const { rate: ratePerSec, spare, zones, clients, routing, price: pricePerReplicaHour } = flags;
  const question = { ratePerSec, spare, zones, clients, routing, pricePerReplicaHour };
  const plans = createPlanner(planning, objectives)(question);
  if (plans.length === 0)
    throw createUsageError(
      `--routing ${routing} does not apply to ${formatList(planning.subjects.map(({ name }) => name))}. Omit --routing.`,
    );
  const { subjects } = planning;
  const notes = collectPlanNotes(plans, subjects, objectives, question);
  function printAnswer(finished?: FinishedRun, verified?: Map<string, PlanVerification>): number {
    if (flags.json) {
      const summarizeModel = ({ subject }: Plan) => {
        const { model, check } = subjects.find(({ name }) => name === subject) ?? {};
        return { slots: model?.slots, maxPerSec: model?.maxPerSec, check };
      };
      const jsonPlans = plans.map((entry) => ({
        ...entry,
        obstacle: undefined,
        model: summarizeModel(entry),
        notes: getPlanNotes(entry),
        verified: verified?.get(entry.name),
      }));
      printJson({
        question: { ...question, ...objective },
        dir: finished?.dir,
        plans: jsonPlans,
        notes,
        diagnoses: subjects.flatMap(({ diagnoses }) => diagnoses),
      });
    } else {
      printWrapped(describePlanRequest(question, objectives, plans), '');
      printLine();
      printPlans(plans, notes, verified);
      if (finished) printReportPath(finished);
    }
    return finished ? getExitCode(finished) : getPlanExitCode(plans);
  }
  if (!flags.verify || !plans.some(({ status }) => status === 'planned')) return printAnswer();
  return (await import('./verify.ts')).verifyPlannedFleets(run, plans, { objective, flags, given: explicitFlags }, printAnswer);
}
