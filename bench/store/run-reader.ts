// Reads a run directory and rejects one whose files are inconsistent.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { createUsageError, ExitError, getErrorMessage } from '../core/errors.ts';
import { createSlug, formatCount } from '../core/format.ts';
import { parseJson } from '../core/json.ts';
import {
  type ArmRecord,
  FORMAT_VERSION,
  INTERRUPTED_NOTICE,
  type RunRecord,
  type ScenarioRecord,
  type TrialRecord,
} from '../core/records.ts';
import { decodePhase } from './encoding.ts';
import { migrateFormat1Run } from './format-1.ts';
import { decodeJournalEntry, recoverInterruptedTrial } from './journal.ts';
import { getJournalPath, getManifestPath, getRecordsPath, getReportPath, type RunManifest } from './layout.ts';

const createCorruptRunError = (path: string, reason: string): Error =>
  createUsageError(`the run is corrupt: ${path} ${reason}. Nothing was changed. Restore that file, or repeat the run.`);

/** Parses an NDJSON file. The text after the last newline is either empty or a possibly truncated line. */
function readNdjson(path: string) {
  if (!existsSync(path)) throw createCorruptRunError(path, 'is missing');
  const lines = readFileSync(path, 'utf8').split('\n');
  const unfinishedLine = lines.pop() ?? '';
  // An editor may have removed the trailing newline of a complete line.
  const isTruncated = unfinishedLine.trim() !== '' && parseJson(unfinishedLine) === undefined;
  const values = [...lines, ...(isTruncated ? [] : [unfinishedLine])].flatMap((line, index) => {
    const value = parseJson(line);
    if (line.trim() !== '' && typeof value !== 'object')
      throw createCorruptRunError(path, `is not a record file: line ${index + 1} is not a JSON object`);
    return value ? [value] : [];
  });
  return { values, isCut: isTruncated };
}

const isTrial = ({ phases }: Partial<TrialRecord>): boolean =>
  Array.isArray(phases) && phases.every((phase) => phase?.load?.counts && Array.isArray(phase.load.slices));

function readTrials(
  dir: string,
  manifest: RunManifest,
  { name, arms, leftOut }: ScenarioRecord,
): { trials: TrialRecord[]; isComplete: boolean } {
  const path = getRecordsPath(dir, name);
  const { values, isCut: isTruncated } = readNdjson(path);
  if (!values.every(isTrial)) throw createCorruptRunError(path, 'is not a record file of mcpscale');
  const trials = values.map((trial): TrialRecord => ({ ...trial, phases: trial.phases.map(decodePhase) }));
  const isFromThisRun = (trial: TrialRecord & { run?: string }): boolean =>
    trial.run === manifest.id && arms.some((arm) => arm.name === trial.arm);
  if (!trials.every(isFromThisRun)) throw createCorruptRunError(path, 'belongs to another run or scenario');
  const expected = manifest.trialCounts?.[name];
  if (expected !== undefined && trials.length !== expected) {
    throw createCorruptRunError(
      path,
      `${trials.length < expected ? 'is truncated' : 'has extra records'}: it has ${formatCount(trials.length, 'trial')}, expected ${expected}`,
    );
  }
  if (manifest.formatVersion > 1 || manifest.interrupted) return { trials, isComplete: true };
  // Format 1 has no trial counts and does not flag a killed run. A completed run has a trial for every arm, and a report.
  const hasRun = ({ name: arm }: ArmRecord): boolean =>
    trials.some((trial) => trial.arm === arm) || leftOut.some((skipped) => skipped.arm.startsWith(arm));
  const isComplete = !isTruncated && arms.every(hasRun);
  const report = existsSync(getReportPath(dir)) ? readFileSync(getReportPath(dir), 'utf8') : undefined;
  if (!isComplete && report !== undefined && !report.includes(INTERRUPTED_NOTICE)) throw createCorruptRunError(path, 'is truncated');
  return { trials, isComplete };
}

function readManifest(dir: string): RunManifest {
  const path = getManifestPath(dir);
  if (!existsSync(path)) throw createUsageError(`${dir} is not a run directory: it has no run.json. Pass a directory that mcpscale wrote.`);
  const manifest: RunManifest | undefined = parseJson(readFileSync(path, 'utf8'));
  if (typeof manifest?.formatVersion !== 'number') throw createCorruptRunError(path, 'is truncated, or is not from mcpscale');
  if (manifest.formatVersion > FORMAT_VERSION) {
    throw createUsageError(
      `${dir} has format version ${manifest.formatVersion}, and this mcpscale reads up to ${FORMAT_VERSION}. Upgrade mcpscale.`,
    );
  }
  return manifest;
}

function readJournal(dir: string, { id, trialCounts }: RunManifest): ReturnType<typeof recoverInterruptedTrial> {
  if (trialCounts || !existsSync(getJournalPath(dir))) return undefined;
  const unfinished = recoverInterruptedTrial(readNdjson(getJournalPath(dir)).values.map(decodeJournalEntry));
  if (unfinished && unfinished.start.run !== id) throw createCorruptRunError(getJournalPath(dir), 'belongs to another run');
  return unfinished;
}

function readConfigs(directory: string): Record<string, string> {
  const files = existsSync(directory) ? readdirSync(directory, { withFileTypes: true }).filter((file) => file.isFile()) : [];
  return Object.fromEntries(files.map(({ name }) => [name, readFileSync(join(directory, name), 'utf8')]));
}

function readRunDirectory(dir: string): { run: RunRecord; analyses: RunManifest['analyses'] } {
  const manifest = readManifest(dir);
  const unfinished = readJournal(dir, manifest);
  let { interrupted } = manifest;
  const scenarios = manifest.scenarios.map((scenario) => {
    const { trials, isComplete } = readTrials(dir, manifest, scenario);
    interrupted ||= !isComplete;
    const isSaved = trials.some(({ arm, repeat }) => arm === unfinished?.trial.arm && repeat === unfinished.trial.repeat);
    if (unfinished?.start.scenario === scenario.name && !isSaved) trials.push(unfinished.trial);
    // Runs saved before arms had ids are matched by the id that their name gives.
    return {
      ...scenario,
      arms: scenario.arms.map((arm) => ({
        ...arm,
        id: arm.id ?? createSlug(arm.name),
        trials: trials.filter((trial) => trial.arm === arm.name),
      })),
    };
  });
  const { analyses, id: _id, trialCounts: _counts, ...info } = manifest;
  const run = { ...info, interrupted, scenarios, configs: readConfigs(join(dir, 'configs')) };
  return { run: info.formatVersion === 1 ? migrateFormat1Run(run) : run, analyses };
}

/** `path` is the run directory, or its run.json or report.html. */
export function readRun(path: string): ReturnType<typeof readRunDirectory> & { dir: string } {
  const dir = ['run.json', 'report.html'].includes(basename(path)) ? dirname(path) : path;
  try {
    return { ...readRunDirectory(dir), dir };
  } catch (error) {
    throw error instanceof ExitError ? error : createCorruptRunError(dir, `cannot be read (${getErrorMessage(error)})`);
  }
}
