import { randomBytes } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Analysis } from '../analysis/analysis.ts';
import { createUsageError, getErrorMessage } from '../core/errors.ts';
import { createSlug } from '../core/format.ts';
import type { RunInfo, RunRecord, ScenarioRecord, TrialRecord } from '../core/records.ts';
import { redactData } from '../core/secrets.ts';
import type { FleetSetup } from '../fleet/fleet.ts';
import { decodePhase, encodePhase } from './encoding.ts';
import { createDirectory, FileWriter } from './file-writer.ts';
import { Journal, recoverInterruptedTrial } from './journal.ts';
import { getJournalPath, getManifestPath, getRecordsPath, getReportPath, type RunManifest, serializeRecord } from './layout.ts';

const RESERVED_FILE_NAMES = ['run.json', 'journal.ndjson', 'records', 'configs', 'logs', 'report.html'];

export function requireUnusedRunDirectory(dir: string | undefined): void {
  const existingName = dir && RESERVED_FILE_NAMES.find((name) => existsSync(join(dir, name)));
  if (existingName)
    throw createUsageError(`${dir} already contains a run (${existingName}), and a run is never overwritten. Choose another --out.`);
}

function createRunDirectory(out: string | undefined, name: string): string {
  const timestamp = new Date().toISOString().slice(0, 19).replaceAll(':', '');
  for (let attempt = 1; ; attempt++) {
    const dir = out ?? join('results', `${timestamp}-${createSlug(name).slice(0, 60)}${attempt > 1 ? `-${attempt}` : ''}`);
    try {
      createDirectory(dir);
      // Exclusive create, so that two concurrent runs cannot share a directory.
      writeFileSync(getManifestPath(dir), '', { flag: 'wx' });
      return dir;
    } catch (error) {
      requireUnusedRunDirectory(out);
      if (out || !existsSync(getManifestPath(dir)))
        throw createUsageError(`${dir} cannot be written: ${getErrorMessage(error)}. Choose another --out.`);
    }
  }
}

/** Writes a run directory. The run is also kept in memory, so that results survive a full disk. */
export class RunWriter {
  readonly dir: string;
  readonly journal: Journal;
  /** `run.interrupted` stays true until `finish`, because SIGKILL gives no opportunity to set it. */
  readonly run: RunRecord;
  readonly analyses: Record<string, Analysis> = {};
  readonly #id = randomBytes(6).toString('hex');
  readonly #disk: FileWriter;
  #isFinished = false;

  constructor(out: string | undefined, name: string, info: RunInfo, onWriteFailure: (message: string) => void) {
    this.dir = createRunDirectory(out, name);
    this.#disk = new FileWriter(onWriteFailure);
    this.journal = new Journal(this.#disk, getJournalPath(this.dir));
    this.run = { ...info, interrupted: true, scenarios: [], configs: {} };
    this.saveManifest();
  }

  get isSaved(): boolean {
    return !this.#disk.hasFailed;
  }

  createLogSink(...subdirectories: string[]): FleetSetup['logs'] {
    return { directory: join(this.dir, 'logs', ...subdirectories), append: (path, text) => this.#disk.appendFile(path, text) };
  }

  addScenario(scenario: ScenarioRecord): void {
    this.run.scenarios.push(scenario);
    this.#disk.appendFile(getRecordsPath(this.dir, scenario.name), '');
    this.saveManifest();
  }

  beginTrial(scenario: string, arm: string, repeat: number, round: number): void {
    if (!this.#isFinished) this.journal.beginTrial({ run: this.#id, scenario, arm, repeat, round });
  }

  addTrial(scenario: string, trial: TrialRecord): void {
    if (this.#isFinished) return;
    const line = serializeRecord({ run: this.#id, ...trial, phases: trial.phases.map(encodePhase) });
    const arm = this.#getScenario(scenario).arms.find(({ name }) => name === trial.arm);
    // From the line, so that what is shown now is what a later report will show.
    arm?.trials.push({ ...trial, phases: JSON.parse(line).phases.map(decodePhase) });
    this.#disk.appendFile(getRecordsPath(this.dir, scenario), line);
    this.journal.clear();
  }

  addInvalidTrial(scenario: string, invalidTrial: ScenarioRecord['voided'][number]): void {
    if (this.#isFinished) return;
    this.journal.clear();
    this.#getScenario(scenario).voided.push(invalidTrial);
    this.saveManifest();
  }

  addAnalysis(scenario: string, analysis: Analysis): void {
    this.analyses[scenario] = analysis;
    this.saveManifest();
  }

  addConfig(name: string, text: string): void {
    this.run.configs[name] = text;
    this.#disk.replaceFile(join(this.dir, 'configs', name), text);
  }

  /** Saves the partial results of a trial in progress, then writes the final manifest. */
  finish(interrupted: boolean): void {
    const unfinished = recoverInterruptedTrial(this.journal.entries);
    if (unfinished) this.addTrial(unfinished.start.scenario, unfinished.trial);
    this.journal.clear();
    this.run.interrupted = interrupted;
    this.#isFinished = true;
    this.saveManifest();
  }

  addReport(html: string): void {
    this.#disk.replaceFile(getReportPath(this.dir), html);
  }

  #getScenario(name: string): ScenarioRecord {
    return this.run.scenarios.find((scenario) => scenario.name === name) as ScenarioRecord;
  }

  saveManifest(): void {
    const { configs: _configs, scenarios, ...info } = this.run;
    const counts = scenarios.map(({ name, arms }) => [name, arms.flatMap(({ trials }) => trials).length]);
    const manifest: RunManifest = {
      ...info,
      id: this.#id,
      scenarios: scenarios.map((scenario) => ({ ...scenario, arms: scenario.arms.map((arm) => ({ ...arm, trials: [] })) })),
      trialCounts: this.#isFinished ? Object.fromEntries(counts) : undefined,
      analyses: this.analyses,
    };
    this.#disk.replaceFile(getManifestPath(this.dir), `${JSON.stringify(redactData(manifest), null, 2)}\n`);
  }
}
