import type { Command } from 'commander';
import { createUsageError } from '../core/errors.ts';
import { registerPublicNames } from '../core/secrets.ts';
import { diagnoseLoad } from '../diagnose/failures.ts';
import { isClosedLoop } from '../generator/spec.ts';
import { createLoadExperiment } from '../load/experiment.ts';
import { getCandidateProtocols } from '../mcp/detect.ts';
import { getPhasesIncludingExcluded } from '../metrics/calls.ts';
import { summarizePhase } from '../metrics/summary.ts';
import type { MeasureOptions } from '../runner/experiment.ts';
import { MAX_FAULT_WAIT_MS } from '../runner/phase.ts';
import { createAbortMonitor } from './abort.ts';
import { parseHttpUrl } from './auth-options.ts';
import { AFTER_COMMAND_MS, createShellCommandFault } from './during.ts';
import { parseTarget, runCommand } from './experiment.ts';
import { getExplicitFlags } from './explicit-flags.ts';
import type { FinishedRun } from './finish.ts';
import { concludeRun } from './finish.ts';
import type { LoadFlags } from './load-flags.ts';
import { parseLoadOptions } from './load-flags.ts';
import { getDefaultObjectives, getToolNames, parseObjectiveOptions, requireKnownTools } from './objective-flags.ts';
import { createProgressOutput } from './progress-line.ts';
import { startScraping } from './scrape.ts';
import { requireWorkload } from './workload-options.ts';

function createJson({ scenarios, gates, dir, run }: FinishedRun): object {
  const phase = getPhasesIncludingExcluded(scenarios[0]?.arms[0])[0];
  const thresholds = gates.map(({ scenario: _scenario, arm: _arm, ...result }) => result);
  return {
    dir,
    ...(phase && summarizePhase(phase, dir)),
    thresholds,
    diagnoses: phase ? diagnoseLoad(phase.load) : [],
    abortedBy: run.abortedBy,
    voided: scenarios[0]?.voided,
  };
}

export default async function runLoadCommand(url: string | undefined, flags: LoadFlags, command: Command): Promise<number> {
  const target = parseTarget(url, flags);
  const workload = await requireWorkload(flags);
  const { timeout: timeoutMs, during, abortOn: abortRules = [] } = flags;
  const objective = parseObjectiveOptions(flags, { ...getDefaultObjectives(true), p99Ms: timeoutMs });
  // A gate must not pass because of a recovery that the official clients do not make.
  const onSessionLost = flags.onSessionLost ?? (objective.isGate ? 'never' : 'reopen');
  const load = parseLoadOptions({ ...flags, onSessionLost }, workload);
  if (during?.trim() === '') throw createUsageError('--during cannot be empty.');
  requireKnownTools([...objective.thresholds, ...abortRules], getToolNames(workload));
  registerPublicNames(abortRules);
  if (flags.scrape !== undefined && !('url' in target))
    throw createUsageError('--scrape requires a URL. The CPU and memory of a server that mcpscale starts are read directly.');

  const abort = createAbortMonitor(abortRules);
  const metrics = flags.metricsPort && !flags.dryRun ? [await (await import('./metrics.ts')).serveMetrics(flags.metricsPort)] : [];
  const scrape =
    flags.scrape === undefined || flags.dryRun ? {} : await startScraping(parseHttpUrl(flags.scrape, '--scrape'), target.access);
  const createMeasureOptions = (interruptSignal: AbortSignal): MeasureOptions => ({
    ...scrape,
    outputs: [createProgressOutput(), abort.output, ...metrics],
    stopSignal: abort.signal,
    faults: during ? [createShellCommandFault(during, interruptSignal, AbortSignal.any([interruptSignal, abort.signal]))] : [],
    settleMs: AFTER_COMMAND_MS,
    purpose: during && !isClosedLoop(load) ? 'latency' : undefined,
  });
  const experiment = {
    ...createLoadExperiment(target, { load, objective, eras: getCandidateProtocols(flags.protocol), createMeasureOptions }),
    label: flags.label,
  };
  const trialLimitMs = flags.warmup + load.durationMs + (during ? MAX_FAULT_WAIT_MS : 0) + timeoutMs;
  return runCommand({ experiment, flags, given: getExplicitFlags(command), trialLimitMs }, (finished) =>
    concludeRun(finished, flags.json && createJson),
  );
}
