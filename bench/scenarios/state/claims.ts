import type { Claim } from '../../analysis/claims.ts';
import { createNoSharedStoreClaim } from '../no-shared-store.ts';
import type { StateMeasures } from './measures.ts';

export const STATE_CLAIMS: Claim<StateMeasures>[] = [
  createNoSharedStoreClaim('carts that survive a replica crash when the client stores them', ({ carriedSurvived }) => carriedSurvived),
];
