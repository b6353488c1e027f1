// Records with known contents, for tests of what is computed from them.
import { Histogram } from '../core/histogram.ts';

export function createHistogramFixture(valuesMs) {
  const histogram = new Histogram();
  for (const ms of valuesMs) histogram.record(ms);
  return histogram.save();
}

export function createLoadFixture({ ok = 1000, failed = 0, latencyMs = 1, counts, histograms, ...rest } = {}) {
  const latency = createHistogramFixture(new Array(ok).fill(latencyMs));
  return {
    clients: 10,
    durationMs: 4000,
    sliceMs: 250,
    drainMs: {},
    slices: [],
    tools: {},
    counts: { due: ok + failed, ok, ...(failed > 0 && { 'failed:http-error': failed }), ...counts },
    histograms: { latency, ...histograms },
    firstFailures: {},
    generator: { busiestCoreShare: 0.1, lagMs: {} },
    ...rest,
  };
}
