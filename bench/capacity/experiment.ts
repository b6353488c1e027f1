import type { ProtocolEra } from '../mcp/detect.ts';
import type { ExperimentTarget, ProbedTarget } from '../runner/experiment.ts';
import { createDirectArm } from '../runner/experiment.ts';
import type { Experiment } from '../runner/runner.ts';
import type { SearchRequest } from './search/procedure.ts';
import { createSearchTrial } from './search/procedure.ts';

/** Of the budget, for the report and the cleanup. */
const SHUTDOWN_MS = 3000;

/** `budgetMs` counts from when the command started, which is the zero of `performance.now()`. */
export function createCapacityExperiment(
  target: ExperimentTarget,
  options: Omit<SearchRequest, 'deadlineMs'> & { budgetMs: number; eras: ProtocolEra[] },
): Omit<Experiment, 'label'> {
  const { workload, objective, budgetMs, timeoutMs, eras, maxPerSec } = options;
  const shutdownMs = Math.min(SHUTDOWN_MS, budgetMs / 10);
  return {
    name: 'capacity',
    targets: [target],
    workload,
    objective,
    settings: { budgetMs, ...(maxPerSec && { maxPerSec }) },
    preflight: { eras, timeoutMs, requiresReply: true },
    deadlineMs: budgetMs - shutdownMs / 3,
    async execute(runner, targets) {
      const probed = targets[0] as ProbedTarget;
      const arm = createDirectArm('capacity', probed);
      runner.beginScenario({ name: 'capacity', question: 'What is the highest rate that meets the objectives?', arms: [arm] });
      await runner.runTrial(
        createSearchTrial(arm.name, probed, { ...options, deadlineMs: budgetMs - shutdownMs, confirms: true }, runner.reporter),
        0,
      );
    },
  };
}
