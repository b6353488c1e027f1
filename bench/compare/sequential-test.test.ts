// Tests the whole regression gate, including its interim analyses, on simulated rounds.
import { expect, test } from 'vitest';
import { createRange } from '../core/lists.ts';
import { createSeededRandom } from '../core/random.ts';
import { DEFAULT_TOLERANCE, evaluateChanges } from '../judging/changes.ts';
import { SIGNIFICANCE_LEVEL } from '../metrics/intervals.ts';
import { runSequentialTest } from './sequential-test.ts';

const [SIMULATION_COUNT, ROUNDS, METRIC_COUNT] = [500, 18, 10];
const random = createSeededRandom(11);
const sampleNormal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());

/** The first metric varies as 400 log-normal calls do, and is slower by `slowdown`. A drifting host multiplies both sides. */
function simulateGate(slowdown) {
  const createMetric = () => ({ name: 'latency', unit: 'ms', samples: new Map() });
  const pairs = createRange(METRIC_COUNT).map(() => ({
    scenario: 'compare',
    arm: 'new',
    subject: 'new',
    before: createMetric(),
    after: createMetric(),
  }));
  for (let round = 1; ; round++) {
    const hostMs = 60 * Math.exp(0.3 * sampleNormal());
    for (const [index, { before, after }] of pairs.entries()) {
      const sampleLatencyMs = () => hostMs * Math.exp((index === 0 ? 0.04 : 0.015) * sampleNormal());
      before.samples.set(round, sampleLatencyMs());
      after.samples.set(round, sampleLatencyMs() * (index === 0 ? 1 + slowdown : 1));
    }
    const analysis = runSequentialTest(round, false, (errorRate) =>
      evaluateChanges(pairs, { tolerance: DEFAULT_TOLERANCE, errorRate, isPaired: true }),
    );
    if (!analysis.mayStop && round < ROUNDS) continue;
    return ['regression', 'undecided'].find((expected) => analysis.changes.some(({ verdict }) => verdict === expected)) ?? 'passed';
  }
}

const getOutcomeFrequency = (outcomes, expected) => outcomes.filter((outcome) => outcome === expected).length / SIMULATION_COUNT;
const simulateGates = (slowdown) => createRange(SIMULATION_COUNT).map(() => simulateGate(slowdown));

test('an identical build rarely reports a regression and usually passes', () => {
  const outcomes = simulateGates(0);
  expect(getOutcomeFrequency(outcomes, 'regression')).toBeLessThan(SIGNIFICANCE_LEVEL);
  expect(getOutcomeFrequency(outcomes, 'passed')).toBeGreaterThan(0.85);
});

test('a build that is slower by just more than the tolerance rarely passes', () => {
  expect(getOutcomeFrequency(simulateGates(0.051), 'passed')).toBeLessThan(SIGNIFICANCE_LEVEL);
});

test('a slowdown of 15% is detected', () => {
  expect(getOutcomeFrequency(simulateGates(0.15), 'regression')).toBeGreaterThan(0.95);
});
