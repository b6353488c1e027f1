// An estimate with its confidence interval, or the reason why it is unknown. Anything derived from an unknown estimate is unknown.

export const UNKNOWN_REASON_MESSAGES = {
  'not-run': 'not run',
  marked: 'limited by the load generator or the host',
  'no-calls': 'no calls were recorded',
  'no-reading': 'could not be read',
  'calls-failed': 'too many calls failed',
  'one-replica': 'needs more than one replica',
} as const;

export interface UnknownEstimate {
  unknown: keyof typeof UNKNOWN_REASON_MESSAGES;
}

export interface KnownEstimate {
  value: number;
  /** The 95% confidence interval. Absent if there were too few samples. */
  interval?: [low: number, high: number];
  /** The sample size: processes for a mean, and calls or conversations for a proportion. */
  n: number;
  /** For a proportion: the number of events among `n`. */
  count?: number;
}

export type Measured = KnownEstimate | UnknownEstimate;

export const createUnknownEstimate = (reason: UnknownEstimate['unknown']): UnknownEstimate => ({ unknown: reason });

export const isUnknown = (measurement: object): measurement is UnknownEstimate => 'unknown' in measurement;

export const isKnown = (measurement: Measured): measurement is KnownEstimate => !isUnknown(measurement);

/** A value that has no sampling error, such as a count or a setting. */
export const createExactEstimate = (value: number, n = 1): Measured =>
  Number.isFinite(value) ? { value, interval: [value, value], n } : createUnknownEstimate('no-reading');

/** A value without a confidence interval. No rule treats it as significant. */
export const createPointEstimate = (value: number, n = 1): Measured =>
  Number.isFinite(value) ? { value, n } : createUnknownEstimate('no-reading');

/** `compute` must be monotonic in each input. The interval spans its results at the input bounds, which is conservative. */
export function derive<Name extends string>(inputs: Record<Name, Measured>, compute: (values: Record<Name, number>) => number): Measured {
  const missing = Object.values<Measured>(inputs).find(isUnknown);
  if (missing) return missing;
  const entries = Object.entries(inputs) as [Name, KnownEstimate][];
  const value = compute(Object.fromEntries(entries.map(([name, measurement]) => [name, measurement.value])) as Record<Name, number>);
  const n = Math.min(...entries.map(([, measurement]) => measurement.n));
  let corners = [{} as Record<Name, number>];
  for (const [name, { interval = [] }] of entries)
    corners = corners.flatMap((corner) => interval.map((bound) => ({ ...corner, [name]: bound })));
  const cornerValues = corners.map(compute);
  if (!Number.isFinite(value) || cornerValues.length === 0 || !cornerValues.every(Number.isFinite)) return createPointEstimate(value, n);
  return { value, interval: [Math.min(...cornerValues), Math.max(...cornerValues)], n };
}

export const scaleEstimate = (measurement: Measured, factor: number): Measured =>
  derive({ figure: measurement }, (values) => values.figure * factor);

/** Returns 1 - `share`. */
export function getComplement(share: Measured): Measured {
  if (isUnknown(share)) return share;
  const remainder = derive({ share }, (values) => 1 - values.share);
  return share.count === undefined ? remainder : { ...remainder, count: share.n - share.count };
}

/** Returns the estimate with the highest upper bound. */
export function selectHighestUpperBound(measurements: Measured[]): Measured {
  const known = measurements.filter(isKnown);
  if (known.length === 0 || known.length < measurements.length) return measurements.find(isUnknown) ?? createUnknownEstimate('not-run');
  const getUpperBound = ({ interval }: KnownEstimate): number => interval?.[1] ?? Number.POSITIVE_INFINITY;
  return known.reduce((worst, measurement) => (getUpperBound(measurement) > getUpperBound(worst) ? measurement : worst));
}

export const isLowerBoundAbove = (measurement: Measured, limit: number): boolean =>
  isKnown(measurement) && (measurement.interval?.[0] ?? limit) > limit;

export const isUpperBoundBelow = (measurement: Measured, limit: number): boolean =>
  isKnown(measurement) && (measurement.interval?.[1] ?? limit) < limit;

export const getValueOrDefault = (measurement: Measured, defaultValue: number): number =>
  isKnown(measurement) ? measurement.value : defaultValue;
