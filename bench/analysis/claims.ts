import { capitalizeText } from '../core/format.ts';
import { removeDuplicates } from '../core/lists.ts';
import { type Evidence, type Rule, type RuleResult, selectWeakestResult } from '../judging/rules.ts';
import { createUnknownEstimate, isKnown } from '../metrics/measured.ts';
import type { Finding } from './content.ts';
import { formatEstimate } from './findings.ts';

/** Claims with the same `id` in several scenarios are parts of one claim. */
export interface Claim<Measures> {
  id: string;
  statement: string;
  rule: Rule<Measures>;
  /** The verdict's assumptions, such as the tool's service time or the retry policy. */
  assumes?(measures: Measures): Finding | undefined;
}

/** One scenario's result for a claim. It is JSON-serializable, so that a run can save it. */
export interface ScenarioClaimResult extends RuleResult {
  id: string;
  statement: string;
  scenario: string;
  wording: string;
  assumed?: string;
}

export interface ClaimResult extends RuleResult {
  id: string;
  statement: string;
  scenarios: string[];
  rule: string;
  /** The value that decides the verdict, in `unit`. */
  value: number | null;
  unit: string;
  /** The evidence and the assumptions. */
  text: string;
}

const getClaimMetadata = <Measures>({ id, statement, rule }: Claim<Measures>, scenario: string) => ({
  id,
  statement,
  scenario,
  wording: rule.wording,
});

export function evaluateClaim<Measures>(claim: Claim<Measures>, scenario: string, measures: Measures): ScenarioClaimResult {
  return { ...getClaimMetadata(claim, scenario), ...claim.rule.judge(measures), assumed: claim.assumes?.(measures)?.text };
}

export function createUnmeasuredClaimResult<Measures>(claim: Claim<Measures>, scenario: string): ScenarioClaimResult {
  const evidence = [{ label: `the ${scenario} scenario`, unit: '', figure: createUnknownEstimate('not-run') }];
  return { ...getClaimMetadata(claim, scenario), verdict: 'not-measured', evidence };
}

const formatEvidence = ({ label, unit, figure: measurement }: Evidence): string =>
  `${capitalizeText(label)}: ${formatEstimate(measurement, unit)}.`;

function mergeScenarioResults(parts: ScenarioClaimResult[]): ClaimResult {
  const { id, statement } = parts[0] as ScenarioClaimResult;
  const { verdict, evidence, condition, doubt } = selectWeakestResult(parts);
  const decidingEvidence = evidence.find(({ figure: measurement }) => isKnown(measurement));
  const isShare = decidingEvidence?.unit === 'share';
  const wording = parts.flatMap((part) => part.wording || []).join(', and ');
  const sentences = [...removeDuplicates(evidence.map(formatEvidence)), doubt, ...parts.map(({ assumed }) => assumed)];
  return {
    id,
    statement,
    scenarios: parts.map(({ scenario }) => scenario),
    verdict,
    condition,
    evidence,
    value: decidingEvidence && isKnown(decidingEvidence.figure) ? decidingEvidence.figure.value * (isShare ? 100 : 1) : null,
    unit: isShare ? '%' : (decidingEvidence?.unit ?? ''),
    text: decidingEvidence ? sentences.filter(Boolean).join(' ') : '',
    rule: wording ? `Holds if ${wording}.` : 'No verdict is given.',
  };
}

/** A claim holds only when every one of its parts does. */
export const mergeClaimResults = (parts: ScenarioClaimResult[]): ClaimResult[] =>
  removeDuplicates(parts.map(({ id }) => id)).map((id) => mergeScenarioResults(parts.filter((part) => part.id === id)));
