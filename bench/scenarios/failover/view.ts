import type { BestConfiguration, Section } from '../../analysis/analysis.ts';
import { byPercentile } from '../../analysis/charts.ts';
import type { Headline } from '../../analysis/content.ts';
import { createDisruptionCharts, createDisruptionFinding, DISRUPTION_COLUMNS } from '../../analysis/disruption-view.ts';
import { createHeadline, finding, mergeFindings, table } from '../../analysis/findings.ts';
import { formatCount } from '../../core/format.ts';
import type { ArmRecord, RunInfo } from '../../core/records.ts';
import { armsWith } from '../../metrics/calls.ts';
import { getValueOrDefault } from '../../metrics/measured.ts';
import { getBareServerNotes } from '../shared.ts';
import type { FailoverFactors } from './arms.ts';
import type { FailoverMeasures } from './measures.ts';

const RETRY_REQUIREMENT = 'Clients must retry failed calls, so the tools must be idempotent.';

function createCrashHeadline({ plain: { failed }, retried: { effectsDoubled } }: FailoverMeasures): Headline | undefined {
  const summary = mergeFindings(
    finding({ failed }, (shown) => shown.failed.value > 0 && `A crash of one replica failed ${shown.failed.share} of calls.`),
    finding(
      { effectsDoubled },
      ({ effectsDoubled: { value } }) => value > 0 && `Retrying them ran ${formatCount(value, 'side effect')} twice.`,
    ),
  );
  return createHeadline('risk', summary, { clause: 'retry calls that a crash interrupts' });
}

function selectBestArm(rows: FailoverMeasures['rows']): BestConfiguration | undefined {
  // Tie-breaker: at an equal failure rate, sessions also lose their state.
  const getStateLossPenalty = ({ protocol }: FailoverMeasures['rows'][number]): number => Number(protocol === 'session');
  const [best] = armsWith(rows, { fault: 'kill' }).sort(
    (a, b) => getValueOrDefault(a.failed, 1) - getValueOrDefault(b.failed, 1) || getStateLossPenalty(a) - getStateLossPenalty(b),
  );
  const summary = best && finding({ failed: best.failed }, (shown) => `${shown.failed.ofTotal} calls failed.`);
  return summary && best && { arm: best.name, why: summary.text, duty: best.tags.retry === 'nobody' ? undefined : RETRY_REQUIREMENT };
}

export const buildFailoverSection = (
  { rows, ...others }: FailoverMeasures,
  arms: ArmRecord<FailoverFactors, 'main'>[],
  run: RunInfo,
): Section => ({
  findings: armsWith(rows, { headline: true }).map(createDisruptionFinding),
  headlines: [createCrashHeadline({ rows, ...others })],
  best: selectBestArm(rows),
  remarks: getBareServerNotes(run),
  tables: [table('Impact of each fault, over all trials', rows, DISRUPTION_COLUMNS)],
  charts: [...createDisruptionCharts(rows, arms), byPercentile('Latency over the whole trial', armsWith(arms, { headline: true }))],
});
