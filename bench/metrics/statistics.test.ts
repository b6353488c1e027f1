import { beforeEach, expect, test } from 'vitest';
import { compareRuns } from '../compare/saved-runs.ts';
import { createRange } from '../core/lists.ts';
import { createSeededRandom } from '../core/random.ts';
import { createLoadFixture } from '../testing/records.ts';
import { cpuSamples } from './cost.ts';
import { getWilsonInterval, SIGNIFICANCE_LEVEL } from './intervals.ts';
import {
  createExactEstimate,
  createPointEstimate,
  createUnknownEstimate,
  derive,
  isLowerBoundAbove,
  isUpperBoundBelow,
} from './measured.ts';
import { pairedChange } from './samples.ts';
import { estimateMean, estimateMeanDifference, estimateSlope } from './statistics.ts';

let random = createSeededRandom(7);
beforeEach(() => {
  random = createSeededRandom(7);
});
const sampleNormal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
const isSignificant = (change) => isLowerBoundAbove(change, 0) || isUpperBoundBelow(change, 0);
const SIMULATION_COUNT = 2000;
const measureFrequency = (predicate) => createRange(SIMULATION_COUNT).filter(predicate).length / SIMULATION_COUNT;
/** Two standard errors of a proportion estimated from SIMULATION_COUNT simulations. */
const SAMPLING_ERROR = 0.01;
const LOAD = createLoadFixture();

/** The variance between processes is much larger than the variance between the trials of one process. */
function createArm(processes, trialsPerProcess, { costUs = 300, drift: getDrift = () => 1 } = {}) {
  const trials = createRange(processes).flatMap((round) => {
    const processUs = costUs * getDrift(round) * Math.exp(0.15 * sampleNormal());
    const createPhase = () => ({
      name: 'peak',
      purpose: 'cost',
      load: LOAD,
      hostBusyShare: 1,
      problems: [],
      usage: { r1: { cpuUs: 1000 * processUs * Math.exp(0.02 * sampleNormal()) } },
    });
    return createRange(trialsPerProcess).map(() => ({ round, phases: [createPhase()] }));
  });
  return { name: 'arm', trials };
}

const getRelativeCpuChange = (before, after) => pairedChange(cpuSamples(before, 'peak'), cpuSamples(after, 'peak')).relative;
const createRun = (arm) => ({
  scenarios: [{ name: 'a', arms: [arm] }],
  machine: {},
  environment: {},
  settings: {},
  versions: {},
  objective: {},
});

test.each([
  [3, 1],
  [3, 6],
  [10, 1],
])('with %i processes of %i trials, the false positive rate stays within the significance level', (processes, trialsPerProcess) => {
  const arm = () => createArm(processes, trialsPerProcess);
  const compareIdenticalRuns = () =>
    compareRuns(
      [arm(), arm()].map((runArm) => ({ name: 'run', run: createRun(runArm) })),
      new Map(),
      0,
    );
  expect(compareIdenticalRuns().map(({ metric }) => metric)).toContain('peak: CPU per call');
  expect(getRelativeCpuChange(arm(), arm()).interval).toHaveLength(2);
  expect(measureFrequency(() => isSignificant(getRelativeCpuChange(arm(), arm())))).toBeLessThan(SIGNIFICANCE_LEVEL + SAMPLING_ERROR);
  expect(measureFrequency(() => compareIdenticalRuns().some(({ verdict }) => verdict === 'regression'))).toBeLessThan(
    SIGNIFICANCE_LEVEL + SAMPLING_ERROR,
  );
});

test('many trials on two processes are two samples, which give no interval', () => {
  expect(getRelativeCpuChange(createArm(2, 6), createArm(2, 6, { costUs: 900 }))).toEqual({ value: expect.any(Number), n: 2 });
});

test('pairing by round detects a difference despite host drift and a missing trial', () => {
  const getDrift = (round) => 3 ** round;
  const [before, after] = [createArm(8, 1, { drift: getDrift }), createArm(8, 1, { drift: getDrift, costUs: 600 })];
  after.trials.shift();
  const change = getRelativeCpuChange(before, after);
  expect([change.n, change.interval[0] > 0.5, change.interval[1] < 1.6]).toEqual([7, true, true]);
});

test('Welch’s interval keeps its false positive rate with unequal variances', () => {
  const sampleValues = (standardDeviation) => createRange(4).map(() => 100 + standardDeviation * sampleNormal());
  expect(measureFrequency(() => isSignificant(estimateMeanDifference(sampleValues(10), sampleValues(20))))).toBeLessThan(
    SIGNIFICANCE_LEVEL + SAMPLING_ERROR,
  );
});

test.each([0.002, 0.02, 0.5])('the interval for a proportion of %d has its nominal coverage', (trueProportion) => {
  const missRate = measureFrequency(() => {
    const [low, high] = getWilsonInterval(createRange(500).filter(() => random() < trueProportion).length, 500);
    return trueProportion < low || trueProportion > high;
  });
  expect(missRate).toBeLessThan(SIGNIFICANCE_LEVEL + SAMPLING_ERROR);
});

test('intervals match statistical tables', () => {
  // t(0.975, 2) is 4.303. With zero failures, a 99% success rate needs 299 calls.
  expect(estimateMean([1, 2, 3]).interval[1]).toBeCloseTo(2 + 4.303 / Math.sqrt(3), 3);
  expect([getWilsonInterval(0, 298)[1] > 0.01, getWilsonInterval(0, 299)[1] > 0.01]).toEqual([true, false]);
  expect(estimateSlope(createRange(4).map((x) => [x, 1 + 2 * x]))).toEqual({ value: 2, interval: [2, 2], n: 4 });
});

test('derive propagates unknown values and missing intervals', () => {
  const subtractFromOne = (b) => derive({ a: createExactEstimate(1), b }, (inputs) => inputs.a - inputs.b);
  expect([
    subtractFromOne(createUnknownEstimate('marked')),
    subtractFromOne(createPointEstimate(2)),
    subtractFromOne({ value: 2, interval: [1, 4], n: 3 }),
  ]).toEqual([{ unknown: 'marked' }, { value: -1, n: 1 }, { value: -1, interval: [-3, 0], n: 1 }]);
});
