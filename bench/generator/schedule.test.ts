import { expect, test } from 'vitest';
import { createSchedule } from './schedule.ts';

const listArrivals = (spec) => [...createSchedule({ seed: 1, durationMs: 1000, ...spec })];

test('a steady schedule is evenly spaced, with the warm-up before zero', () => {
  const due = listArrivals({ pacing: 'steady', ratePerSec: 4, warmupMs: 500 }).map(({ index, dueMs }) => [index, dueMs]);
  expect(due).toEqual([
    [-1, -375],
    [-2, -125],
    [0, 125],
    [1, 375],
    [2, 625],
    [3, 875],
  ]);
});

test('Poisson inter-arrival times are exponentially distributed', () => {
  const due = listArrivals({ ratePerSec: 1000, durationMs: 50_000 }).map(({ dueMs }) => dueMs);
  expect(due.length / 50_000).toBeCloseTo(1, 1);
  expect(due.filter((dueMs, index) => dueMs - due[index - 1] > 1).length / due.length).toBeCloseTo(Math.exp(-1), 2);
});

test('a ramp from zero sends a quarter of its calls in its first half', () => {
  const due = listArrivals({ pacing: 'steady', stages: [{ durationMs: 2000, fromPerSec: 0, toPerSec: 400 }] });
  expect([due.length, due.filter(({ dueMs }) => dueMs < 1000).length]).toEqual([400, 100]);
});

test('arrivals are deterministic for a given seed', () => {
  expect(listArrivals({ ratePerSec: 100 })).toEqual(listArrivals({ ratePerSec: 100 }));
  expect(listArrivals({ ratePerSec: 100, seed: 2 })).not.toEqual(listArrivals({ ratePerSec: 100 }));
});

test('heavy clients make their share of the calls', () => {
  const all = listArrivals({ ratePerSec: 20_000, clients: 100, heavy: { clients: 5, share: 0.5 } });
  expect(all.filter(({ client }) => client < 5).length / all.length).toBeCloseTo(0.5, 1);
});
