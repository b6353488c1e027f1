import type { Section } from '../../analysis/analysis.ts';
import { bars } from '../../analysis/charts.ts';
import { finding, formatCell, formatIntervalCell, table } from '../../analysis/findings.ts';
import { capitalizeText, formatList, formatNumber } from '../../core/format.ts';
import { createUnknownEstimate, getComplement, scaleEstimate } from '../../metrics/measured.ts';
import { INVALID_STATE_KINDS, SECOND_ROUND_KINDS } from './arms.ts';
import type { RoundTripMeasures } from './measures.ts';

const getEmptyStateCpuUs = ({ sizes }: RoundTripMeasures['costs'][number]) => sizes[0]?.roundUs ?? createUnknownEstimate('not-run');

export function buildRoundTripSection(measures: RoundTripMeasures): Section {
  const { costs, keys, guards, completedAcrossReplicas: completed, badAccepted, replaysAccepted, singleUseReplaysAccepted } = measures;
  const bySize = costs.flatMap(({ name, sizes }) =>
    sizes.map((size) => ({ ...size, name: `${name}, ${formatNumber(size.stateBytes)} bytes of state` })),
  );
  const acceptedColumns = SECOND_ROUND_KINDS.map((kind, index) => [
    kind,
    ({ accepted }: RoundTripMeasures['guards'][number]) =>
      formatCell(accepted[index] ?? createUnknownEstimate('not-run'), ({ ofTotal }) => ofTotal),
  ]);
  return {
    findings: [
      ...costs.map((row) =>
        finding({ roundUs: getEmptyStateCpuUs(row) }, (shown) => `A round takes ${shown.roundUs.in('µs')} of server CPU with ${row.name}.`),
      ),
      finding({ completed }, (shown) => `With one key on all replicas, ${shown.completed.share} of calls completed behind round-robin.`),
      ...keys.map((row) =>
        finding({ completed: row.completed }, (shown) => `${capitalizeText(row.name)}: ${shown.completed.share} of calls completed.`),
      ),
      finding(
        { badAccepted },
        (shown) => `${shown.badAccepted.ofTotal} second rounds with invalid state (${formatList([...INVALID_STATE_KINDS])}) were accepted.`,
      ),
      finding({ replaysAccepted }, (shown) => `${shown.replaysAccepted.ofTotal} replays were accepted.`),
      finding(
        { singleUseReplaysAccepted },
        (shown) => `With single use enforced in Redis, ${shown.singleUseReplaysAccepted.ofTotal} were accepted.`,
      ),
    ],
    tables: [
      table('Cost of a call with one input round', bySize, {
        'CPU per round (µs)': ({ roundUs }) => formatIntervalCell(roundUs),
        'p50 (ms)': ({ p50Ms }) => p50Ms,
        bytes: ({ bytes }) => bytes,
      }),
      table('Second rounds that were accepted', guards, Object.fromEntries(acceptedColumns)),
    ],
    charts: [
      bars('Server CPU per round, with no state', 'µs, with 95% intervals', costs, getEmptyStateCpuUs),
      bars('Failed calls by key management strategy', '% of calls', keys, (row) => scaleEstimate(getComplement(row.completed), 100)),
    ],
  };
}
