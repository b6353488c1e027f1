import type { BestConfiguration, Section } from '../../analysis/analysis.ts';
import { bars } from '../../analysis/charts.ts';
import type { Finding } from '../../analysis/content.ts';
import { createDisruptionCharts, createDisruptionFinding, DISRUPTION_COLUMNS } from '../../analysis/disruption-view.ts';
import { createHeadline, finding, mergeFindings, table } from '../../analysis/findings.ts';
import { formatCount, formatDuration } from '../../core/format.ts';
import type { ArmRecord, RunInfo } from '../../core/records.ts';
import { armsWith, armWith } from '../../metrics/calls.ts';
import {
  createExactEstimate,
  createUnknownEstimate,
  getValueOrDefault,
  isKnown,
  isLowerBoundAbove,
  scaleEstimate,
} from '../../metrics/measured.ts';
import { getBareServerNotes } from '../shared.ts';
import type { RollingRestartFactors } from './arms.ts';
import type { RollingRestartMeasures } from './measures.ts';

const IMBALANCE_THRESHOLD = 1.2;
const RELOAD_REMARK =
  'Deregistering and re-registering a replica requires two balancer reloads. A reload closes idle client connections, and a call sent at that moment fails as a network error.';

/** What the user's server did on SIGTERM, and what its deploy needs. */
function describeShutdown({ stops, failed }: RollingRestartMeasures['rows'][number]): Finding | undefined {
  const { killed, exitAfterMs, slowCallsCut, graceMs, slowestMs } = stops;
  const formatGracePeriod = (ms: number): string => `a grace period of at least ${Math.ceil(ms / 1000) + 1} s`;
  if (isLowerBoundAbove(killed, 0)) {
    return finding({ killed, graceMs, slowestMs }, (shown) => {
      const observation = `${shown.killed.ofTotal} replicas were killed after the grace period of ${formatDuration(shown.graceMs.value)}.`;
      if (shown.slowestMs.value < 0.8 * shown.graceMs.value)
        return `${observation} No call takes that long, so the server ignores SIGTERM or waits for idle connections.`;
      return `${observation} The slowest call takes ${formatDuration(shown.slowestMs.value)}, so it needs ${formatGracePeriod(shown.slowestMs.value)}.`;
    });
  }
  return finding({ exitAfterMs, slowestMs }, (shown) => {
    const abortedCount = (isKnown(failed) ? (failed.count ?? 0) : 0) + (isKnown(slowCallsCut) ? (slowCallsCut.count ?? 0) : 0);
    const exit = `within ${formatDuration(shown.exitAfterMs.value)} of SIGTERM`;
    if (abortedCount === 0)
      return `Each replica finished its calls and exited ${exit}. It needs ${formatGracePeriod(Math.max(shown.slowestMs.value, shown.exitAfterMs.value))}.`;
    const remedy = `It must stop accepting connections, finish its calls and only then exit, which needs ${formatGracePeriod(shown.slowestMs.value)}.`;
    return `The replicas exited ${exit}, with ${formatCount(abortedCount, 'call')} in flight or arriving. ${remedy}`;
  });
}

const describeRestart = (row: RollingRestartMeasures['rows'][number]): Finding | undefined =>
  mergeFindings(
    createDisruptionFinding(row),
    finding({ deploySeconds: row.deploySeconds }, (shown) => `The deploy took ${shown.deploySeconds} s.`),
    finding(
      { imbalance: row.imbalanceAfterwards },
      (shown) => shown.imbalance.value > IMBALANCE_THRESHOLD && `It left the busiest replica at ${shown.imbalance} times the mean.`,
    ),
  );

const DRAIN_REQUIREMENT =
  'On SIGTERM the server must stop accepting connections, complete its in-flight calls, and only then exit. It should send "Connection: close" meanwhile, so that the balancer stops using its keep-alive connections.';

const MAX_FAILS_REQUIREMENT = 'The balancer must not mark a restarted replica as down (max_fails=0 on nginx). Clients need not retry.';

