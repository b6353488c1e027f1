export const sumValues = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** NaN for no values. */
export const calculateMean = (values: number[]): number => sumValues(values) / values.length;

export const createRange = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

export const removeDuplicates = <Item>(items: Item[]): Item[] => [...new Set(items)];

export const mapValues = <From, To>(record: Record<string, From>, transform: (value: From, key: string) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, transform(value, key)]));

/** Ignores inherited properties, because a user-supplied `key` may be `constructor`. */
export const getOwnValue = <Value>(record: Record<string, Value>, key: string): Value | undefined =>
  Object.hasOwn(record, key) ? record[key] : undefined;

export function addCounts(records: Partial<Record<string, number>>[]): Record<string, number> {
  const totals = new Map<string, number>();
  for (const record of records) for (const [key, count] of Object.entries(record)) totals.set(key, (totals.get(key) ?? 0) + (count ?? 0));
  return Object.fromEntries(totals);
}

/** Returns the entries whose key starts with `prefix`, with the prefix removed. */
export const pickByPrefix = <Value>(record: Record<string, Value>, prefix: string): Record<string, Value> =>
  Object.fromEntries(Object.entries(record).flatMap(([key, value]) => (key.startsWith(prefix) ? [[key.slice(prefix.length), value]] : [])));

/** Runs `callback` on every item in order, at most `concurrency` at a time. */
export async function forEachConcurrently<Item>(
  items: Item[],
  concurrency: number,
  callback: (item: Item) => Promise<unknown>,
): Promise<void> {
  const queue = items.values();
  await Promise.all(
    createRange(concurrency).map(async () => {
      for (const item of queue) await callback(item);
    }),
  );
}

/** Like Promise.all, but rejects only after every promise has settled, so that cleanup cannot race with pending work. */
export async function waitForAll<Value>(promises: Promise<Value>[]): Promise<Value[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
