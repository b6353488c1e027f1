import type { BestConfiguration, Section } from '../../analysis/analysis.ts';
import { createBarRows, createFirstTrialCharts, getArmColour, timeline } from '../../analysis/charts.ts';
import type { Finding, Headline, LineChart } from '../../analysis/content.ts';
import { createHeadline, finding, formatCell, mergeFindings, table } from '../../analysis/findings.ts';
import { capitalizeText, formatList, formatPercent } from '../../core/format.ts';
import type { ArmRecord, RunInfo } from '../../core/records.ts';
import { armsWith } from '../../metrics/calls.ts';
import { getValueOrDefault, isKnown, isLowerBoundAbove, type Measured, scaleEstimate } from '../../metrics/measured.ts';
import type { DataPoint } from '../../metrics/statistics.ts';
import { getBareServerNotes } from '../shared.ts';
import { type DegradedFactors, type DegradedPhaseName, FAILURE_MODES } from './arms.ts';
import type { DegradedMeasures } from './measures.ts';

const FAILURE_MODE_LABELS = { slow: 'was slow', 'fails fast': 'failed fast', dark: 'was blackholed', 'replies 503': 'replied 503' };
/** Above this share of affected calls in the second half of a fault, the balancer has not taken the replica out. */
const ROUTED_AROUND_SHARE = 0.05;

function describeUnhealthyReplica({ name, failureModes }: DegradedMeasures['rows'][number]): Finding | undefined {
  const known = failureModes.flatMap(({ sickness: failureMode, affected }) => (isKnown(affected) ? [{ failureMode, affected }] : []));
  const parts = known.map(({ failureMode, affected }) => `${formatPercent(affected.value)} when it ${FAILURE_MODE_LABELS[failureMode]}`);
  const { sessionsLost } = failureModes.find((entry) => entry.sickness === 'dark') as (typeof failureModes)[number];
  return mergeFindings(
    finding(
      Object.fromEntries(known.map(({ failureMode, affected }) => [failureMode, affected])),
      () => known.length > 0 && `${capitalizeText(name)}: the share of calls affected by one unhealthy replica was ${formatList(parts)}.`,
    ),
    finding({ sessionsLost }, (shown) => shown.sessionsLost.value > 0 && `${shown.sessionsLost} sessions were lost.`),
  );
}

/** Whether passive checks notice a replica that answers every POST with 503. */
function describePassiveChecks({ tags, failureModes }: DegradedMeasures['rows'][number]): Finding | undefined {
  const affectedShare = failureModes.find(({ sickness: failureMode }) => failureMode === 'replies 503')?.stillAffected;
  if (!affectedShare) return undefined;
  return finding({ affectedShare }, (shown) =>
    isLowerBoundAbove(affectedShare, ROUTED_AROUND_SHARE)
      ? `Passive checks on ${tags.balancer} did not eject a replica that replied 503: ${shown.affectedShare.percent} of calls still failed. Use active checks, such as HAProxy's or a readiness probe.`
      : `With passive checks on ${tags.balancer}, ${shown.affectedShare.percent} of calls still failed while a replica replied 503.`,
  );
}

function describeRoundTripLatency({
  name,
  sessions,
  stateless,
  discoveringFirstMs,
}: DegradedMeasures['distances'][number]): Finding | undefined {
  const describeLatencies = (protocolLabel: string, { firstMs, wholeMs }: typeof sessions) =>
    finding(
      { [`${protocolLabel}FirstMs`]: firstMs, [`${protocolLabel}WholeMs`]: wholeMs },
      (shown) =>
        `${capitalizeText(protocolLabel)}: ${shown[`${protocolLabel}FirstMs`]} ms, and ${shown[`${protocolLabel}WholeMs`]} ms for a whole conversation.`,
    );
  const parts = [describeLatencies('sessions', sessions), describeLatencies('stateless', stateless)];
  if (!parts.some(Boolean)) return undefined;
  return mergeFindings(
    { text: `A new client’s time to first result, at a round-trip time of ${name}.` },
    ...parts,
    finding({ discoveringFirstMs }, (shown) => `With server/discover first: ${shown.discoveringFirstMs} ms.`),
  );
}

function createRoundTripChart(distances: DegradedMeasures['distances']): LineChart {
  const getPoints = (read: (row: DegradedMeasures['distances'][number]) => Measured): DataPoint[] =>
    distances.flatMap((row) => [read(row)].filter(isKnown).map(({ value }): DataPoint => [row.roundTripMs, value]));
  return {
    kind: 'lines',
    title: 'A new client’s time to its first result',
    xLabel: 'round trip (ms)',
    yLabel: 'ms',
    series: [
      { label: 'sessions', colour: 'session', points: getPoints(({ sessions }) => sessions.firstMs) },
      { label: 'stateless, with server/discover', colour: 'mixed', points: getPoints(({ discoveringFirstMs }) => discoveringFirstMs) },
      { label: 'stateless', colour: 'stateless', points: getPoints(({ stateless }) => stateless.firstMs) },
    ],
  };
}