function createHeadlines({ rows, abrupt, drained, undrainedSessions }: RollingRestartMeasures): Section['headlines'] {
  const baselineRows = armsWith(rows, { front: 'balancer', nginx: 'tuned', hasShortSessions: false, headline: true });
  const [lost, drainedFailed, abruptFailed] = [undrainedSessions.sessionsLost, drained.failed, abrupt.failed];
  const isClean = isKnown(drainedFailed) && drainedFailed.value === 0;
  const gain = finding(
    { drainedFailed, lost, sessionsFailed: undrainedSessions.failed },
    (shown) =>
      `Restarting every stateless replica, with a drain, failed ${shown.drainedFailed.ofTotal} calls. With sessions it failed ${shown.sessionsFailed.ofTotal}, and lost ${shown.lost.ofTotal} sessions with their state.`,
  );
  const risk = finding(
    { abruptFailed },
    (shown) => shown.abruptFailed.value > 0 && `A restart with no drain still failed ${shown.abruptFailed.share} of calls.`,
  );
  const marksDown = armWith(rows, { protocol: 'stateless', drain: 'calls', nginx: 'default' })?.failed ?? createUnknownEstimate('not-run');
  const maxFailsRisk = finding(
    { marksDown },
    (shown) =>
      shown.marksDown.value > 0 &&
      `With nginx’s default max_fails, a fast restart failed ${shown.marksDown.share} of calls despite the drain.`,
  );
  const lostSessionsChart = bars(
    'Sessions lost in a restart',
    '% of sessions',
    baselineRows.filter(({ tags }) => tags.drain === 'calls'),
    (row) => (row.protocol === 'session' ? scaleEstimate(row.sessionsLost, 100) : createExactEstimate(0)),
  );
  return [
    createHeadline('gain', gain, {
      chart: lostSessionsChart,
      clause: isClean && isLowerBoundAbove(lost, 0) ? 'restarts that lose nothing' : undefined,
    }),
    createHeadline('risk', risk, {
      chart: bars(
        'Calls that failed in a restart',
        '% of calls',
        armsWith(rows, { protocol: 'stateless', front: 'balancer', headline: true }),
        ({ failed }) => scaleEstimate(failed, 100),
      ),
      clause: 'drain calls before a restart',
    }),
    createHeadline('risk', maxFailsRisk, { clause: 'set max_fails=0 on nginx' }),
  ];
}

function selectBestArm(rows: RollingRestartMeasures['rows']): BestConfiguration | undefined {
  const getLossScore = ({ failed, sessionsLost }: RollingRestartMeasures['rows'][number]): number =>
    getValueOrDefault(failed, 1) + getValueOrDefault(sessionsLost, 0);
  // Tie-breaker: prefer tuned nginx, whose result is reliable.
  const [best] = rows
    .filter(({ tags }) => tags.drain !== 'none')
    .sort((a, b) => getLossScore(a) - getLossScore(b) || Number(a.tags.nginx === 'default') - Number(b.tags.nginx === 'default'));
  const summary = best && finding({ failed: best.failed }, (shown) => `${shown.failed.ofTotal} calls failed.`);
  return summary && best && { arm: best.name, why: summary.text, duty: `${DRAIN_REQUIREMENT} ${MAX_FAILS_REQUIREMENT}` };
}

export function buildRollingRestartSection(
  measures: RollingRestartMeasures,
  arms: ArmRecord<RollingRestartFactors, 'main'>[],
  run: RunInfo,
): Section {
  const { rows } = measures;
  const drained = armsWith(rows, { gated: true }).at(-1);
  const hasReloadErrors = rows.some(({ networkErrors }) => isLowerBoundAbove(networkErrors, 0));
  return {
    findings: [
      ...(run.environment.server === 'reference' || !drained ? [] : [describeShutdown(drained)]),
      ...armsWith(rows, { headline: true }).map(describeRestart),
    ],
    headlines: createHeadlines(measures),
    best: selectBestArm(rows),
    remarks: [...(hasReloadErrors ? [RELOAD_REMARK] : []), ...getBareServerNotes(run)],
    tables: [
      table('Impact of each restart, over all trials', rows, {
        ...DISRUPTION_COLUMNS,
        'deploy (s)': ({ deploySeconds }) => deploySeconds,
        'busiest ÷ mean afterwards': ({ imbalanceAfterwards }) => imbalanceAfterwards,
      }),
    ],
    charts: createDisruptionCharts(rows, arms),
  };
}
