import { sumValues } from '../core/lists.ts';
import type { ResourceUsage } from '../core/records.ts';

export const UNKNOWN_USAGE: ResourceUsage = { cpuUs: null, throttledUs: null, memoryBytes: null };

/** A total is null if it is null in any of `parts`. */
export function sumUsage(parts: ResourceUsage[]): ResourceUsage {
  const sumField = (key: keyof ResourceUsage): number | null =>
    parts.length > 0 && parts.every((part) => part[key] !== null) ? sumValues(parts.map((part) => part[key] as number)) : null;
  return { cpuUs: sumField('cpuUs'), throttledUs: sumField('throttledUs'), memoryBytes: sumField('memoryBytes') };
}

/** CPU over the time between two readings, and memory at the second. */
export function computeUsageDelta(before: ResourceUsage = UNKNOWN_USAGE, after: ResourceUsage): ResourceUsage {
  const computeDelta = (from: number | null, to: number | null): number | null =>
    from === null || to === null ? null : Math.round(to - from);
  return {
    cpuUs: computeDelta(before.cpuUs, after.cpuUs),
    throttledUs: computeDelta(before.throttledUs, after.throttledUs),
    memoryBytes: after.memoryBytes,
  };
}