function createFirstResultHeadline(highestRtt: DegradedMeasures['distances'][number] | undefined): Headline | undefined {
  const figures = highestRtt && { statelessMs: highestRtt.stateless.firstMs, sessionsMs: highestRtt.sessions.firstMs };
  const summary =
    figures &&
    finding(
      figures,
      (shown) =>
        `At a round-trip time of ${highestRtt.name}, a new client had its first result after ${shown.statelessMs} ms, against ${shown.sessionsMs} ms with a handshake.`,
    );
  return createHeadline('gain', summary, {
    clause: highestRtt && isLowerBoundAbove(highestRtt.firstSaving, 0) ? 'a lower time to first result' : undefined,
  });
}

function selectBestArm(rows: DegradedMeasures['rows']): BestConfiguration | undefined {
  const getMaxAffectedShare = ({ failureModes }: DegradedMeasures['rows'][number]): number =>
    Math.max(...failureModes.map(({ affected }) => getValueOrDefault(affected, 1)));
  const [best] = rows.toSorted((a, b) => getMaxAffectedShare(a) - getMaxAffectedShare(b));
  if (!best || getMaxAffectedShare(best) === 1) return undefined;
  const requirement = best.tags.health === 'active' ? 'The server needs a health endpoint that fails when its tools would.' : undefined;
  return { arm: best.name, why: `No failure mode affected over ${formatPercent(getMaxAffectedShare(best))} of calls.`, duty: requirement };
}

export function buildDegradedSection(
  { rows, distances }: DegradedMeasures,
  arms: ArmRecord<DegradedFactors, DegradedPhaseName>[],
  run: RunInfo,
): Section {
  const cells = rows.flatMap((row) =>
    row.failureModes
      .filter(({ affected }) => isKnown(affected))
      .map((entry) => ({ ...row, ...entry, name: `${entry.sickness}: ${row.name}` })),
  );
  const byFailureMode = FAILURE_MODES.flatMap((failureMode) => cells.filter((entry) => entry.sickness === failureMode));
  return {
    findings: [
      ...armsWith(rows, { headline: true }).map(describeUnhealthyReplica),
      ...armsWith(rows, { health: 'passive', protocol: 'stateless' }).map(describePassiveChecks),
      ...distances.slice(-1).map(describeRoundTripLatency),
    ],
    headlines: [createFirstResultHeadline(distances.at(-1))],
    best: selectBestArm(rows),
    remarks: [
      'A call is affected if it fails or the unhealthy replica serves it. Slow is 250 ms more for every request, health checks included. A blackholed ("dark") replica accepts connections and never responds.',
      'Health checks run every 250 ms here. With a longer interval, the impact lasts proportionally longer.',
      ...getBareServerNotes(run),
    ],
    tables: [
      table('While one replica was unhealthy', byFailureMode, {
        'calls affected': ({ affected }) => formatCell(affected, ({ share }) => share),
        'in the fault’s second half': ({ stillAffected }) => formatCell(stillAffected, (shown) => shown.percent),
        'calls failed': ({ failed }) => failed,
        'sessions lost': ({ sessionsLost }) => sessionsLost,
      }),
      table(
        'A new client, by round trip: medians in ms',
        distances.filter(({ sessions, stateless }) => isKnown(sessions.firstMs) || isKnown(stateless.firstMs)),
        {
          'first result, sessions': ({ sessions }) => sessions.firstMs,
          'first result, stateless': ({ stateless }) => stateless.firstMs,
          'with server/discover': ({ discoveringFirstMs }) => discoveringFirstMs,
          'conversation, sessions': ({ sessions }) => sessions.wholeMs,
          'conversation, stateless': ({ stateless }) => stateless.wholeMs,
        },
      ),
    ],
    charts: [
      {
        kind: 'bars',
        title: 'Calls affected by one unhealthy replica',
        unit: '% of calls',
        rows: byFailureMode.flatMap((row) => createBarRows(row.name, getArmColour(row), scaleEstimate(row.affected, 100))),
      },
      createRoundTripChart(distances),
      ...createFirstTrialCharts(armsWith(arms, { headline: true }), 'dark', (arm, phase) => timeline(capitalizeText(arm.name), phase)),
    ],
  };
}
