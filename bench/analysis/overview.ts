import { capitalizeText } from '../core/format.ts';
import type { ArmRecord } from '../core/records.ts';
import { failuresOf, findMainPhase, formatFailuresByKind, goodputPerSec } from '../metrics/calls.ts';
import { meanOver, quantileOver, shareOver } from '../metrics/samples.ts';
import type { Section } from './analysis.ts';
import { byPercentile, createFirstTrialCharts, timeline } from './charts.ts';
import { finding, table } from './findings.ts';

/** The default section, for a scenario that defines no view. */
export function createOverviewSection(arms: ArmRecord[]): Section {
  const phase = findMainPhase(arms.flatMap(({ trials }) => trials[0]?.phases ?? []))?.name ?? 'main';
  const rows = arms.map((arm) => ({
    name: arm.name,
    goodput: meanOver(arm, phase, goodputPerSec),
    p50Ms: quantileOver(arm, phase, 0.5),
    p99Ms: quantileOver(arm, phase, 0.99),
    failed: shareOver(arm, phase, failuresOf),
    kinds: formatFailuresByKind(arm, phase),
  }));
  return {
    findings: rows.map(({ name, goodput, p99Ms, failed }) =>
      finding(
        { goodput, p99Ms, failed },
        (formatted) =>
          `${capitalizeText(name)}: ${formatted.goodput} calls/s at a p99 of ${formatted.p99Ms} ms, and ${formatted.failed.share} failed.`,
      ),
    ),
    tables: [
      table('Results by configuration', rows, {
        'goodput (calls/s)': ({ goodput }) => goodput,
        'p50 (ms)': ({ p50Ms }) => p50Ms,
        'p99 (ms)': ({ p99Ms }) => p99Ms,
        'calls failed': ({ kinds }) => kinds,
      }),
    ],
    charts: [
      byPercentile('Latency by percentile', arms, phase),
      ...createFirstTrialCharts(arms, phase, (arm, firstPhase) => timeline(capitalizeText(arm.name), firstPhase)),
    ],
  };
}
