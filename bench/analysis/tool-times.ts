// Results from the reference tool apply only to tools with the same service time distribution, so findings name the distribution.
import type { RunInfo } from '../core/records.ts';

import type { ArmLabel } from '../metrics/calls.ts';
import type { Finding } from './content.ts';

export const DISTRIBUTION_LABELS: Record<string, string> = {
  constant: 'a tool with a constant service time',
  'log-normal': 'a tool with log-normal service times (its p99 is 4 times its median)',
  'long-tailed': 'a long-tailed tool (5% of calls take 20 times as long)',
};

/** Such as "log-normal". Undefined for the user's own calls. Times are constant by default. */
export function getToolTimeDistribution(arms: ArmLabel[], { environment, settings }: RunInfo): string | undefined {
  return environment.server !== 'reference' || settings.workload ? undefined : (arms[0]?.tags.toolTimes ?? 'constant');
}

export const appendDistributionNote = <FindingType extends Finding>(
  findings: (FindingType | undefined)[],
  distribution: string | undefined,
): (FindingType | undefined)[] =>
  findings.map((finding) =>
    finding?.figures && distribution ? { ...finding, text: `${finding.text} (With a ${distribution} tool.)` } : finding,
  );

export const describeAssumedDistribution = (distribution: string | undefined): Finding | undefined =>
  distribution ? { text: `Measured on ${DISTRIBUTION_LABELS[distribution]}.` } : undefined;
