import type { Command } from 'commander';
import { requireSearchableThresholds } from '../capacity/objectives.ts';
import { COMPARE_SCENARIO } from '../compare/analysis.ts';
import { createCompareExperiment } from '../compare/experiment.ts';
import { compareRuns, findConfigMismatches } from '../compare/saved-runs.ts';
import { createComparisonSection, formatComparisonTitle } from '../compare/view.ts';
import { createUsageError } from '../core/errors.ts';
import { removeDuplicates } from '../core/lists.ts';
import { redactUrl } from '../core/secrets.ts';
import { getCandidateProtocols } from '../mcp/detect.ts';
import { isLoopback } from '../mcp/endpoint.ts';
import { createRunInfo } from '../store/run-info.ts';
import { readRun } from '../store/run-reader.ts';
import { RunWriter, requireUnusedRunDirectory } from '../store/run-writer.ts';
import { ANALYSERS } from './analysers.ts';
import type { ExperimentFlags } from './experiment.ts';
import { createFleetTarget, createUrlTarget, runCommand } from './experiment.ts';
import { getExplicitFlags, rejectFlags } from './explicit-flags.ts';
import { concludeRun, type FinishedRun, finishRun } from './finish.ts';
import type { ObjectiveFlags } from './objective-flags.ts';
import { getDefaultObjectives, getToolNames, parseObjectiveOptions, requireKnownTools } from './objective-flags.ts';
import { printError, progress } from './terminal.ts';
import type { ComparisonTargetFlag } from './value-parsers.ts';
import { requireWorkload } from './workload-options.ts';

interface CompareFlags extends ExperimentFlags, ObjectiveFlags {
  subjects?: ComparisonTargetFlag[];
  label?: string[];
  tolerance: number;
  rate?: number;
  maxRate?: number;
  budget: number;
  rounds?: number;
  duration?: number;
  timeout: number;
}

const SAVED_RUN_FLAGS = ['--json', '--label', '--tolerance', '--out'];
const SINGLE_PROCESS_CAVEAT =
  'A load run measures one process, split into intervals that are treated as trials. They do not capture variance between processes, so for a CI gate compare live with --server or --url.';

/** Returns `labels` if any were given, or else `defaults` with an index appended to duplicates. */
function resolveLabels(labels: string[] = [], defaults: string[]): string[] {
  if (labels.length > 0 && labels.length !== defaults.length)
    throw createUsageError(`give one --label for each of the ${defaults.length} targets or runs, in the same order.`);
  if (labels.some((label) => label.trim() === '') || removeDuplicates(labels).length < labels.length)
    throw createUsageError('each --label must be unique and non-empty.');
  if (labels.length > 0) return labels;
  return defaults.map((name, index) => (defaults.indexOf(name) === defaults.lastIndexOf(name) ? name : `${name} ${index + 1}`));
}

function compareSavedRuns(paths: string[], { label, tolerance, out }: CompareFlags): { finished: FinishedRun; warnings: string[] } {
  requireUnusedRunDirectory(out);
  const runs = paths.map((path) => readRun(path).run);
  const names = resolveLabels(
    label,
    runs.map((run, index) => run.label ?? (paths[index] as string)),
  );
  const changes = compareRuns(
    runs.map((run, index) => ({ run, name: names[index] as string })),
    ANALYSERS,
    tolerance,
  );
  if (changes.length === 0)
    throw createUsageError('these runs have no arm with a valid trial in common. Compare runs of the same scenario, or load runs.');
  const [first, ...others] = runs as [(typeof runs)[number], ...typeof runs];
  const warnings = removeDuplicates(others.flatMap((other) => findConfigMismatches(first, other)));
  const {
    findings,
    remarks = [],
    tables = [],
    charts = [],
  } = createComparisonSection({ changes, baseline: names[0] as string, tolerance });
  const caveats = [
    ...(first.environment.runtime === 'none' ? [SINGLE_PROCESS_CAVEAT] : []),
    ...warnings.map((warning) => `Between the runs, ${warning}.`),
  ];
  const environment = { runtime: 'none', balancer: 'none', server: 'Saved runs' };
  const info = createRunInfo({
    label: formatComparisonTitle(names),
    seed: first.seed,
    objective: getDefaultObjectives(true),
    environment,
    settings: { tolerance },
  });
  const writer = new RunWriter(out, COMPARE_SCENARIO.name, { ...info, machine: first.machine }, printError);
  writer.addScenario({ ...COMPARE_SCENARIO, arms: [], leftOut: [], voided: [] });
  writer.addAnalysis(COMPARE_SCENARIO.name, {
    findings: findings.filter((finding) => finding !== undefined),
    remarks: [...remarks, ...caveats],
    tables,
    charts,
    changes,
    claims: [],
  });
  writer.finish(false);
  return { finished: finishRun(writer), warnings };
}

