// What a section of a report is made of, as plain data.

import type { Protocol } from '../core/records.ts';
import type { KnownEstimate } from '../metrics/measured.ts';
import type { DataPoint } from '../metrics/statistics.ts';

export interface Finding {
  text: string;
  /** The numbers behind the text, by name. */
  figures?: Record<string, KnownEstimate>;
}

/** An arm has its protocol's colour everywhere. Numbers are for series that are not arms. */
export type SeriesColour = Protocol | 'redis' | 'failed' | number;

export interface BarChart {
  kind: 'bars';
  title: string;
  unit: string;
  rows: { label: string; colour: SeriesColour; value: number; low?: number; high?: number }[];
  /** A reference line across the bars. */
  rule?: { x: number; label: string };
}

export interface ChartSeries {
  label: string;
  colour: SeriesColour;
  /** A non-finite y leaves a gap in the line. */
  points: DataPoint[];
  marks?: 'none' | 'only';
}

export interface LineChart {
  kind: 'lines';
  title: string;
  xLabel: string;
  yLabel: string;
  series: ChartSeries[];
  logY?: boolean;
  /** Labels for x = 0, 1, 2 and so on. */
  xTicks?: string[];
  /** x is an integer, such as a replica count. */
  isXWhole?: boolean;
  /** The wall-clock time at x = 0, if x is in seconds. */
  originEpochMs?: number;
  shades?: { from: number; to: number; label: string }[];
  rule?: { y: number; label: string };
}

export type Chart = BarChart | LineChart;

export interface Table {
  title: string;
  columns: string[];
  rows: string[][];
}

/** A finding for the report's executive summary. */
export interface Headline extends Finding {
  /** The cost, gain or risk of going stateless. `answer` is for a run on a user's own server. */
  topic: 'cost' | 'gain' | 'risk' | 'answer';
  chart?: Chart;
  /** Part of the migration recommendation. Depending on `topic`, it follows "if", "you get" or "you must still". */
  clause?: string;
}
