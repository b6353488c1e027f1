import type { Command } from 'commander';
import { CHECKS, runChecks } from '../check/checks.ts';
import { findClosestNames } from '../core/closest-names.ts';
import { createUsageError, EXIT } from '../core/errors.ts';
import type { CheckResult } from '../core/records.ts';
import { redactUrl } from '../core/secrets.ts';
import type { EnvironmentOptions } from '../runner/environment.ts';
import { RunEnvironment } from '../runner/environment.ts';
import type { ExperimentTarget } from '../runner/experiment.ts';
import { createRunInfo } from '../store/run-info.ts';
import { RunWriter, requireUnusedRunDirectory } from '../store/run-writer.ts';
import type { ExperimentFlags } from './experiment.ts';
import { parseEnvironmentOptions, parseTarget } from './experiment.ts';
import { getExplicitFlags, rejectFlags } from './explicit-flags.ts';
import type { FinishedRun } from './finish.ts';
import { createInterruptSignal, runUntilInterrupted } from './interruption.ts';
import { getDefaultObjectives } from './objective-flags.ts';
import { printError, printJson, printLine, printWrapped, progress } from './terminal.ts';
import { createDurationParser } from './value-parsers.ts';
import { parseWorkloadOptions } from './workload-options.ts';

const STATUS_STYLES = { pass: 'green', fail: 'red', warn: 'yellow', skip: 'dim' } as const;

/** Runs `callback` against two replicas behind round-robin, which exposes per-process state. */
async function runWithTwoReplicas<Value>(
  target: ExperimentTarget,
  options: EnvironmentOptions,
  callback: (url: string) => Promise<Value>,
): Promise<Value | undefined> {
  const signal = createInterruptSignal();
  await using environment = new RunEnvironment(options);
  await environment.start([target], progress);
  await using fleet = environment.createFleet(target, { protocol: 'mixed', routing: 'round-robin', replicas: 2 });
  async function runOnFleet(): Promise<Value> {
    await fleet.start();
    const value = await callback(fleet.url);
    fleet.signal.throwIfAborted();
    return value;
  }
  try {
    return await runUntilInterrupted(signal, runOnFleet());
  } catch (error) {
    throw await fleet.explain(error);
  }
}

const formatStatusCounts = (checks: CheckResult[]): string =>
  Object.keys(STATUS_STYLES)
    .map((status) => `${checks.filter((check) => check.status === status).length} ${status}`)
    .join(', ');

function printChecks(checks: CheckResult[]): void {
  for (const { id, status, evidence, fix } of checks) {
    printLine(`${status}  ${id}`, STATUS_STYLES[status]);
    printWrapped(evidence, '      ');
    if (status === 'fail' || status === 'warn') printWrapped(fix, '      ', 'Fix: ');
  }
  printLine(`\n${formatStatusCounts(checks)}`);
}

async function saveCheckRun(checks: CheckResult[], server: string, { out, label }: { out?: string; label?: string }): Promise<FinishedRun> {
  const { finishRun } = await import('./finish.ts');
  const environment = { runtime: 'none', balancer: 'none', server };
  const writer = new RunWriter(
    out,
    'check',
    createRunInfo({ label, seed: 0, objective: getDefaultObjectives(true), environment, settings: {} }),
    printError,
  );
  const failuresAndWarnings = (['fail', 'warn'] as const).flatMap((expectedStatus) =>
    checks.filter(({ status }) => status === expectedStatus),
  );
  const findings = [
    formatStatusCounts(checks),
    ...failuresAndWarnings.map(({ id, status, evidence, fix }) => `${id} (${status}): ${evidence}. ${fix}`),
  ].map((text) => ({ text }));
  const rows = checks.map(({ id, status, evidence }) => [id, status, evidence]);
  writer.addScenario({ name: 'check', question: 'Is the server ready for round-robin?', arms: [], leftOut: [], voided: [] });
  writer.addAnalysis('check', {
    findings,
    checks,
    tables: [{ title: 'All checks', columns: ['', 'result', 'evidence'], rows }],
    charts: [],
    claims: [],
  });
  writer.finish(false);
  return finishRun(writer);
}

function parseSkippedChecks(lists: string[] = []): string[] {
  const [ids, knownIds] = [lists.flatMap((list) => list.split(',')), CHECKS.map(({ id }) => id)];
  const unknownId = ids.find((id) => !knownIds.includes(id));
  if (unknownId !== undefined)
    throw createUsageError(`--skip: unknown check "${unknownId}". Did you mean ${findClosestNames(unknownId, knownIds, 1)}?`);
  return ids;
}

export default async function check(
  url: string | undefined,
  flags: ExperimentFlags & { replicaHeader: string; skip?: string[]; timeout: number; label?: string },
  command: Command,
): Promise<number> {
  const target = parseTarget(url, flags);
  const environment = parseEnvironmentOptions([target], { ...flags, runtime: 'auto' }, getExplicitFlags(command));
  if (!('url' in target))
    rejectFlags(getExplicitFlags(command), ['--replica-header'], 'mcpscale’s own balancer identifies the replicas that it starts.');
  if (flags.out === undefined) rejectFlags(getExplicitFlags(command), ['--label'], 'it requires --out.');
  requireUnusedRunDirectory(flags.out);
  const options = {
    workload: await parseWorkloadOptions(flags),
    replicaHeader: flags.replicaHeader.toLowerCase(),
    skipped: parseSkippedChecks(flags.skip),
  };
  const onCheck = (id: string): void =>
    progress.status(`${id}, with a timeout of ${createDurationParser(flags.timeout)} for each call (--timeout changes it)`);
  const checkTarget = (endpointUrl: string) =>
    runChecks({ ...target.access, url: endpointUrl, timeoutMs: flags.timeout }, { ...options, onCheck });
  const outcome = await ('url' in target
    ? checkTarget(target.url)
    : runWithTwoReplicas(target, { ...environment, balancer: 'auto', generatorLifetimeMs: 0 }, checkTarget));
  if (!outcome) return EXIT.interrupted;
  const { checks, wasAdmitted } = outcome;
  const saved = flags.out === undefined ? undefined : await saveCheckRun(checks, url ? redactUrl(url) : 'Your server', flags);
  if (flags.json) printJson({ dir: saved?.dir, checks });
  else printChecks(checks);
  if (checks.some(({ status }) => status === 'fail')) return EXIT.failed;
  return wasAdmitted && saved?.isSaved !== false ? EXIT.ok : EXIT.couldNotRun;
}
