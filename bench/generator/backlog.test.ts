import { expect, test } from 'vitest';
import { createRange } from '../core/lists.ts';
import { createSeededRandom } from '../core/random.ts';
import { createHistogramFixture } from '../testing/records.ts';
import { estimateBacklogMs } from './backlog.ts';

/** Simulates 10 s of constant-rate arrivals. `getLatencyMs` receives each arrival's scheduled time. */
function simulateBacklogMs(ratePerSec, getLatencyMs) {
  const dueTimesMs = createRange(10 * ratePerSec).map((index) => (index * 1000) / ratePerSec);
  const bySlice = createRange(40).map((slice) => dueTimesMs.filter((dueMs) => Math.floor(dueMs / 250) === slice).map(getLatencyMs));
  const histograms = bySlice.map((latencies) => (latencies.length > 0 ? createHistogramFixture(latencies) : undefined));
  return estimateBacklogMs(histograms, 250, 10_000);
}

test.each([0.1, 0.5, 0.9])('a tool that takes 5 ms, or 2 s for %d of its calls, has no backlog on any seed', (slowShare) => {
  const backlogs = createRange(100).map((seed) => {
    const random = createSeededRandom(seed);
    return simulateBacklogMs(20, () => (random() < slowShare ? 2000 : 5));
  });
  expect(Math.max(...backlogs)).toBe(0);
});

test.each([2, 20, 200])('a server that completes half of %i calls/s has a backlog equal to the load duration', (ratePerSec) => {
  const random = createSeededRandom(1);
  expect(simulateBacklogMs(ratePerSec, (dueMs) => dueMs + 200 * random()) / 10_000).toBeCloseTo(1, 1);
});
