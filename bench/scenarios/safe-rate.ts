// A scenario's default rate suits the reference server. A user's may serve far less.

import { findFastEntries, getCallsPerArrival, removeThinkTime } from '../capacity/search/mix.ts';
import { SEARCH_TIMEOUT_MS } from '../capacity/search/procedure.ts';
import { EXIT, ExitError } from '../core/errors.ts';
import { formatNumber } from '../core/format.ts';
import type { LoadResult } from '../core/records.ts';
import { describeFailures, failedShare, goodputPerSec } from '../metrics/calls.ts';
import type { ProbedTarget, TrialContext } from '../runner/experiment.ts';
import type { ExperimentRunner } from '../runner/runner.ts';
import type { Workload } from '../workload/types.ts';
import type { Settings } from './scenario.ts';

/** The clients open a new session for every few calls, as those of the costliest scenario do. */
const PROBE = { durationMs: 1500, arrivalsPerClient: 5, lazySessions: true };
/** The lower one is for a server that refuses concurrent calls. */
const CONCURRENCY_LEVELS = [32, 1];
const SERIAL_MS = 300;
const MAX_FAILED_SHARE = 0.1;
const SAFE_THROUGHPUT_SHARE = 0.5;

/** Resolves to half of the arrivals per second that one replica serves in a closed loop. */
export async function findSafeRate(runner: ExperimentRunner, target: ProbedTarget, settings: Settings): Promise<number | undefined> {
  const mix = settings.workload as Workload;
  const workload = removeThinkTime(mix, findFastEntries(mix, settings.trialCallsMs ?? []));
  async function probe({ send }: TrialContext): Promise<number> {
    const loads: LoadResult[] = [];
    // One client shows how many more a serial server can queue without a long wait.
    const serial = await send({ concurrency: 1, durationMs: SERIAL_MS });
    for (const level of CONCURRENCY_LEVELS) {
      const concurrency = Math.min(level, Math.max(4, Math.round(goodputPerSec(serial))));
      const load = await send({ concurrency });
      if (failedShare(load) <= MAX_FAILED_SHARE) return (SAFE_THROUGHPUT_SHARE * goodputPerSec(load)) / getCallsPerArrival(workload);
      loads.push(load);
    }
    throw new ExitError(
      `the server fails with one client and no fault, so the scenario cannot be evaluated: ${describeFailures(loads.slice(-1))}.`,
      EXIT.inconclusive,
    );
  }
  const load = { ...PROBE, workload, concurrency: 1, timeoutMs: SEARCH_TIMEOUT_MS, era: target.preflight?.eras.at(-1) };
  const ratePerSec = await runner.runTrial({ arm: 'rate probe', target, load, procedure: probe }, -1);
  if (ratePerSec)
    runner.reporter.line(
      `Default rates are limited to ${formatNumber(ratePerSec)} per second, half of what one replica served (--rate changes it).`,
    );
  return ratePerSec;
}
