// The analysis of `mcpscale load`: one arm with one trial, which the command itself runs.
import type { ScenarioAnalyser, Section } from '../analysis/analysis.ts';
import { byPercentile, timeline } from '../analysis/charts.ts';
import type { Headline, Table } from '../analysis/content.ts';
import { createHeadline, table } from '../analysis/findings.ts';
import { createBatchMetrics } from '../compare/batches.ts';
import { formatNumber, formatPercent, formatUtcTime } from '../core/format.ts';
import { sumValues } from '../core/lists.ts';
import { describeProblem } from '../core/problem.ts';
import type { ArmRecord, LoadResult, Phase, RunInfo } from '../core/records.ts';
import { mergeToolLatency } from '../core/tool-metrics.ts';
import { describeDiagnosis } from '../diagnose/diagnosis.ts';
import { diagnoseLoad } from '../diagnose/failures.ts';
import { evaluateThresholds, formatThresholdValue } from '../judging/gates.ts';
import type { Threshold } from '../judging/thresholds.ts';
import { evaluateThreshold, parseThreshold, resolveThresholds, type ThresholdResult } from '../judging/thresholds.ts';
import type { Assertion } from '../judging/verdict.ts';
import { createMeasurementAssertion } from '../judging/verdict.ts';
import {
  count,
  countCompletedCalls,
  failedCalls,
  getLoadResults,
  getPhasesIncludingExcluded,
  getQuantileWithFailuresMs,
} from '../metrics/calls.ts';
import { getSlicesInRange } from '../metrics/disruption.ts';
import { type PhaseSummary, summarizePhase } from '../metrics/summary.ts';
import { aggregateSlices, countResponsesBySlice, splitIntoWindows } from '../metrics/windows.ts';
import { createFailureChart, createLatencyTimeCharts, createRateChart, createThresholdChart } from './charts.ts';
import { buildLoadFindings, describeCommandImpact, describeScrapedUsage, toExactMeasurement } from './findings.ts';

function createBreachHeadline(result: ThresholdResult, thresholds: Threshold[], phase: Phase): Headline {
  const { load } = phase;
  const threshold = thresholds.find(({ text }) => text === result.threshold) as Threshold;
  const failedWindows = splitIntoWindows(load).filter((window) => evaluateThreshold(threshold, window).held === false);
  const formatOffset = (ms: number): string => `${formatNumber(ms / 1000)} s (${formatUtcTime((load.slices[0]?.epochMs ?? 0) + ms)} UTC)`;
  const [first, last] = [failedWindows[0], failedWindows.at(-1)];
  const share = formatPercent(sumValues(failedWindows.map(({ durationMs }) => durationMs)) / load.durationMs);
  const breachTimeRange =
    first && last
      ? ` It was violated for ${share} of the run in total, first at about ${formatOffset(first.fromMs)} and last until ${formatOffset(last.fromMs + last.durationMs)}.`
      : '';
  const scopeLabel = threshold.step ? `"${threshold.step}"` : 'The server';
  return {
    topic: 'answer',
    text: `${scopeLabel} failed ${result.threshold}: ${formatThresholdValue(result)}.${breachTimeRange}`,
    chart: createThresholdChart(phase, threshold),
  };
}

function createStageTable(load: LoadResult): Table {
  const { stages = [] } = load;
  const answered = countResponsesBySlice(load);
  const rows = stages.flatMap(({ durationMs, fromPerSec, toPerSec }, index) => {
    const fromMs = sumValues(stages.slice(0, index).map((stage) => stage.durationMs));
    const slices = getSlicesInRange(load, fromMs, fromMs + durationMs);
    const offered = fromPerSec === toPerSec ? formatNumber(toPerSec) : `${formatNumber(fromPerSec)} to ${formatNumber(toPerSec)}`;
    const replies = sumValues(slices.map((slice) => answered[load.slices.indexOf(slice)] ?? 0));
    return slices.length > 0
      ? [
          {
            name: `${index + 1}, from ${formatNumber(fromMs / 1000)} s`,
            offered,
            replies,
            calls: aggregateSlices(slices, slices.length * load.sliceMs),
          },
        ]
      : [];
  });
  const createLatencyColumn = (quantile: number) => (row: (typeof rows)[number]) =>
    getQuantileWithFailuresMs(row.calls, quantile) === Number.POSITIVE_INFINITY
      ? 'failed'
      : toExactMeasurement(getQuantileWithFailuresMs(row.calls, quantile));
  return table('By stage, all tools together', rows, {
    'offered per s': ({ offered }) => offered,
    'replies per s': ({ replies, calls }) => (1000 * replies) / calls.durationMs,
    failed: ({ calls }) => `${formatNumber(failedCalls(calls))} of ${formatNumber(countCompletedCalls(calls))}`,
    'p50 (ms)': createLatencyColumn(0.5),
    'p99 (ms)': createLatencyColumn(0.99),
  });
}

