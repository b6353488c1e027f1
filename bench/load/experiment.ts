import type { Objectives } from '../core/records.ts';
import type { Load } from '../generator/spec.ts';
import { getClientCount, isClosedLoop } from '../generator/spec.ts';
import type { ProtocolEra } from '../mcp/detect.ts';
import type { ExperimentTarget, MeasureOptions, ProbedTarget } from '../runner/experiment.ts';
import { createDirectArm } from '../runner/experiment.ts';
import type { Experiment } from '../runner/runner.ts';

export interface LoadOptions {
  load: Load;
  objective: Objectives;
  eras: ProtocolEra[];
  /** Called just before the load, with the signal of the user's interruption. */
  createMeasureOptions(interruptSignal: AbortSignal): MeasureOptions;
}

function describePace(load: Load): string {
  if (isClosedLoop(load)) return `concurrency ${load.concurrency}`;
  return `rate ${'stages' in load ? JSON.stringify(load.stages) : load.ratePerSec}`;
}

/** One trial with one phase. */
export const createLoadExperiment = (
  target: ExperimentTarget,
  { load, objective, eras, createMeasureOptions }: LoadOptions,
): Experiment => ({
  name: 'load',
  targets: [target],
  workload: load.workload,
  objective,
  settings: { pace: describePace(load), durationMs: load.durationMs, clients: getClientCount(load) },
  preflight: { eras, timeoutMs: load.timeoutMs },
  async execute(runner, targets) {
    const probed = targets[0] as ProbedTarget;
    const { run, dir } = runner.writer;
    run.settings.protocol = probed.preflight?.eras[0] as ProtocolEra;
    runner.beginScenario({
      name: 'load',
      question: 'How does the server perform under this load?',
      arms: [createDirectArm('load', probed, { gated: true })],
    });
    runner.reporter.line(
      `Target: ${run.environment.server}. Protocol: ${run.settings.protocol} (--protocol changes it). Saving to ${dir}.`,
    );
    const options = createMeasureOptions(runner.signal);
    await runner.runTrial({ arm: 'load', target: probed, load, procedure: ({ measure }) => measure('main', {}, options) }, 0);
    run.abortedBy = options.stopSignal?.reason;
  },
});
