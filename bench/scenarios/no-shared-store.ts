import type { Claim } from '../analysis/claims.ts';
import { shareAtLeast } from '../judging/rules.ts';
import type { Measured } from '../metrics/measured.ts';

/** One part of a claim that several scenarios test, each for its own kind of state. It passes only if every part does. */
export const createNoSharedStoreClaim = <Measures>(label: string, read: (measures: Measures) => Measured): Claim<Measures> => ({
  id: 'no-shared-store',
  statement: 'No shared store is needed',
  rule: shareAtLeast(0.99, label, read),
});
