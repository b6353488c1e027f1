// Runs each scenario's analysis on its records. This module is independent of specific scenarios.
import { getErrorMessage } from '../core/errors.ts';
import { formatCount } from '../core/format.ts';
import { getOwnValue } from '../core/lists.ts';
import type { ArmRecord, Objectives, RunInfo, RunRecord, ScenarioRecord } from '../core/records.ts';
import { describeChange, formatMetricName } from '../judging/change-text.ts';

import { evaluateGates, evaluateThresholds, type GateResult } from '../judging/gates.ts';
import type { Assertion, RunVerdict } from '../judging/verdict.ts';
import { createMeasurementAssertion, decideVerdict } from '../judging/verdict.ts';
import { isUsableTrial } from '../metrics/calls.ts';
import type { Analysis, ScenarioAnalyser, Section } from './analysis.ts';
import { type ClaimResult, createUnmeasuredClaimResult, evaluateClaim, mergeClaimResults } from './claims.ts';
import type { Chart } from './content.ts';
import { createOverviewSection } from './overview.ts';
import { appendDistributionNote, describeAssumedDistribution, getToolTimeDistribution } from './tool-times.ts';

export interface AnalysedScenario extends ScenarioRecord, Analysis {}

export interface RunResults {
  run: RunRecord;
  scenarios: AnalysedScenario[];
  claims: ClaimResult[];
  gates: GateResult[];
  verdict: RunVerdict;
}

const hasData = (chart: Chart): boolean => (chart.kind === 'bars' ? chart.rows : chart.series.flatMap(({ points }) => points)).length > 0;

function normalizeSection({ findings, tables = [], charts = [], headlines = [], ...rest }: Section): Omit<Analysis, 'claims'> {
  return {
    ...rest,
    findings: findings.filter((finding) => finding !== undefined),
    tables: tables.filter(({ rows }) => rows.length > 0),
    charts: charts.filter(hasData),
    headlines: headlines.flatMap((headline) =>
      headline ? { ...headline, chart: headline.chart && hasData(headline.chart) ? headline.chart : undefined } : [],
    ),
  };
}

/** An exception invalidates only this scenario's section. */
export function analyseScenario(name: string, analyser: ScenarioAnalyser, arms: ArmRecord[], run: RunInfo): Analysis {
  const { claims = [] } = analyser;
  try {
    const measures = analyser.measure?.(arms, run);
    const section = analyser.view?.(measures, arms, run) ?? analyser.analyse?.(arms, run) ?? createOverviewSection(arms);
    const distribution = analyser.dependsOnToolTimes ? getToolTimeDistribution(arms, run) : undefined;
    const claimResults = claims.map((claim) => evaluateClaim(claim, name, measures));
    return {
      ...normalizeSection({
        ...section,
        findings: appendDistributionNote(section.findings, distribution),
        headlines: appendDistributionNote(section.headlines ?? [], distribution),
      }),

      claims: claimResults.map((claimResult) => ({
        ...claimResult,
        assumed: [claimResult.assumed, describeAssumedDistribution(distribution)?.text].filter(Boolean).join(' ') || undefined,
      })),
    };
  } catch (error) {
    return {
      ...normalizeSection({ findings: [] }),
      error: getErrorMessage(error),
      claims: claims.map((claim) => createUnmeasuredClaimResult(claim, name)),
    };
  }
}

const CHECK_STATUSES = { pass: 'passed', warn: 'passed', fail: 'failed', skip: 'skipped' } as const;
const CHANGE_STATUSES = { regression: 'failed', undecided: 'inconclusive', improvement: 'passed', 'within tolerance': 'passed' } as const;

function findMissingMeasurement({ arms, voided, error, assertions, checks, changes }: AnalysedScenario): string | undefined {
  if (error) return `its analysis failed: ${error}`;
  if (voided.length > 0) return `it has ${formatCount(voided.length, 'invalid trial')}`;
  if (changes) return changes.length === 0 ? 'no figure could be compared' : undefined;
  if (assertions || checks) return undefined;
  if (arms.length === 0) return 'it has no arm for this protocol and setup';
  return arms.some(({ trials }) => trials.some(isUsableTrial)) ? undefined : 'it has no usable trial';
}

function listAssertions(scenario: AnalysedScenario): Assertion[] {
  const { name, assertions = [], checks = [], changes = [] } = scenario;
  const missing = findMissingMeasurement(scenario);
  return [
    ...assertions,
    ...checks.map(({ id, status, evidence, fix }) => ({
      group: 'checks',
      name: id,
      status: CHECK_STATUSES[status],
      message: status === 'fail' || status === 'warn' ? `${status}: ${evidence}. ${fix}` : evidence,
    })),
    ...changes.map((change) => ({
      group: change.subject,
      name: formatMetricName(change),
      status: CHANGE_STATUSES[change.verdict],
      message: `${change.verdict}: ${describeChange(change)}`,
    })),
    ...(missing ? [createMeasurementAssertion(name, 'inconclusive', missing)] : []),
  ];
}

/** In a gated scenario, an arm that fails the user's thresholds is not recommended, even if it is not gated itself. */
function isRecommendable(armName: string | undefined, { arms }: ScenarioRecord, objective: Objectives): boolean {
  const arm = arms.find(({ name }) => name === armName);
  if (!arm || !objective.isGate || !arms.some(({ tags }) => tags.gated)) return true;
  return evaluateThresholds(arm, objective).every(({ held }) => held !== false);
}

/** `saved` holds the analyses of users' own scenarios, whose code a report never runs. */
export function analyseRun(run: RunRecord, analysers: Map<string, ScenarioAnalyser>, saved: Record<string, Section> = {}): RunResults {
  const scenarios = run.scenarios.map((scenario): AnalysedScenario => {
    const savedSection = getOwnValue(saved, scenario.name);
    const analysis = savedSection
      ? { claims: [], ...normalizeSection(savedSection) }
      : analyseScenario(scenario.name, analysers.get(scenario.name) ?? {}, scenario.arms, run);
    return { ...scenario, ...analysis, best: isRecommendable(analysis.best?.arm, scenario, run.objective) ? analysis.best : undefined };
  });
  const builtInClaims = [...analysers].flatMap(
    ([name, { claims = [] }]) =>
      scenarios.find((analysed) => analysed.name === name)?.claims ?? claims.map((claim) => createUnmeasuredClaimResult(claim, name)),
  );
  const userClaims = scenarios.filter(({ name }) => !analysers.has(name)).flatMap(({ claims }) => claims);
  // A user-defined claim is never merged with a built-in claim that has the same id.
  const namespacedUserClaims = userClaims.map((claimResult) =>
    builtInClaims.some(({ id }) => id === claimResult.id)
      ? { ...claimResult, id: `${claimResult.scenario}/${claimResult.id}` }
      : claimResult,
  );
  const gates = evaluateGates(run);
  const verdict = decideVerdict(run, gates, scenarios.flatMap(listAssertions));
  return { run, scenarios, claims: mergeClaimResults([...namespacedUserClaims, ...builtInClaims]), gates, verdict };
}
