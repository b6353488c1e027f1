import { calculateMean, createRange } from '../core/lists.ts';
import type { LoadResult, Slice } from '../core/records.ts';
import { mergeToolMetrics } from '../core/tool-metrics.ts';
import type { ComparisonMetric } from '../judging/changes.ts';
import { count, countCompletedCalls, failedCalls, mergeCounts } from '../metrics/calls.ts';
import { hasSliceHistograms } from '../metrics/windows.ts';
import { createCallMetrics, MIN_ABSOLUTE_CHANGE } from './metrics.ts';

const BATCH_COUNT = 16;

/** For runs whose slices have no histograms. The median differs from the geometric mean, so every run has both. */
function createMedianMetric(batches: Slice[][]): ComparisonMetric {
  const medians = batches.map((batch, index) => [index, calculateMean(batch.flatMap(({ p50Ms }) => p50Ms ?? []))] as const);
  return {
    name: 'median',
    unit: 'ms',
    smallest: MIN_ABSOLUTE_CHANGE.latencyMs,
    samples: new Map(medians.filter(([, ms]) => Number.isFinite(ms))),
  };
}

export function createBatchMetrics(load: LoadResult): ComparisonMetric[] {
  const completeSlices = load.slices.slice(0, Math.floor(load.durationMs / load.sliceMs));
  const batchSize = Math.max(1, Math.floor(completeSlices.length / BATCH_COUNT));
  const batches = createRange(Math.floor(completeSlices.length / batchSize))
    .map((index) => completeSlices.slice(index * batchSize, (index + 1) * batchSize))
    .filter((batch) => countCompletedCalls(mergeCounts(batch)) > 0);
  const sampleBatches = (getValue: (calls: { counts: Slice['counts'] }) => number) =>
    new Map(batches.map((batch, index) => [index, getValue(mergeCounts(batch))]));
  const errors = {
    name: 'errors',
    unit: '%',
    smallest: MIN_ABSOLUTE_CHANGE.failedPercent,
    isAdditive: true,
    samples: sampleBatches((calls) => (100 * failedCalls(calls)) / countCompletedCalls(calls)),
  };
  const goodput = {
    name: 'goodput',
    unit: 'calls/s',
    higherIsBetter: true,
    samples: sampleBatches((calls) => (count(calls, 'ok') * 1000) / (batchSize * load.sliceMs)),
  };
  const perCallMetrics = !hasSliceHistograms(load)
    ? [errors]
    : createCallMetrics(batches.map((batch, key) => ({ key, tools: mergeToolMetrics(batch) })));
  return [
    ...perCallMetrics,
    { ...createMedianMetric(batches), isFallback: hasSliceHistograms(load) },
    ...(load.concurrency ? [goodput] : []),
  ];
}
