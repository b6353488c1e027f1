// Web Worker that simulates fleets for the planner panel, off the main thread.

import type { Table } from '../../analysis/content.ts';
import { parseObjectives, requireSearchableThresholds } from '../../capacity/objectives.ts';
import { collectPlanNotes, createPlanTable, describePlanRequest } from '../../capacity/plan-text.ts';
import { createPlanner, type Plan, type PlanRequest } from '../../capacity/planner.ts';
import type { PlanningData } from '../../capacity/profile.ts';
import { getErrorMessage } from '../../core/errors.ts';
import { formatList } from '../../core/format.ts';

export interface PlannerRequest {
  planning: PlanningData;
  thresholds: string[];
  question: PlanRequest;
}

export type PlannerResponse = { heading: string; table: Table; notes: string[] } | { mistake: string };

/** Reused until the thresholds change, because the planner memoizes its simulations. */
let cachedPlanner: { key: string; planner: (question: PlanRequest) => Plan[] } | undefined;

function handlePlannerRequest({ planning, thresholds, question }: PlannerRequest): PlannerResponse {
  requireSearchableThresholds(thresholds);
  const objectives = parseObjectives({ ...planning.objectives, thresholds });
  const tools = [...new Set(planning.subjects.flatMap(({ serviceTimes }) => serviceTimes.map(({ name }) => name)))];
  const unknownToolObjective = objectives.find(({ tool }) => tool !== undefined && !tools.includes(tool));
  if (unknownToolObjective)
    return { mistake: `Objectives: "${unknownToolObjective.tool}" was not measured. This run has ${formatList(tools)}.` };
  const key = thresholds.join();
  if (cachedPlanner?.key !== key) cachedPlanner = { key, planner: createPlanner(planning, objectives) };
  const plans = cachedPlanner.planner(question);
  return {
    heading: describePlanRequest(question, objectives, plans),
    table: createPlanTable(plans),
    notes: collectPlanNotes(plans, planning.subjects, objectives, question),
  };
}

addEventListener('message', ({ data }: MessageEvent<PlannerRequest>) => {
  try {
    postMessage(handlePlannerRequest(data));
  } catch (error) {
    postMessage({ mistake: getErrorMessage(error).replace('--threshold', 'Objectives:') });
  }
});
