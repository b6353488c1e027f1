// Formats a comparison, either live or of saved runs.

import type { Section } from '../analysis/analysis.ts';
import type { BarChart, Finding, SeriesColour } from '../analysis/content.ts';
import { table } from '../analysis/findings.ts';
import { formatCount, formatList, formatNumber, formatPercent } from '../core/format.ts';
import { removeDuplicates } from '../core/lists.ts';
import { describeChange, formatMetricName, formatRelativeChange } from '../judging/change-text.ts';
import type { MetricChange } from '../judging/changes.ts';
import { HIGH_VARIANCE_TOLERANCE_FACTOR, MIN_CALLS_FOR_P95 } from './metrics.ts';

const MAX_CHART_ROWS = 24;
const MAX_LISTED_METRICS = 8;
/** The time budget must also cover rate calibration and process shutdown. */
const BUDGET_MARGIN = 1.3;
const COLOURS: Record<MetricChange['verdict'], SeriesColour> = {
  regression: 'failed',
  improvement: 'sessionless',
  'within tolerance': 'stateless',
  undecided: 'mixed',
};

export interface Comparison {
  changes: MetricChange[];
  baseline: string;
  tolerance: number;
  /** The time spent on sampling, used to estimate how much more an undecided metric needs. */
  spentMs?: number;
  /** From --rounds. */
  fixedRounds?: number;
}

export const formatComparisonTitle = ([baseline, ...candidates]: string[]): string => `${formatList(candidates)} against ${baseline}`;

const formatWithUnit = (value: number, unit: string): string => `${formatNumber(value)}${unit === '%' ? '' : ' '}${unit}`;

function describeRequiredSamples(undecided: MetricChange[], { spentMs, fixedRounds }: Comparison): string {
  const sampleMultiplier = Math.max(1.5, ...undecided.map(({ needsTimes }) => needsTimes ?? Number.NaN));
  if (Number.isNaN(sampleMultiplier)) {
    if (!spentMs) return 'A verdict requires at least 3 trials in each run: use --repeats.';
    return `A verdict requires at least 3 rounds: raise ${fixedRounds ? '--rounds' : '--budget'}.`;
  }
  const durationHint = `Deciding all of them takes about ${formatNumber(Math.ceil(sampleMultiplier))} times as long`;
  if (!spentMs) return `${durationHint}, or a wider --tolerance.`;
  if (fixedRounds) return `${durationHint}: use --rounds ${Math.ceil(sampleMultiplier * fixedRounds)}, or a wider --tolerance.`;
  const budgetMinutes = Math.ceil((BUDGET_MARGIN * Math.ceil(sampleMultiplier) * spentMs) / 60_000);
  return `${durationHint}: use --budget ${budgetMinutes}m, or a wider --tolerance. A real regression ends the run sooner.`;
}

/** The undecided metric whose interval extends furthest beyond its tolerance. */
function findMostUncertainChange(undecided: MetricChange[]): MetricChange | undefined {
  const getToleranceRatio = ({ low, high, tolerated }: MetricChange): number => Math.max(-(low ?? 0), high ?? 0) / tolerated;
  return undecided.toSorted((a, b) => getToleranceRatio(b) - getToleranceRatio(a))[0];
}

