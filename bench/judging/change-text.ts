import { formatNumber } from '../core/format.ts';
import type { MetricChange } from './changes.ts';

const addSign = (text: string): string => (text.startsWith('-') ? text : `+${text}`);

export const formatRelativeChange = ({ before, isAdditive }: MetricChange, delta: number): string =>
  addSign(isAdditive ? `${formatNumber(delta)} pt` : `${((100 * delta) / before).toFixed(1)}%`);

export function formatMetricName({ scenario, arm, subject, tool, metric }: MetricChange): string {
  const prefix = arm === subject || arm === scenario ? '' : `${scenario}, ${arm}: `;
  return `${prefix}${tool === undefined ? '' : `${tool} `}${metric}`;
}

export function describeChange(change: MetricChange): string {
  const { before, after, low, high } = change;
  if (change.isBaselineFailing) return 'the baseline’s calls failed';
  if (low === 0 && high === 0) return 'none';
  const interval =
    low === null || high === null ? 'too few samples' : `${formatRelativeChange(change, low)} to ${formatRelativeChange(change, high)}`;
  return `${formatRelativeChange(change, after - before)} (${interval})`;
}
