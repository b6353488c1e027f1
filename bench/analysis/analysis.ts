import type { ArmRecord, CheckResult, RunInfo, Tags } from '../core/records.ts';
import type { ComparisonMetric, MetricChange } from '../judging/changes.ts';

import type { Assertion } from '../judging/verdict.ts';
import type { Claim, ScenarioClaimResult } from './claims.ts';
import type { Chart, Finding, Headline, Table } from './content.ts';

/** The configuration that did best. */
export interface BestConfiguration {
  arm: string;
  /** The routing that identifies this config, if the arm ran several. */
  routing?: string;
  /** The table row name, if it differs from `arm`. */
  row?: string;
  why: string;
  /** What this configuration requires of the server or its clients. */
  duty?: string;
}

/** A scenario's section of the report. */
export interface Section {
  /** An undefined entry had an unknown measurement and is omitted. */
  findings: (Finding | undefined)[];
  tables?: Table[];
  /** Claims link to the first chart. */
  charts?: Chart[];
  /** Notes on how to interpret the results. */
  remarks?: string[];
  headlines?: (Headline | undefined)[];
  best?: BestConfiguration;
  /** What passed or failed, beside the thresholds. A section that gives these also says itself whether its trials are enough. */
  assertions?: Assertion[];
  /** Of `check`. */
  checks?: CheckResult[];
  /** Results of a comparison. */
  changes?: MetricChange[];
}

/** A normalized section, with the scenario's claim results. */
export interface Analysis extends Section {
  findings: Finding[];
  tables: Table[];
  charts: Chart[];
  claims: ScenarioClaimResult[];

  /** Set where the analysis threw. */
  error?: string;
}

/** Combines `measure` and `view`, for a scenario without claims. */
export type Analyse = (arms: ArmRecord[], run: RunInfo) => Section;

/** The pure functions of a scenario: they compute metrics from records, then verdicts and findings from metrics. */
export interface ScenarioAnalyser<Factors extends Tags = Tags, PhaseName extends string = string, Measures = unknown> {
  measure?(arms: ArmRecord<Factors, PhaseName>[], run: RunInfo): Measures;
  claims?: Claim<Measures>[];
  /** `arms` is for charts of the raw records, such as timelines. Without a view, each arm's goodput and latency are shown. */
  view?(measures: Measures, arms: ArmRecord<Factors, PhaseName>[], run: RunInfo): Section;
  analyse?: Analyse;
  /** The results depend on the reference tool's service time distribution, so findings and claims name it. */
  dependsOnToolTimes?: boolean;

  /** By default, failures with either latency or cost, for each phase. */
  compared?(arm: ArmRecord<Factors, PhaseName>, run: RunInfo): ComparisonMetric[];
}
