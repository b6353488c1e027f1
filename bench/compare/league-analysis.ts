// The analysis of `npm run league`: one arm for each subject and revision.
import type { ScenarioAnalyser, Section } from '../analysis/analysis.ts';
import { bars } from '../analysis/charts.ts';
import type { BarChart, Finding } from '../analysis/content.ts';
import { finding, formatIntervalCell, table } from '../analysis/findings.ts';
import { getBisectionSamples } from '../capacity/bisected.ts';
import { parseObjectives } from '../capacity/objectives.ts';
import { formatObjectives } from '../capacity/plan-text.ts';
import { formatList } from '../core/format.ts';
import type { ArmRecord, RunInfo } from '../core/records.ts';
import { mergeToolLatency } from '../core/tool-metrics.ts';
import { armWith, rowsOf } from '../metrics/calls.ts';
import { cpuSamples } from '../metrics/cost.ts';
import { isKnown, type KnownEstimate, type Measured } from '../metrics/measured.ts';
import { estimateSampleMean, pairedChange, samplesOf, typical } from '../metrics/samples.ts';
import { getComparisonMetrics } from './analysis.ts';

export const LEAGUE_SCENARIO = { name: 'league', question: 'What does the same server cost on each framework?' };

const MAX_NAMED_TIES = 4;

type Factors = { subject: string; version: string; backend: string; checksFailed: string; checksWarned: string };
type RecordedArm = ArmRecord<Factors>;

function computeArmMetrics(arm: RecordedArm, run: RunInfo) {
  const aggregateMainPhase = (read: Parameters<typeof samplesOf>[2]): Measured => typical(samplesOf(arm, 'main', read));
  return {
    cpuUs: typical(cpuSamples(arm, 'peak')),
    capacityPerSec: typical(getBisectionSamples(arm, 'trial', parseObjectives(run.objective))),
    p50Ms: aggregateMainPhase((load) => mergeToolLatency([load], 'add').getQuantileMs(0.5)),
    idleMb: aggregateMainPhase((_, { values }) => (values.idleBytes ?? Number.NaN) / 1e6),
    sessionKb: estimateSampleMean(samplesOf(arm, 'sessions', (_, { values }) => (values.bytesPerSession ?? Number.NaN) / 1000)),
    startMs: aggregateMainPhase((_, { values }) => values.startMs),
  };
}

function computeMeasures(arms: RecordedArm[], run: RunInfo) {
  const computeExtraCpu = (before: RecordedArm | undefined, after: RecordedArm) =>
    pairedChange(cpuSamples(before, 'peak'), cpuSamples(after, 'peak')).relative;
  const stateless = arms.filter(({ protocol }) => protocol === 'stateless');
  const findLegacyArm = ({ tags }: RecordedArm): RecordedArm | undefined =>
    arms.find((arm) => arm.tags.subject === tags.subject && arm.protocol !== 'stateless');
  return {
    rows: rowsOf(arms, (arm) => computeArmMetrics(arm, run)),
    revisions: stateless.map((arm) => ({
      ...arm.tags,
      older: findLegacyArm(arm)?.protocol,
      extra: computeExtraCpu(findLegacyArm(arm), arm),
    })),
    gateways: stateless
      .filter(({ tags }) => tags.backend)
      .map((arm) => ({ ...arm.tags, extra: computeExtraCpu(armWith(stateless, { subject: arm.tags.backend }), arm) })),
  };
}

type Measures = ReturnType<typeof computeMeasures>;
type Row = Measures['rows'][number];
type MetricSelector = (row: Row) => Measured;

/** Best first. */
function rankRows(rows: Row[], read: MetricSelector, sign: 1 | -1): (Row & { figure: KnownEstimate })[] {
  return rows
    .flatMap((row) => [read(row)].filter(isKnown).map((figure) => ({ ...row, figure })))
    .sort((a, b) => sign * (a.figure.value - b.figure.value));
}

/** Subjects whose intervals overlap are tied. */
function describeRanking(rows: Row[], metricName: string, unit: string, read: MetricSelector, sign: 1 | -1 = 1): Finding | undefined {
  const ranking = rankRows(rows, read, sign);
  const [best, worst] = [ranking[0], ranking.at(-1)];
  if (!best || !worst) return undefined;
  const hasIntervalOverlap = ({ interval: a }: KnownEstimate, { interval: b }: KnownEstimate): boolean =>
    !a || !b || (a[0] <= b[1] && b[0] <= a[1]);
  const describeTies = (entry: typeof best): string => {
    const tied = ranking.filter((other) => other !== entry && hasIntervalOverlap(other.figure, entry.figure));
    if (tied.length > MAX_NAMED_TIES) return `, tied with ${tied.length} others`;
    return tied.length > 0 ? `, tied with ${formatList(tied.map(({ name }) => `"${name}"`))}` : '';
  };
  return finding(
    { best: best.figure, worst: worst.figure },
    (shown) =>
      `${metricName}: "${best.name}" leads with ${shown.best.in(unit)}${describeTies(best)}. "${worst.name}" is last with ${shown.worst} ${unit}${describeTies(worst)}.`,
  );
}

