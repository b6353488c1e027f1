import type { Claim } from '../../analysis/claims.ts';
import { allOf, atMost, forEach } from '../../judging/rules.ts';
import type { BalancingMeasures } from './measures.ts';

export const BALANCING_CLAIMS: Claim<BalancingMeasures>[] = [
  {
    id: 'round-robin-enough',
    statement: 'Plain round-robin is enough: load-aware routing gains little',
    rule: allOf<BalancingMeasures>(
      forEach(
        'tool',
        ({ latencyCuts }) => latencyCuts,
        atMost(0.25, 'share', 'the reduction in the p90 of fast calls with least connections', (reduction) => reduction),
      ),
      forEach(
        'tool',
        ({ capacityGains }) => capacityGains,
        atMost(0.1, 'share', 'the capacity that least connections adds', (gain) => gain),
      ),
    ),
  },
];
