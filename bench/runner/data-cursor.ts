// Hands out the rows of a data file, so that no phase measures a cache that an earlier one filled.

import type { ArrivalCounts, RowOffsets } from '../generator/spec.ts';
import { MAX_PROBE_ATTEMPTS } from '../mcp/probe-retry.ts';

/** Counts of rows taken: by measured calls from the start of the file, and by all others from its end. */
export interface RowCounts {
  measured: number;
  unmeasured: number;
}

/**
 * Warm-ups take rows from the end, so that however many each subject needs, all trials of one round measure the same rows. A round
 * begins after the last row that any earlier trial took.
 */
export class DataCursor {
  readonly #highest: RowCounts = { measured: 0, unmeasured: MAX_PROBE_ATTEMPTS };
  readonly #roundStarts = new Map<string, RowCounts>();

  get usedRowCount(): number {
    return this.#highest.measured + this.#highest.unmeasured;
  }

  /** Returns the trial's own position. */
  beginTrial(roundKey: string): RowCounts {
    return { ...this.#roundStarts.getOrInsert(roundKey, { ...this.#highest }) };
  }

  advance(position: RowCounts, { arrivals, warmupArrivals }: ArrivalCounts, isMeasured: boolean): void {
    position[isMeasured ? 'measured' : 'unmeasured'] += arrivals;
    position.unmeasured += warmupArrivals;
    for (const key of ['measured', 'unmeasured'] as const) this.#highest[key] = Math.max(this.#highest[key], position[key]);
  }
}

export const getRowOffsets = ({ measured, unmeasured }: RowCounts, isMeasured: boolean): RowOffsets =>
  isMeasured ? { first: measured, step: 1, warmup: -unmeasured } : { first: -1 - unmeasured, step: -1, warmup: -unmeasured };
