// Rules that evaluate claims. Each produces both its verdict and its description, so that the two stay consistent.
import { formatNumber, formatPercent } from '../core/format.ts';
import { createUnknownEstimate, isKnown, isUnknown, type Measured } from '../metrics/measured.ts';

export type ClaimVerdict = 'holds' | 'holds-only-if' | 'does-not-hold' | 'too-close' | 'not-measured';

export interface Evidence {
  /** Reads as the subject of a sentence: "the extra bytes per call". */
  label: string;
  /** With `share`, the value is a fraction and is formatted as a percentage. */
  unit: string;
  figure: Measured;
}

export interface RuleResult {
  verdict: ClaimVerdict;
  /** The evidence that decides the verdict comes first. */
  evidence: Evidence[];
  /** Set if `verdict` is `holds-only-if`. */
  condition?: string;
  /** Why a known measurement is inconclusive. */
  doubt?: string;
}

export interface Rule<Measures> {
  /** Follows "Holds if". */
  wording: string;
  judge(measures: Measures): RuleResult;
}

type MeasureSelector<Measures> = (measures: Measures) => Measured;

/** With fewer calls in flight at the faults, the probability of zero failures by chance exceeds 5%. */
const MIN_IN_FLIGHT_CALLS = 3;
/** One counterexample refutes a claim, even if other results are unknown. Otherwise an unknown result outranks `holds`. */
const WEAKEST_FIRST: ClaimVerdict[] = ['does-not-hold', 'not-measured', 'too-close', 'holds-only-if', 'holds'];
const STRONGEST_FIRST: ClaimVerdict[] = ['holds', 'holds-only-if', 'not-measured', 'too-close', 'does-not-hold'];

export const formatQuantity = (value: number, unit: string): string =>
  unit === 'share' ? formatPercent(value) : `${formatNumber(value)} ${unit}`.trim();

/** The whole interval must lie on one side of the limit. */
function createBoundRule<Measures>(
  side: 'most' | 'least',
  limit: number,
  unit: string,
  label: string,
  select: MeasureSelector<Measures>,
): Rule<Measures> {
  const isWithin = (value: number): boolean => (side === 'most' ? value <= limit : value >= limit);
  return {
    wording: `${label} is at ${side} ${formatQuantity(limit, unit)}`,
    judge(measures) {
      const measurement = select(measures);
      const evidence = [{ label, unit, figure: measurement }];
      if (isUnknown(measurement)) return { verdict: 'not-measured', evidence };
      if (!measurement.interval) return { verdict: 'too-close', evidence, doubt: 'There are too few trials for a confidence interval.' };
      if (measurement.interval.every(isWithin)) return { verdict: 'holds', evidence };
      if (!measurement.interval.some(isWithin)) return { verdict: 'does-not-hold', evidence };
      return { verdict: 'too-close', evidence, doubt: `The 95% interval spans the limit of ${formatQuantity(limit, unit)}.` };
    },
  };
}

export const atMost = <Measures>(limit: number, unit: string, label: string, select: MeasureSelector<Measures>): Rule<Measures> =>
  createBoundRule('most', limit, unit, label, select);

export const atLeast = <Measures>(limit: number, unit: string, label: string, select: MeasureSelector<Measures>): Rule<Measures> =>
  createBoundRule('least', limit, unit, label, select);

/** `eventLabel` names what is counted: "calls that fail". */
export const shareAtMost = <Measures>(limit: number, eventLabel: string, select: MeasureSelector<Measures>): Rule<Measures> =>
  atMost(limit, 'share', `the share of ${eventLabel}`, select);

export const shareAtLeast = <Measures>(limit: number, eventLabel: string, select: MeasureSelector<Measures>): Rule<Measures> =>
  atLeast(limit, 'share', `the share of ${eventLabel}`, select);

