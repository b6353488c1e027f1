import { expect, test } from 'vitest';
import { Histogram } from '../core/histogram.ts';
import { countResponsesBySlice } from './windows.ts';

function createSlice(...latenciesMs) {
  const latency = new Histogram();
  for (const ms of latenciesMs) latency.record(ms);
  return { counts: { ok: latenciesMs.length }, tools: { work: { latency: latency.save(), failed: 0 } } };
}

test('a queued burst is counted by response time, not by scheduled time', () => {
  const slices = [createSlice(0, 0, 100, 100, 200, 200), createSlice(), createSlice(), createSlice(900)];
  expect(countResponsesBySlice({ slices, sliceMs: 100 })).toEqual([2, 2, 2, 0].map((calls) => expect.closeTo(calls, 1)));
});
