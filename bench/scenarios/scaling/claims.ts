import type { Claim } from '../../analysis/claims.ts';
import { atLeast, orOnlyIf } from '../../judging/rules.ts';
import type { ScalingMeasures } from './measures.ts';

const MIN_CAPACITY_GAIN = 0.1;

export const SCALING_CLAIMS: Claim<ScalingMeasures>[] = [
  {
    id: 'spare-capacity',
    statement: 'Affinity forces spare capacity',
    rule: atLeast(0.2, 'share', 'the part of a sticky fleet that must stay idle to meet the objectives', ({ stickySpare }) => stickySpare),
  },
  {
    id: 'near-limit',
    statement: 'Round-robin can run closer to saturation than sticky routing',
    rule: orOnlyIf(
      atLeast(MIN_CAPACITY_GAIN, 'share', 'the extra load that round-robin sustains with even clients', ({ gain }) => gain.even),
      'a few clients generate much of the load',
      atLeast(MIN_CAPACITY_GAIN, 'share', 'the extra load that it sustains with skewed clients', ({ gain }) => gain.skewed),
    ),
    assumes: () => ({ text: 'The gain is largest for a tool with a constant service time. With a long tail it can be a loss.' }),
  },
];
