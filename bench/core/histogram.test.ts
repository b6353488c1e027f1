import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Histogram } from './histogram.ts';

const durationsUs = fc.array(fc.oneof(fc.nat(300), fc.nat(4e9)), { minLength: 1, maxLength: 200 });

function buildHistogram(valuesUs) {
  const histogram = new Histogram();
  for (const us of valuesUs) histogram.record(us / 1000);
  return histogram;
}

test('a percentile is within 0.4% of the exact percentile', async () => {
  const property = fc.property(durationsUs, fc.integer({ min: 1, max: 100 }), (values, rank) => {
    const exactUs = values.toSorted((a, b) => a - b)[Math.ceil((rank * values.length) / 100) - 1];
    expect(Math.abs(buildHistogram(values).getQuantileMs(rank / 100) * 1000 - exactUs)).toBeLessThanOrEqual(exactUs * 0.004 + 1e-6);
  });
  await fc.assert(property, { seed: 1 });
});

test('merging serialized histograms equals recording all values in one histogram', async () => {
  const property = fc.property(durationsUs, durationsUs, (a, b) => {
    expect(Histogram.merge([buildHistogram(a).save(), buildHistogram(b).save()]).save()).toEqual(buildHistogram([...a, ...b]).save());
  });
  await fc.assert(property, { seed: 2 });
});

test('failed calls count as infinite latency', () => {
  const histogram = buildHistogram(new Array(98).fill(100));
  expect(histogram.getQuantileMs(0.98, 2)).toBe(0.1);
  expect(histogram.getQuantileMs(0.99, 2)).toBe(Number.POSITIVE_INFINITY);
});
