import { expect, test } from 'vitest';
import { Histogram } from '../core/histogram.ts';
import { parseObjectives } from './objectives.ts';
import { computeCapacityBracket } from './trials.ts';

const OBJECTIVES = parseObjectives({ thresholds: ['p99<100ms'], maxErrorShare: 0.001 });

function createTrial(ratePerSec, calls, slowCalls = 0) {
  const latency = new Histogram();
  for (let call = 0; call < calls; call++) latency.record(call < slowCalls ? 200 : 10);
  return { ratePerSec, durationMs: 1000, tools: { work: { latency: latency.save(), failed: 0 } }, burst: 3, fellBehind: false };
}

test('pooling trials with too few samples confirms the lower rate', () => {
  const getPassedRate = (...trials) => computeCapacityBracket(trials, OBJECTIVES).passedPerSec;
  expect(getPassedRate(createTrial(100, 700))).toBe(0);
  expect(getPassedRate(createTrial(100, 700), createTrial(120, 700))).toBe(100);
  expect(getPassedRate(createTrial(100, 700), createTrial(120, 700, 12))).toBe(0);
  expect(getPassedRate(createTrial(100, 700), createTrial(120, 700), createTrial(140, 700, 300))).toBe(100);
});
