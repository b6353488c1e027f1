import type { Section } from '../../analysis/analysis.ts';
import { bars, createFirstTrialCharts, timeline } from '../../analysis/charts.ts';
import { finding, formatIntervalCell, formatProportionCell, mergeFindings, table } from '../../analysis/findings.ts';
import { capitalizeText, formatNumber } from '../../core/format.ts';
import type { ArmRecord } from '../../core/records.ts';
import { getComplement, scaleEstimate } from '../../metrics/measured.ts';
import type { StateFactors, StatePhaseName } from './arms.ts';
import type { StateMeasures } from './measures.ts';

export function buildStateSection(
  { carts, indexes, lostInRedisStall }: StateMeasures,
  arms: ArmRecord<StateFactors, StatePhaseName>[],
): Section {
  const bySize = carts.flatMap(({ name, sizes }) =>
    sizes.map((size) => ({ ...size, name: `${name}, items of ${formatNumber(size.itemBytes)} bytes` })),
  );
  return {
    findings: [
      ...carts.map(({ name, survived, largestBytes }) =>
        mergeFindings(
          finding(
            { survived },
            (shown) =>
              `${capitalizeText(name)}: ${shown.survived.share} of conversations survived a replica crash with the correct contents.`,
          ),
          finding({ largestBytes }, (shown) => `With items of 30 KB, a conversation transfers ${shown.largestBytes} bytes.`),
        ),
      ),
      finding({ lostInRedisStall }, (shown) => `When Redis stalled, ${shown.lostInRedisStall.share} of the trial's conversations failed.`),
      ...indexes.map(({ name, cpuUs }) =>
        finding({ cpuUs }, (shown) => `With an expensive ${name}, a call takes ${shown.cpuUs.in('µs')} of CPU.`),
      ),
    ],
    tables: [
      table('A five-step cart conversation during a replica crash; clients retry', carts, {
        completed: ({ survived }) => formatProportionCell(survived),
        'wrong contents': ({ wrongContents }) => wrongContents,
        'calls failed': ({ kinds }) => kinds,
      }),
      table('The same conversation, with no fault', bySize, { 'p50 (ms)': ({ p50Ms }) => p50Ms, bytes: ({ bytes }) => bytes }),
      table('An expensive index, with ten calls per client', indexes, {
        'CPU per call (µs)': ({ cpuUs }) => formatIntervalCell(cpuUs),
        'p50 (ms)': ({ p50Ms }) => p50Ms,
        'p99 (ms)': ({ p99Ms }) => p99Ms,
        'calls failed': ({ kinds }) => kinds,
      }),
    ],
    charts: [
      bars('Conversations lost in a replica crash', '% of the trial’s conversations', carts, ({ survived }) =>
        scaleEstimate(getComplement(survived), 100),
      ),
      bars('Bytes per conversation, with items of 30 KB', 'bytes', carts, ({ largestBytes }) => largestBytes),
      bars('CPU per call with an expensive index', 'µs, with 95% intervals', indexes, ({ cpuUs }) => cpuUs),
      ...createFirstTrialCharts(arms, 'redis stall', (_, phase) => timeline('Cart in Redis, when Redis stalls', phase)),
    ],
  };
}