function concludeComparison(finished: FinishedRun | undefined, warnings: string[], json: boolean | undefined): number {
  for (const warning of warnings) progress.line(`warning: ${warning}.`);
  function createJson({ dir, run, scenarios }: FinishedRun): object {
    const { changes: figures = [], voided = [] } = scenarios[0] ?? {};
    const changes = figures.filter(({ verdict }) => verdict === 'regression' || verdict === 'improvement');
    return { dir, tolerance: run.settings.tolerance, changes, warnings, figures, voided };
  }
  return concludeRun(finished, json && createJson);
}

/** A command may hold credentials, so it is never a name. */
const getDefaultName = ({ kind, text }: ComparisonTargetFlag): string =>
  kind === 'server' ? 'server' : kind === 'url' && URL.canParse(text) ? redactUrl(text) : text;

async function compareLive(flags: CompareFlags, explicitFlags: string[]): Promise<number> {
  const { subjects = [], rate: ratePerSec, maxRate: maxPerSec, budget: budgetMs, protocol = 'auto' } = flags;
  const searches = flags.threshold !== undefined || flags.p99 !== undefined;
  if (!searches) rejectFlags(explicitFlags, ['--max-rate', '--max-errors'], 'it requires --threshold, which compares capacity too.');
  if (flags.rounds && !searches) rejectFlags(explicitFlags, ['--budget'], '--rounds sets the length.');
  const names = resolveLabels(flags.label, subjects.map(getDefaultName));
  const targets = subjects.map(({ kind, text }, index) =>
    kind === 'url'
      ? createUrlTarget(text, flags, names[index])
      : createFleetTarget({ ...flags, server: undefined, image: undefined, [kind]: text }, names[index]),
  );
  if (targets.some((target) => 'url' in target && !isLoopback(target.url)) && (!ratePerSec || (searches && !maxPerSec)))
    throw createUsageError('a server on another machine needs --rate N, and with --threshold also --max-rate N.');
  const workload = await requireWorkload(flags);
  const objective = parseObjectiveOptions(flags, getDefaultObjectives(true));
  requireSearchableThresholds(objective.thresholds);
  requireKnownTools(objective.thresholds, getToolNames(workload));
  const { tolerance, rounds: roundCount, duration: durationMs, timeout: timeoutMs } = flags;
  const options = {
    workload,
    objective,
    eras: getCandidateProtocols(protocol),
    tolerance,
    budgetMs,
    timeoutMs,
    roundCount,
    ratePerSec,
    maxPerSec,
    durationMs,
  };
  const command = {
    experiment: createCompareExperiment(targets, options),
    flags,
    given: explicitFlags,
    trialLimitMs: budgetMs + (durationMs ?? 0),
  };
  return runCommand(command, (finished) => concludeComparison(finished, [], flags.json));
}

export default async function runCompareCommand(paths: string[], flags: CompareFlags, command: Command): Promise<number> {
  const explicitFlags = getExplicitFlags(command);
  const { subjects = [] } = flags;
  if (Math.max(paths.length, subjects.length) < 2 || Math.min(paths.length, subjects.length) > 0)
    throw createUsageError('give two or more saved runs, or else two or more of --server, --image and --url. The first is the baseline.');
  if (paths.length > 0) {
    rejectFlags(
      explicitFlags,
      explicitFlags.filter((flag) => !SAVED_RUN_FLAGS.includes(flag)),
      'comparing saved runs sends no load.',
    );
    const { finished, warnings } = compareSavedRuns(paths, flags);
    return concludeComparison(finished, warnings, flags.json);
  }
  return compareLive(flags, explicitFlags);
}
