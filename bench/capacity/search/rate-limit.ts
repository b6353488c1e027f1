// Measures the rate that a server accepts once it has responded with HTTP 429.

import type { Phase } from '../../core/records.ts';
import { goodputPerSec, hasRateLimitedCalls, mergeHistograms } from '../../metrics/calls.ts';
import type { Workload } from '../../workload/types.ts';
import { MIN_PHASE_MS } from './saturation.ts';
import type { SearchState } from './state.ts';

const PROBE = { budgetShare: 0.07, maxRejectionCount: 100, minPerSec: 4, excessFactor: 1.3, maxAttemptCount: 3 };
/** A token bucket gets the time to refill this many tokens before a trial. */
const REFILL = { tokenCount: 20, maxBudgetShare: 0.17 };

export const wasRateLimited = ({ phases }: SearchState): boolean => phases.some(({ load }) => hasRateLimitedCalls(load));

export async function measureRateLimit(state: SearchState, fastWorkload: Workload): Promise<void> {
  const { load } = state.phases.find((phase) => hasRateLimitedCalls(phase.load)) as Phase;
  let capPerSec = Math.max(PROBE.minPerSec, PROBE.excessFactor * goodputPerSec(load));
  const latencyMs = mergeHistograms(state.phases.map((phase) => phase.load)).getQuantileMs(0.5) || 0;
  for (let attempt = 0; attempt < PROBE.maxAttemptCount && state.remainingMs > MIN_PHASE_MS; attempt++, capPerSec *= 2) {
    const probe = await state.runClosedLoop('rate limit', fastWorkload, {
      concurrency: Math.ceil(1 + (2 * capPerSec * latencyMs) / 1000),
      durationMs: Math.round(Math.min(state.remainingMs, Math.max(MIN_PHASE_MS, PROBE.budgetShare * state.history.budgetMs))),
      stopAfterFailures: Math.max(PROBE.maxRejectionCount, Math.ceil(capPerSec)),
      capPerSec,
    });
    if (hasRateLimitedCalls(probe.load)) break;
  }
  const refillMs = (1000 * REFILL.tokenCount) / (state.fleet.saturatedPerSec ?? capPerSec);
  await state.driver.sleep(Math.min(refillMs, REFILL.maxBudgetShare * state.history.budgetMs));
}
