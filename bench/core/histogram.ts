import { sumValues } from './lists.ts';

/** 128 buckets per doubling: a reported value is within 0.4% of the true one. */
const SUB_BUCKET_BITS = 7;
const SUB_BUCKETS = 1 << SUB_BUCKET_BITS;
const BUCKET_COUNT = (33 - SUB_BUCKET_BITS) * SUB_BUCKETS;
const MAX_US = 2 ** 32 - 1;

/** `buckets` is a flat list of pairs: the index delta from the previous non-empty bucket, and the count. */
export interface SerializedHistogram {
  maxUs: number;
  buckets: number[];
}

/** In milliseconds; null where nothing was recorded. */
export type Percentiles = Record<'p50' | 'p90' | 'p99' | 'p999' | 'max', number | null>;

export type SampleWeight = 0 | 1;

function getBucketMidpointUs(bucket: number): number {
  const shift = Math.max(0, (bucket >> SUB_BUCKET_BITS) - 1);
  const widthUs = 2 ** shift;
  return (bucket - shift * SUB_BUCKETS) * widthUs + (widthUs - 1) / 2;
}

/** Durations from 1 µs to 71 minutes in fixed memory. Node's own histogram cannot be saved and merged across processes. */
export class Histogram {
  readonly #counts = new Float64Array(BUCKET_COUNT);
  #maxUs = 0;
  /** The range of non-empty buckets, so that `save` and `clear` skip the rest. */
  #minBucket = BUCKET_COUNT;
  #maxBucket = 0;
  count = 0;

  static merge(parts: (SerializedHistogram | undefined)[]): Histogram {
    const merged = new Histogram();
    for (const { maxUs, buckets } of parts.filter((part) => part !== undefined)) {
      merged.#maxUs = Math.max(merged.#maxUs, maxUs);
      for (let index = 0, bucket = 0; index < buckets.length; index += 2) {
        bucket += buckets[index] as number;
        merged.#addToBucket(bucket, buckets[index + 1] as number);
      }
    }
    return merged;
  }

  #addToBucket(bucket: number, count: number): void {
    (this.#counts[bucket] as number) += count;
    this.count += count;
    if (bucket < this.#minBucket) this.#minBucket = bucket;
    if (bucket > this.#maxBucket) this.#maxBucket = bucket;
  }

  clear(): this {
    this.#counts.fill(0, this.#minBucket, this.#maxBucket + 1);
    this.#minBucket = BUCKET_COUNT;
    this.#maxBucket = this.#maxUs = this.count = 0;
    return this;
  }

  /** A weight of 0 records nothing. */
  record(durationMs: number, weight: SampleWeight = 1): void {
    const us = Math.min(MAX_US, Math.max(0, Math.round(durationMs * 1000)));
    const shift = Math.max(0, 31 - SUB_BUCKET_BITS - Math.clz32(us));
    this.#addToBucket(shift * SUB_BUCKETS + (us >>> shift), weight);
    this.#maxUs = Math.max(this.#maxUs, us * weight);
  }

  /** Nearest-rank method. `failedCount` extra samples count as infinite, so the result can be Infinity. NaN for no samples. */
  getQuantileMs(quantile: number, failedCount = 0): number {
    if (this.count + failedCount === 0) return Number.NaN;
    const rank = Math.max(1, Math.ceil(quantile * (this.count + failedCount) - 1e-9));
    if (rank > this.count) return Number.POSITIVE_INFINITY;
    if (rank === this.count) return this.#maxUs / 1000;
    let bucket = this.#minBucket - 1;
    for (let cumulativeCount = 0; cumulativeCount < rank;) cumulativeCount += this.#counts[++bucket] as number;
    return Math.min(getBucketMidpointUs(bucket), this.#maxUs) / 1000;
  }

  /** The non-empty buckets, in ascending order of duration. */
  buckets(): { ms: number; count: number }[] {
    const occupied: { ms: number; count: number }[] = [];
    for (let bucket = this.#minBucket; bucket <= this.#maxBucket; bucket++) {
      const count = this.#counts[bucket] as number;
      if (count > 0) occupied.push({ ms: Math.min(getBucketMidpointUs(bucket), this.#maxUs) / 1000, count });
    }
    return occupied;
  }

  countAbove(limitMs: number): number {
    return sumValues(this.buckets().map(({ ms, count }) => (ms > limitMs ? count : 0)));
  }

  /** The mean of the durations raised to `power`. NaN for no samples. */
  getMeanMs(power = 1): number {
    return sumValues(this.buckets().map(({ ms, count }) => ms ** power * count)) / this.count;
  }

  getPercentiles(): Percentiles {
    const getPercentile = (quantile: number): number | null => (this.count === 0 ? null : this.getQuantileMs(quantile));
    return {
      p50: getPercentile(0.5),
      p90: getPercentile(0.9),
      p99: getPercentile(0.99),
      p999: getPercentile(0.999),
      max: getPercentile(1),
    };
  }

  save(): SerializedHistogram {
    const buckets: number[] = [];
    let previous = 0;
    for (let bucket = this.#minBucket; bucket <= this.#maxBucket; bucket++) {
      const count = this.#counts[bucket] as number;
      if (count === 0) continue;
      buckets.push(bucket - previous, count);
      previous = bucket;
    }
    return { maxUs: this.#maxUs, buckets };
  }
}
