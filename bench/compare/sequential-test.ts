// Group sequential testing with alpha spending: a comparison may stop once it is conclusive, without inflating the false positive rate.
import { removeDuplicates } from '../core/lists.ts';
import type { MetricChange } from '../judging/changes.ts';
import { SIGNIFICANCE_LEVEL } from '../metrics/intervals.ts';

/** Interim analyses run after these rounds and share half of alpha. The final analysis, when the budget ends, gets the other half. */
const INTERIM_ANALYSIS_ROUNDS = [4, 6, 9, 14, 21, 32, 48, 72, 108, 162];
/** This many initial analyses get equal alpha. Each later one gets half that of its predecessor. */
const EQUAL_ALPHA_ANALYSIS_COUNT = 4;

function getInterimAlpha(rounds: number): number | undefined {
  const analysisIndex = INTERIM_ANALYSIS_ROUNDS.indexOf(rounds);
  return analysisIndex < 0
    ? undefined
    : (SIGNIFICANCE_LEVEL / 2 / (EQUAL_ALPHA_ANALYSIS_COUNT + 1)) * 2 ** -Math.max(0, analysisIndex + 1 - EQUAL_ALPHA_ANALYSIS_COUNT);
}

/** Each subject has a regression, or no undecided metric. */
function isConclusive(changes: MetricChange[]): boolean {
  const getVerdicts = (subject: string): string[] => changes.flatMap((change) => (change.subject === subject ? change.verdict : []));
  const bySubject = removeDuplicates(changes.map(({ subject }) => subject)).map(getVerdicts);
  return bySubject.length > 0 && bySubject.every((verdicts) => verdicts.includes('regression') || !verdicts.includes('undecided'));
}

/** Returns the verdicts after `rounds` rounds, and whether they allow early stopping. With `isFixed` there is only one analysis. */
export function runSequentialTest(
  rounds: number,
  isFixed: boolean,
  runTest: (errorRate: number) => MetricChange[],
): { changes: MetricChange[]; mayStop: boolean } {
  if (isFixed) return { changes: runTest(SIGNIFICANCE_LEVEL), mayStop: false };
  const errorRate = getInterimAlpha(rounds);
  const interimChanges = errorRate === undefined ? [] : runTest(errorRate);
  return isConclusive(interimChanges)
    ? { changes: interimChanges, mayStop: true }
    : { changes: runTest(SIGNIFICANCE_LEVEL / 2), mayStop: false };
}