/** For a fault, which affects the calls in flight rather than a proportion of the trial. `when` follows "no call fails". */
export function noneFail<Measures>(when: string, select: (measures: Measures) => { failed: Measured; inFlight: Measured }): Rule<Measures> {
  return {
    wording: `no call fails ${when}, of at least ${MIN_IN_FLIGHT_CALLS} in flight`,
    judge(measures) {
      const { failed, inFlight } = select(measures);
      const evidence = [{ label: `the share of calls that fail ${when}`, unit: 'share', figure: failed }];
      if (isUnknown(failed)) return { verdict: 'not-measured', evidence };
      if (failed.value > 0) return { verdict: 'does-not-hold', evidence };
      if (isKnown(inFlight) && inFlight.value >= MIN_IN_FLIGHT_CALLS) return { verdict: 'holds', evidence };
      return { verdict: 'too-close', evidence, doubt: 'Too few calls were in flight for zero failures to be significant. Raise --rate.' };
    },
  };
}

function combineRuleResults(ruleResults: RuleResult[], order: ClaimVerdict[]): RuleResult {
  const sorted = ruleResults.toSorted((a, b) => order.indexOf(a.verdict) - order.indexOf(b.verdict));
  return { ...(sorted[0] as RuleResult), evidence: sorted.flatMap(({ evidence }) => evidence) };
}

export const selectWeakestResult = (ruleResults: RuleResult[]): RuleResult => combineRuleResults(ruleResults, WEAKEST_FIRST);

export const allOf = <Measures>(...rules: Rule<Measures>[]): Rule<Measures> => ({
  wording: rules.map(({ wording }) => wording).join(', and '),
  judge: (measures) => selectWeakestResult(rules.map((rule) => rule.judge(measures))),
});

/** The rule must hold for every item. The evidence comes from the item that decides the verdict. */
export const forEach = <Measures>(noun: string, select: (measures: Measures) => Measured[], rule: Rule<Measured>): Rule<Measures> => ({
  wording: `for every ${noun}, ${rule.wording}`,
  judge(measures) {
    const items = select(measures);
    const largestFirst = items.toSorted((a, b) => (isKnown(b) ? b.value : 0) - (isKnown(a) ? a.value : 0));
    const ruleResult = selectWeakestResult(
      (items.length > 0 ? largestFirst : [createUnknownEstimate('not-run')]).map((item) => rule.judge(item)),
    );
    return { ...ruleResult, evidence: ruleResult.evidence.slice(0, 1) };
  },
});

export const anyOf = <Measures>(...rules: Rule<Measures>[]): Rule<Measures> => ({
  wording: rules.map(({ wording }) => wording).join(', or '),
  judge: (measures) =>
    combineRuleResults(
      rules.map((rule) => rule.judge(measures)),
      STRONGEST_FIRST,
    ),
});

/** Only for a `condition` that the claim leaves open. One that contradicts the claim refutes it and must not be used here. */
export const orOnlyIf = <Measures>(primaryRule: Rule<Measures>, condition: string, conditionalRule: Rule<Measures>): Rule<Measures> => ({
  wording: `${primaryRule.wording}. Failing that, it holds only if ${condition}, provided that ${conditionalRule.wording}`,
  judge(measures) {
    const primaryResult = primaryRule.judge(measures);
    if (primaryResult.verdict !== 'does-not-hold') return primaryResult;
    const conditionalResult = conditionalRule.judge(measures);
    const evidence = [...primaryResult.evidence, ...conditionalResult.evidence];
    return conditionalResult.verdict === 'holds' ? { verdict: 'holds-only-if', evidence, condition } : { ...conditionalResult, evidence };
  },
});

/** Reports a value without a verdict, because it follows from the experiment's settings and cannot refute the claim. */
export const createInformationalRule = <Measures>(
  reason: string,
  unit: string,
  label: string,
  select: MeasureSelector<Measures>,
): Rule<Measures> => ({
  wording: '',
  judge: (measures) => ({ verdict: 'not-measured', evidence: [{ label, unit, figure: select(measures) }], doubt: reason }),
});