const createRankingChart = (rows: Row[], title: string, unit: string, read: MetricSelector, sign: 1 | -1 = 1): BarChart =>
  bars(title, `${unit}, with 95% intervals`, rankRows(rows, read, sign), read);

function buildSection({ rows, revisions, gateways }: Measures, _arms: RecordedArm[], run: RunInfo): Section {
  const objective = formatObjectives(parseObjectives(run.objective).slice(0, -1));
  const byCpu = [...rankRows(rows, ({ cpuUs }) => cpuUs, 1), ...rows.filter(({ cpuUs }) => !isKnown(cpuUs))];
  const subjects = rows.filter((row, index) => rows.findIndex(({ tags }) => tags.subject === row.tags.subject) === index);
  return {
    findings: [
      describeRanking(rows, 'CPU per call', 'µs', ({ cpuUs }) => cpuUs),
      describeRanking(rows, `Capacity at ${objective}`, 'calls/s', ({ capacityPerSec }) => capacityPerSec, -1),
      describeRanking(rows, 'Cold start', 'ms', ({ startMs }) => startMs),
      ...revisions.map(({ subject, older, extra }) =>
        finding(
          { extra },
          (shown) =>
            `${subject}, CPU of a 2026 call against a 2025 one ${older === 'session' ? 'on a session' : 'with no session'}: ${shown.extra.change('share')}.`,
        ),
      ),
      ...gateways.map(({ subject, backend, extra }) =>
        finding({ extra }, (shown) => `${subject}, with its backend's CPU, against ${backend} alone: ${shown.extra.change('share')}.`),
      ),
    ],
    remarks: [
      'Every subject has the same two tools: 70% of calls add two numbers, and 30% wait 10 ms and return 1 KB. Each is set up as its own docs show, with their default reply format. A gateway "before" a subject is a proxy for it.',
      run.settings.isPinned ? 'Each subject is pinned to one core.' : 'The subjects could not be pinned to one core here.',
      'Each round starts a new process and warms it until its rate stops rising. CPU per call is then measured at saturation, latency at 100 calls/s, and capacity by four trials of about a second, which can miss a rare pause. The intervals are from the spread between rounds. A metric has no interval if fewer than three rounds were usable, or all gave the same value.',
      'Cold start is from the command to the first result. Memory per session is the growth in resident memory over 500 sessions, garbage included.',
    ],
    tables: [
      table('Framework ranking, with 95% intervals', byCpu, {
        'CPU per call (µs)': ({ cpuUs }) => formatIntervalCell(cpuUs),
        'capacity (calls/s)': ({ capacityPerSec }) => formatIntervalCell(capacityPerSec),
        'p50 of add (ms)': ({ p50Ms }) => formatIntervalCell(p50Ms),
        'idle memory (MB)': ({ idleMb }) => formatIntervalCell(idleMb),
        'per session (KB)': ({ sessionKb }) => formatIntervalCell(sessionKb),
        'cold start (ms)': ({ startMs }) => formatIntervalCell(startMs),
      }),
      table(
        'Versions and "mcpscale check" results, on one process',
        subjects.map(({ tags }) => ({ ...tags, name: tags.subject })),
        {
          version: ({ version }) => version,
          failed: ({ checksFailed }) => checksFailed || 'none',
          warnings: ({ checksWarned }) => checksWarned || 'none',
        },
      ),
    ],
    charts: [
      createRankingChart(rows, 'Server CPU per call', 'µs', ({ cpuUs }) => cpuUs),
      createRankingChart(rows, `Capacity at ${objective}`, 'calls per second', ({ capacityPerSec }) => capacityPerSec, -1),
      createRankingChart(rows, 'Median latency of an instant tool, at equal load', 'ms', ({ p50Ms }) => p50Ms),
      createRankingChart(rows, 'Cold start: from the command to the first result', 'ms', ({ startMs }) => startMs),
      createRankingChart(rows, 'Memory when idle', 'MB', ({ idleMb }) => idleMb),
    ],
  };
}

export const LEAGUE_ANALYSER = { measure: computeMeasures, view: buildSection, compared: getComparisonMetrics } satisfies ScenarioAnalyser<
  Factors,
  string,
  Measures
>;