function createSubjectFindings(subject: string, comparison: Comparison): Finding[] {
  const { baseline } = comparison;
  const changes = comparison.changes.filter((change) => change.subject === subject);
  const [regressions, improvements, undecided] = (['regression', 'improvement', 'undecided'] as const).map((expectedVerdict) =>
    changes.filter(({ verdict }) => verdict === expectedVerdict),
  ) as [MetricChange[], MetricChange[], MetricChange[]];
  const formatChangeSummary = (change: MetricChange): string =>
    `${formatMetricName(change)} went from ${formatWithUnit(change.before, change.unit)} to ${formatWithUnit(change.after, change.unit)}, ${describeChange(change)}`;
  const improvementFindings =
    improvements.length > 0 ? [{ text: `${subject} improved: ${improvements.map(formatChangeSummary).join('; ')}.` }] : [];
  if (regressions.length > 0)
    return [{ text: `${subject} is worse than ${baseline}: ${regressions.map(formatChangeSummary).join('; ')}.` }, ...improvementFindings];
  const failing = changes.find(({ isBaselineFailing, isAdditive }) => isBaselineFailing && isAdditive);
  if (failing) {
    const calls = failing.tool === undefined ? 'calls' : `calls of "${failing.tool}"`;
    return [
      {
        text: `${subject} cannot be compared with ${baseline}: ${formatWithUnit(failing.before, '%')} of the baseline's ${calls} failed. Fix the baseline, or lower --rate.`,
      },
    ];
  }
  const mostUncertain = findMostUncertainChange(undecided);
  if (!mostUncertain) return [{ text: `${subject} is no worse than ${baseline}.` }, ...improvementFindings];
  const names = [
    ...undecided.slice(0, MAX_LISTED_METRICS).map(formatMetricName),
    ...(undecided.length > MAX_LISTED_METRICS ? ['more'] : []),
  ];
  return [
    {
      text: `Too few samples to decide whether ${subject} is worse than ${baseline}. Most uncertain: ${formatChangeSummary(mostUncertain)}.`,
    },
    {
      text: `Undecided, ${undecided.length} of ${formatCount(changes.length, 'metric')}: ${formatList(names)}. ${describeRequiredSamples(undecided, comparison)}`,
    },
    ...improvementFindings,
  ];
}

function createRatioChart(subject: string, baseline: string, changes: MetricChange[]): BarChart {
  const ratios = changes.filter(({ isAdditive }) => !isAdditive);
  const chartedChanges =
    ratios.length > MAX_CHART_ROWS ? ratios.filter(({ verdict }) => verdict === 'regression' || verdict === 'improvement') : ratios;
  const rows = chartedChanges.slice(0, MAX_CHART_ROWS).map((change) => {
    const { before, after, low, high, verdict } = change;
    const interval = low !== null && high !== null && { low: 1 + low / before, high: Math.min(1 + high / before, 3 * (after / before)) };
    return { label: `${formatMetricName(change)}: ${verdict}`, colour: COLOURS[verdict], value: after / before, ...interval };
  });
  return {
    kind: 'bars',
    title: `${subject} as a multiple of ${baseline}`,
    unit: 'ratio, with its interval',
    rows,
    rule: { x: 1, label: baseline },
  };
}

export function createComparisonSection(comparison: Comparison): Section {
  const { changes, baseline, tolerance } = comparison;
  const subjects = removeDuplicates(changes.map(({ subject }) => subject));
  const getSubjectChanges = (subject: string): MetricChange[] => changes.filter((change) => change.subject === subject);
  return {
    changes,
    findings: subjects.flatMap((subject) => createSubjectFindings(subject, comparison)),
    remarks: [
      `A regression is a metric that is significantly worse, with a measured change above its tolerance. The tolerance is ${formatPercent(tolerance)}, and ${HIGH_VARIANCE_TOLERANCE_FACTOR} times as much for p95, CPU, memory, start-up and capacity, which vary more. The false positive rate is at most 5% per run, regardless of the number of rows, and so is the false pass rate.`,
      `A row without a tool name covers all calls. Latency is the geometric mean of successful calls, and a p95 is compared only if a round has at least ${MIN_CALLS_FOR_P95} of them.`,
    ],
    tables: subjects.map((subject) =>
      table(
        `${subject} against ${baseline}`,
        getSubjectChanges(subject).map((change) => ({ ...change, name: formatMetricName(change) })),
        {
          before: ({ before, unit }) => formatWithUnit(before, unit),
          after: ({ after, unit }) => formatWithUnit(after, unit),
          'change (interval)': describeChange,
          tolerance: (change) => formatRelativeChange(change, change.tolerated).slice(1),
          verdict: ({ verdict }) => verdict,
        },
      ),
    ),
    charts: subjects.map((subject) => createRatioChart(subject, baseline, getSubjectChanges(subject))),
  };
}
