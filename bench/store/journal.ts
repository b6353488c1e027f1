// Append-only journal of the trial in progress. A killed run loses only the batches that its generators had not yet sent.

import type { LoadStart, MetricsBatch, MetricsOutput } from '../core/output.ts';
import type { Phase, PhasePurpose, TrialRecord } from '../core/records.ts';
import { buildLoadResult, MAX_UNMERGED_BATCHES, mergeBatches } from '../generator/merge.ts';
import { count, countCompletedCalls } from '../metrics/calls.ts';
import { decodeBatch, decodePhase, encodeBatch, encodePhase } from './encoding.ts';
import type { FileWriter } from './file-writer.ts';
import { serializeRecord } from './layout.ts';

export interface TrialStart {
  run: string;
  scenario: string;
  arm: string;
  repeat: number;
  round?: number;
}

export type JournalEntry =
  { trial: TrialStart } | { begun: { name: string; purpose: PhasePurpose; load: LoadStart } } | { batch: MetricsBatch } | { phase: Phase };

function formatEntry(entry: JournalEntry): string {
  if ('phase' in entry) return serializeRecord({ phase: encodePhase(entry.phase) });
  return serializeRecord('batch' in entry ? { batch: encodeBatch(entry.batch) } : entry);
}

export function decodeJournalEntry(entry: JournalEntry): JournalEntry {
  if ('phase' in entry) return { phase: decodePhase(entry.phase) };
  return 'batch' in entry ? { batch: decodeBatch(entry.batch) } : entry;
}

const extractBatches = (entries: JournalEntry[]): MetricsBatch[] => entries.flatMap((entry) => ('batch' in entry ? entry.batch : []));

/** In-flight calls have no outcome and are counted separately as `unfinished`. */
function recoverUnfinishedPhase(entries: JournalEntry[]): Phase[] {
  const sinceLastPhase = entries.slice(entries.findLastIndex((entry) => 'phase' in entry) + 1);
  const [begun] = sinceLastPhase.flatMap((entry) => ('begun' in entry ? entry.begun : []));
  const measured = begun && buildLoadResult(begun.load, extractBatches(sinceLastPhase));
  if (!measured || countCompletedCalls(measured) === 0) return [];
  const counts = {
    ...measured.counts,
    due: countCompletedCalls(measured),
    unfinished: count(measured, 'due') - countCompletedCalls(measured),
  };
  const emptyReadings = { faults: [], usage: {}, hostBusyShare: 0, values: {} };
  return [{ name: begun.name, purpose: begun.purpose, load: { ...measured, counts }, ...emptyReadings, problems: [{ kind: 'cut-short' }] }];
}

/** Rebuilds a partial trial from journal `entries`. Returns undefined if they contain no measurements. */
export function recoverInterruptedTrial(entries: JournalEntry[]): { start: TrialStart; trial: TrialRecord } | undefined {
  const [first] = entries;
  const phases = [...entries.flatMap((entry) => ('phase' in entry ? entry.phase : [])), ...recoverUnfinishedPhase(entries)];
  if (!first || !('trial' in first) || phases.length === 0) return undefined;
  const { arm, repeat, round = repeat } = first.trial;
  return { start: first.trial, trial: { arm, repeat, round, phases, isCutShort: true } };
}

export class Journal {
  entries: JournalEntry[] = [];

  constructor(
    private readonly disk: FileWriter,
    private readonly path: string,
  ) {}

  beginTrial(trial: TrialStart): void {
    this.#rewriteEntries([{ trial }]);
  }

  createOutput(name: string, purpose: PhasePurpose): MetricsOutput {
    return { start: (load) => this.#appendEntry({ begun: { name, purpose, load } }), add: (batch) => this.#addBatch(batch), stop() {} };
  }

  addPhase(phase: Phase): void {
    this.#appendEntry({ phase });
    this.dropUnfinishedPhase();
  }

  dropUnfinishedPhase(): void {
    this.entries = this.entries.filter((entry) => 'trial' in entry || 'phase' in entry);
  }

  /** Called once the trial is saved or invalidated. Later batches from an aborted trial are dropped. */
  clear(): void {
    this.entries = [];
    this.disk.removeFile(this.path);
  }

  #appendEntry(entry: JournalEntry): void {
    if (this.entries.length === 0) return;
    this.entries.push(entry);
    this.disk.appendFile(this.path, formatEntry(entry));
  }

  #addBatch(batch: MetricsBatch): void {
    this.#appendEntry({ batch });
    const batches = extractBatches(this.entries);
    if (batches.length >= MAX_UNMERGED_BATCHES)
      this.#rewriteEntries([...this.entries.filter((entry) => !('batch' in entry)), { batch: mergeBatches(batches) }]);
  }

  #rewriteEntries(entries: JournalEntry[]): void {
    this.entries = entries;
    this.disk.replaceFile(this.path, entries.map(formatEntry).join(''));
  }
}
