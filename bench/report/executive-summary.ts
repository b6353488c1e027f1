// The executive summary of a run, for the first screen of a report, the terminal and a pull request.

import type { Chart, Headline } from '../analysis/content.ts';
import type { AnalysedScenario, RunResults } from '../analysis/results.ts';
import { createSlug, formatList } from '../core/format.ts';
import type { Assertion, RunStatus } from '../judging/verdict.ts';
import { MEASUREMENT_GROUP, THRESHOLD_GROUP } from '../judging/verdict.ts';

const TOPIC_HEADINGS = { cost: 'The cost', gain: 'The gain', risk: 'The risks' };
const STATUS_LABELS = { passed: 'passed', failed: 'FAILED', inconclusive: 'unknown', skipped: 'unknown' } as const;
const FINDINGS_PER_SCENARIO = 3;
const PROTOCOL_BACKGROUND =
  'MCP revision 2026-07-28 dropped sessions. A client no longer opens one with a handshake: each request carries what the server needs, so any replica (copy of the server) can answer it. This run measures stateless servers against ones with sessions.';

export interface SummaryPoint {
  text: string;
  /** The anchor of its section. */
  anchor: string;
}

export interface SummaryBlock {
  heading?: string;
  points: SummaryPoint[];
  chart?: Chart;
}

export interface ExecutiveSummary {
  title: string;
  /** Absent where nothing was asked that can pass or fail. */
  status?: RunStatus;
  background?: string;
  advice?: string;
  gates: { name: string; figure: string; verdict: (typeof STATUS_LABELS)[Assertion['status']] }[];
  blocks: SummaryBlock[];
}

const getHeadlines = ({ headlines = [], name }: AnalysedScenario): (Headline & SummaryPoint)[] =>
  headlines.flatMap((entry) => (entry ? { ...entry, anchor: createSlug(name) } : []));

/** Only from what this run measured. */
function formatRecommendation(headlines: Headline[]): string | undefined {
  const [conditions, gains, requirements] = (['cost', 'gain', 'risk'] as const).map((expectedTopic) =>
    headlines.flatMap(({ topic, clause }) => (topic === expectedTopic && clause ? clause : [])),
  ) as [string[], string[], string[]];
  if (gains.length === 0 || !headlines.some(({ topic }) => topic === 'cost')) return undefined;
  const verdict = conditions.length > 0 ? `Migrate, if ${formatList(conditions)}.` : 'Migrate.';
  return [verdict, `You get ${formatList(gains)}.`, requirements.length > 0 && `You must still ${formatList(requirements)}.`]
    .filter(Boolean)
    .join(' ');
}

/** Falls back to the first findings if the scenario has no `answer` headline. */
function createSummaryBlock(scenario: AnalysedScenario, isOnlyScenario: boolean): SummaryBlock {
  const answers = getHeadlines(scenario).filter(({ topic }) => topic === 'answer');
  const findings = scenario.findings.slice(0, FINDINGS_PER_SCENARIO).map(({ text }) => ({ text, anchor: createSlug(scenario.name) }));
  return {
    heading: isOnlyScenario ? undefined : scenario.question,
    points: answers.length > 0 ? answers : findings,
    chart: answers[0]?.chart ?? scenario.charts[0],
  };
}

export function createExecutiveSummary(results: RunResults): ExecutiveSummary {
  const { run, scenarios } = results;
  const gates = results.verdict.assertions
    .filter(({ group }) => group === THRESHOLD_GROUP || group === MEASUREMENT_GROUP)
    .map(({ name, message, status }) => ({ name, figure: message, verdict: STATUS_LABELS[status] }));
  const isReference = run.environment.server === 'reference';
  const common = {
    title: run.label ?? (isReference ? 'MCP with and without sessions, measured' : run.environment.server),
    status: results.verdict.status,
    gates,
  };
  const headlines = scenarios.flatMap(getHeadlines);
  const advice = isReference ? formatRecommendation(headlines) : undefined;
  if (!advice)
    return {
      ...common,
      blocks: scenarios.map((entry) => createSummaryBlock(entry, scenarios.length === 1)).filter(({ points }) => points.length > 0),
    };
  const blocks = Object.entries(TOPIC_HEADINGS).map(([expectedTopic, heading]) => {
    const points = headlines.filter(({ topic }) => topic === expectedTopic).sort((a, b) => Number(!a.chart) - Number(!b.chart));
    return { heading, points, chart: points[0]?.chart };
  });
  return { ...common, background: PROTOCOL_BACKGROUND, advice, blocks: blocks.filter(({ points }) => points.length > 0) };
}
