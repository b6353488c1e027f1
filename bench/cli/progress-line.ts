import { formatDuration, formatNumber, formatRemainingTime } from '../core/format.ts';
import type { MetricsOutput } from '../core/output.ts';
import { failedCalls, getQuantileWithFailuresMs, goodputPerSec, mergeCounts } from '../metrics/calls.ts';
import { SlidingCallWindow } from './sliding-call-window.ts';
import { progress } from './terminal.ts';

const MAX_LOG_LINES = 30;
const MIN_LOG_INTERVAL_MS = 2000;

/** The throughput and latency are computed over a sliding window. */
export function createProgressOutput(): MetricsOutput {
  const recentCalls = new SlidingCallWindow();
  let [failedCount, durationMs, lastLoggedMs] = [0, 0, 0];
  return {
    start(load) {
      durationMs = load.durationMs;
      progress.status('warming up');
    },
    add(batch) {
      const { elapsedMs } = batch;
      const calls = recentCalls.add(batch);
      failedCount += failedCalls(mergeCounts(batch.slices));
      const formatLatency = (quantile: number): string =>
        Number.isFinite(getQuantileWithFailuresMs(calls, quantile)) ? formatDuration(getQuantileWithFailuresMs(calls, quantile)) : '-';
      const remainingText = elapsedMs < durationMs ? `, ${formatRemainingTime(durationMs - elapsedMs)}` : '';
      const statistics = `${formatNumber(goodputPerSec(calls))} ok/s, p50 ${formatLatency(0.5)}, p99 ${formatLatency(0.99)}, ${formatNumber(failedCount)} failed`;
      const text = `${Math.round(elapsedMs / 1000)} s: ${statistics}${remainingText}`;
      // A TTY gets a status line that updates in place. Other streams get periodic log lines.
      if (elapsedMs > 0) progress.status(text);
      if (process.stderr.isTTY || elapsedMs - lastLoggedMs < Math.max(MIN_LOG_INTERVAL_MS, durationMs / MAX_LOG_LINES)) return;
      lastLoggedMs = elapsedMs;
      progress.line(text);
    },
    stop() {},
  };
}
