// Findings, table columns and charts shared by all fault injection scenarios.
import { capitalizeText, formatCount } from '../core/format.ts';
import type { ArmRecord } from '../core/records.ts';
import type { ArmLabel } from '../metrics/calls.ts';
import type { DisruptionMetrics } from '../metrics/disruption.ts';
import { isKnown, scaleEstimate } from '../metrics/measured.ts';
import { bars, createFirstTrialCharts, timeline } from './charts.ts';
import type { Chart, Finding } from './content.ts';
import { finding, formatCell, formatProportionCell, mergeFindings, type TableColumns } from './findings.ts';

type DisruptionRow = ArmLabel & DisruptionMetrics;

function formatRecoveryTime({ trialsStillFailing, recoveryMs }: DisruptionRow): string {
  if (isKnown(trialsStillFailing) && trialsStillFailing.value > 0)
    return formatCell(trialsStillFailing, ({ ofTotal }) => `never, in ${ofTotal} trials`);
  return formatCell(scaleEstimate(recoveryMs, 1 / 1000), String);
}

export const DISRUPTION_COLUMNS: TableColumns<DisruptionRow> = {
  'calls failed': ({ failed }) => formatProportionCell(failed),
  'failure kinds': ({ kinds }) => kinds,
  'clients affected': ({ clientsAffected }) => formatCell(clientsAffected, ({ ofTotal }) => ofTotal),
  'sessions lost': ({ sessionsLost }) => formatCell(sessionsLost, ({ ofTotal }) => ofTotal),
  retries: ({ retries }) => retries,
  'recovered within (s)': formatRecoveryTime,
  'p99 (ms)': ({ p99Ms }) => p99Ms,
  'acknowledged, not executed': ({ effectsLost }) => effectsLost,
  'executed, not acknowledged': ({ effectsUnacknowledged }) => effectsUnacknowledged,
  'executed twice': ({ effectsDoubled }) => effectsDoubled,
};

export function createDisruptionFinding(row: DisruptionRow): Finding | undefined {
  const { failed, sessionsLost, effectsLost, effectsDoubled, trialsStillFailing } = row;
  return mergeFindings(
    finding(
      { failed },
      (formatted) => `${capitalizeText(row.name)}: ${formatted.failed.ofTotal} calls failed (${formatted.failed.percent}).`,
    ),
    finding(
      { sessionsLost },
      (formatted) => formatted.sessionsLost.value > 0 && `${formatted.sessionsLost.ofTotal} opened sessions were lost.`,
    ),
    finding(
      { effectsLost },
      ({ effectsLost: { value } }) => value > 0 && `${formatCount(value, 'call')} succeeded for the client but never executed.`,
    ),
    finding({ effectsDoubled }, ({ effectsDoubled: { value } }) => value > 0 && `${formatCount(value, 'side effect')} ran twice.`),
    finding(
      { trialsStillFailing },
      ({ trialsStillFailing: formatted }) => formatted.value > 0 && `Calls were still failing at the end of ${formatted.ofTotal} trials.`,
    ),
  );
}

/** The call rate and median latency that a fault verdict assumes. */
export const describeFaultConditions = ({ ratePerSec, p50Ms }: Pick<DisruptionMetrics, 'ratePerSec' | 'p50Ms'>): Finding | undefined =>
  finding({ ratePerSec, p50Ms }, (formatted) => `Measured at ${formatted.ratePerSec} calls/s of about ${formatted.p50Ms} ms each.`);

export const createDisruptionCharts = (rows: DisruptionRow[], arms: ArmRecord[]): Chart[] => [
  bars('Failed calls', '% of calls, with 95% intervals', rows, ({ failed }) => scaleEstimate(failed, 100)),
  ...createFirstTrialCharts(
    arms.filter(({ tags }) => tags.headline),
    'main',
    (arm, phase) => timeline(capitalizeText(arm.name), phase),
  ),
];
