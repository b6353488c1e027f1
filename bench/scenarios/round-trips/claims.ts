import type { Claim } from '../../analysis/claims.ts';
import { allOf, atMost, shareAtLeast } from '../../judging/rules.ts';
import { createExactEstimate, isKnown, type Measured } from '../../metrics/measured.ts';
import { createNoSharedStoreClaim } from '../no-shared-store.ts';
import type { RoundTripMeasures } from './measures.ts';

const getShareCount = (share: Measured): Measured => (isKnown(share) ? createExactEstimate(share.count ?? 0, share.n) : share);

export const ROUND_TRIPS_CLAIMS: Claim<RoundTripMeasures>[] = [
  createNoSharedStoreClaim('input rounds that complete with only a shared key', ({ completedAcrossReplicas }) => completedAcrossReplicas),
  {
    id: 'request-state',
    statement: 'Signed requestState lets any replica continue a call with low overhead',
    rule: allOf(
      atMost(1, 'share', 'the rise in CPU per round over elicitation on a session', ({ extraCpu }) => extraCpu),
      shareAtLeast(0.999, 'calls that complete across replicas', ({ completedAcrossReplicas }) => completedAcrossReplicas),
      atMost(0, '', 'the number of altered, expired or foreign states that are accepted', ({ badAccepted }) => getShareCount(badAccepted)),
    ),
  },
  {
    id: 'request-state-replay',
    statement: 'Signing requestState does not make it single-use',
    rule: shareAtLeast(0.5, 'replays that are accepted', ({ replaysAccepted }) => replaysAccepted),
  },
];
