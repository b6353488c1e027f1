// File layout of a run directory. See docs/formats.md.
import { join } from 'node:path';
import type { Analysis } from '../analysis/analysis.ts';
import { createSlug } from '../core/format.ts';
import type { RunInfo, ScenarioRecord } from '../core/records.ts';
import { redactData } from '../core/secrets.ts';

/** run.json: everything but the trials, which are in records/. */
export interface RunManifest extends RunInfo {
  /** Stored in each trial record, to detect records from another run. */
  id: string;
  scenarios: ScenarioRecord[];
  /** Trial count per scenario. Written when the run ends, to detect later truncation. */
  trialCounts?: Record<string, number>;
  /** Saved analyses of user-defined scenarios, because `report` never executes their code. */
  analyses: Record<string, Analysis>;
}

export const getManifestPath = (dir: string): string => join(dir, 'run.json');

export const getJournalPath = (dir: string): string => join(dir, 'journal.ndjson');

export const getReportPath = (dir: string): string => join(dir, 'report.html');

export const getRecordsPath = (dir: string, scenario: string): string => join(dir, 'records', `${createSlug(scenario)}.ndjson`);

/** Six significant digits keep the files small. Integers are unchanged, and values above 1e6, such as timestamps, round to integers. */
const roundNumber = (_key: string, value: unknown): unknown =>
  typeof value === 'number' && !Number.isInteger(value) ? (value > 1e6 ? Math.round(value) : Number(value.toPrecision(6))) : value;

export const serializeRecord = (record: object): string => `${JSON.stringify(redactData(record), roundNumber)}\n`;
