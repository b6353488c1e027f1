// Checks that the server recovers from load, and that it does not slow down as it runs.

import { Histogram } from '../../core/histogram.ts';
import type { Phase } from '../../core/records.ts';
import { countToolFailures } from '../../core/tool-metrics.ts';
import { diagnoseLatencyDrift, hasSlowedDown } from '../../diagnose/drift.ts';
import { findFailingTools, RECOVERY_DELAYS_MS, RECOVERY_PROBE_CALL_COUNT } from '../../diagnose/failures.ts';
import { countCompletedCalls, hasRateLimitedCalls, mergeHistograms } from '../../metrics/calls.ts';
import type { Workload } from '../../workload/types.ts';
import { getStepName } from '../../workload/types.ts';
import { selectCheckpoints } from '../diagnoses.ts';
import { getLoadsByPhaseName } from '../fit.ts';
import { equalizeWeights, removeThinkTime } from './mix.ts';
import type { SearchState } from './state.ts';

const CHECKPOINT = { callsPerEntry: 8, minCallCount: 12, durationMs: 2000 };
const MIN_PROBE_TIMEOUT_MS = 2000;
/** A server that has slowed down gets its heaviest load again, up to this many times, to see whether it continues to. */
const MAX_DRIFT_ROUND_COUNT = 2;

/** Ends a search whose phases already decide its result. */
export class SearchEnded extends Error {}

/** If a tool failed most of its calls in `phase`, probes it with a few calls at a time until it succeeds. */
export async function requireRecovery(state: SearchState, { name, load }: Phase): Promise<void> {
  const { workload } = state.options;
  const lastSlice = load.slices.findLast((slice) => countCompletedCalls(slice) > 0);
  const failingTools = Object.entries(lastSlice?.tools ?? {}).flatMap(([tool, { latency, failed }]) =>
    failed > Histogram.merge([latency]).count && countToolFailures([load], tool) >= RECOVERY_PROBE_CALL_COUNT ? tool : [],
  );
  const entry = workload.mix.find(({ steps }) => steps.some((step) => failingTools.includes(getStepName(step))));
  if (name === 'recovery' || !entry || hasRateLimitedCalls(load)) return;
  const serialMs = mergeHistograms(getLoadsByPhaseName(state.phases, 'alone', 'slow tools')).getQuantileMs(1) || 0;
  const timeoutMs = Math.round(Math.max(MIN_PROBE_TIMEOUT_MS, 5 * serialMs));
  for (const delayMs of RECOVERY_DELAYS_MS) {
    await state.driver.sleep(delayMs);
    const probe = await state.runClosedLoop('recovery', removeThinkTime(workload, [entry]), {
      concurrency: RECOVERY_PROBE_CALL_COUNT,
      maxArrivals: RECOVERY_PROBE_CALL_COUNT,
      durationMs: timeoutMs + 1000,
      timeoutMs,
    });
    if (findFailingTools(probe.load).length === 0) return;
  }
  throw new SearchEnded();
}

/** Repeats the first serial measurement. */
export async function requireNoDrift(state: SearchState, fastWorkload: Workload): Promise<void> {
  if (state.phases.at(-1)?.name === 'checkpoint') return;
  const workload = { ...fastWorkload, mix: equalizeWeights(fastWorkload.mix) };
  const maxArrivals = Math.max(CHECKPOINT.minCallCount, CHECKPOINT.callsPerEntry * workload.mix.length);
  for (let round = 0; state.remainingMs + state.history.reservedMs > 2 * CHECKPOINT.durationMs; round++) {
    const durationMs = Math.min(CHECKPOINT.durationMs * (1 + round), Math.round(state.history.budgetMs / 20));
    await state.runClosedLoop('checkpoint', workload, { concurrency: 1, maxArrivals, durationMs });
    const checkpoints = selectCheckpoints(state.phases);
    if (diagnoseLatencyDrift(checkpoints).length > 0) throw new SearchEnded();
    if (round === MAX_DRIFT_ROUND_COUNT || !hasSlowedDown(checkpoints)) return;
    await state.history.repeatBusiestLoad?.();
  }
}