function createLoadTables({ tools, replicas: served, failedByReplica }: PhaseSummary, load: LoadResult): Table[] {
  const replicas = Object.keys({ ...served, ...failedByReplica })
    .sort()
    .map((name) => ({ name, ok: count(load, `replica:${name}`), failed: count(load, `replica-failed:${name}`) }));
  return [
    table(
      'By tool, with the latency of successful calls',
      Object.entries(tools).map(([name, figures]) => ({ name, ...figures })),
      {
        ok: ({ ok }) => ok,
        failed: ({ failed }) => failed,
        'p50 (ms)': ({ latencyMs }) => toExactMeasurement(latencyMs.p50),
        'p90 (ms)': ({ latencyMs }) => toExactMeasurement(latencyMs.p90),
        'p95 (ms)': ({ name }) => toExactMeasurement(mergeToolLatency([load], name).getQuantileMs(0.95)),
        'p99 (ms)': ({ latencyMs }) => toExactMeasurement(latencyMs.p99),
        'max (ms)': ({ latencyMs }) => toExactMeasurement(latencyMs.max),
      },
    ),
    createStageTable(load),
    table('By replica', replicas, {
      ok: ({ ok }) => ok,
      failed: ({ failed }) => failed,
      'share of calls': ({ ok, failed }) =>
        formatPercent((ok + failed) / sumValues(replicas.map((replica) => replica.ok + replica.failed))),
    }),
    table(
      'Traces of the slowest calls, and of the first that failed',
      (load.traces ?? []).map((call) => ({ ...call, name: call.traceId })),
      {
        tool: ({ tool }) => tool,
        'at (s)': ({ atMs }) => atMs / 1000,
        'took (ms)': ({ latencyMs }) => latencyMs,
        outcome: ({ failure }) => failure ?? 'ok',
      },
    ),
  ];
}

function assertMeasured({ load, problems }: Phase): Assertion[] {
  const hasOnlyFailures = count(load, 'ok') === 0 && failedCalls(load) > 0 && count(load, 'failed:unsent') === 0;
  if (hasOnlyFailures) return [createMeasurementAssertion('load', 'failed', 'no call succeeded')];
  const reasons = countCompletedCalls(load) === 0 ? ['no call was scheduled. Raise --rate or --duration.'] : problems.map(describeProblem);
  return reasons.map((reason) => createMeasurementAssertion('load', 'inconclusive', reason));
}

function buildSection(phase: Phase | undefined, arms: ArmRecord[], { objective }: RunInfo): Section {
  if (!phase) return { findings: [] };
  const { load, faults } = phase;
  const summary = summarizePhase(phase, '');
  const results = objective.isGate ? arms.flatMap((arm) => evaluateThresholds(arm, objective)) : [];
  const failedResults = results.filter(({ held }) => held === false);
  const findings = [
    ...faults.map((fault) => describeCommandImpact(fault, load)),
    ...buildLoadFindings(summary, load),
    ...diagnoseLoad(load).map((diagnosis) => ({ text: describeDiagnosis(diagnosis) })),
    describeScrapedUsage(phase),
  ];
  const latency = createLatencyTimeCharts(phase, Object.keys(summary.tools));
  const [first] = results;
  const defaultChart =
    faults.length > 0 || failedCalls(load) > 0
      ? createRateChart(phase)
      : first
        ? createThresholdChart(phase, parseThreshold(first.threshold))
        : latency[0];
  return {
    findings,
    assertions: assertMeasured(phase),
    headlines:
      failedResults.length > 0
        ? failedResults.map((result) => createBreachHeadline(result, resolveThresholds(objective), phase))
        : [createHeadline('answer', findings[0], { chart: defaultChart })],
    tables: createLoadTables(summary, load),
    charts: [
      createRateChart(phase),
      ...latency,
      createFailureChart(phase),
      ...(Object.keys(summary.replicas).length > 1 ? [timeline('Calls by replica', phase)] : []),
      byPercentile('Latency by percentile', arms, 'main', () => [load]),
    ],
  };
}

export const LOAD_ANALYSER = {
  // A phase that is marked is shown too, with its mark: it is all that the run has.
  measure: (arms) => getPhasesIncludingExcluded(arms[0])[0],
  view: buildSection,
  compared: (arm) => getLoadResults(arm).flatMap(createBatchMetrics),
} satisfies ScenarioAnalyser<ArmRecord['tags'], string, Phase | undefined>;
