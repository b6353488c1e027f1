import { setTimeout as sleep } from 'node:timers/promises';

/** Epoch time in fractional ms, comparable across processes on one machine. */
export const getEpochMs = (): number => performance.timeOrigin + performance.now();

export const sleepUntil = (targetEpochMs: number, signal?: AbortSignal): Promise<void> =>
  sleep(Math.max(0, targetEpochMs - getEpochMs()), undefined, { signal });

/** Polls `condition` every `intervalMs`. Resolves to false if it is still false after `timeoutMs`. */
export async function waitUntil(condition: () => boolean | Promise<boolean>, timeoutMs: number, intervalMs = 10): Promise<boolean> {
  const deadlineMs = performance.now() + timeoutMs;
  while (!(await condition())) {
    if (performance.now() >= deadlineMs) return false;
    await sleep(intervalMs);
  }
  return true;
}
