import { waitUntil } from '../core/clock.ts';
import { createRange } from '../core/lists.ts';

/** A container's log output arrives slightly later than its responses. */
const LOG_DELAY_TIMEOUT_MS = 2000;

/**
 * Reconciles the side effects that replicas logged with the results that clients received. `ledger` maps arrival index to execution count.
 */
export async function reconcileSideEffects(
  ledger: Map<number, number>,
  arrivalCount: number,
  failedArrivals: number[],
): Promise<Record<string, number>> {
  const failed = new Set(failedArrivals);
  let lost = createRange(arrivalCount).filter((key) => !failed.has(key));
  const hasCaughtUp = (): boolean => {
    lost = lost.filter((key) => !ledger.has(key));
    return lost.length === 0;
  };
  await waitUntil(hasCaughtUp, LOG_DELAY_TIMEOUT_MS);
  const failedButRan = failedArrivals.filter((key) => ledger.has(key)).length;
  return {
    /** Calls that were acknowledged as successful but never executed. */
    effectsLost: lost.length,
    effectsNeverRan: failed.size - failedButRan,
    effectsUnacknowledged: failedButRan,
    effectsDoubled: [...ledger].filter(([key, executionCount]) => key >= 0 && executionCount > 1).length,
  };
}
