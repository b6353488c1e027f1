import { once } from 'node:events';
import { EXIT } from '../core/errors.ts';
import { progress } from './terminal.ts';

/** A launcher such as npm forwards SIGINT, so one Ctrl-C can deliver the signal twice. */
const SIGNAL_DEBOUNCE_MS = 1000;

/** Aborts on SIGINT, SIGTERM or SIGHUP. A second signal exits immediately and leaves cleanup to the reaper. */
export function createInterruptSignal(): AbortSignal {
  const controller = new AbortController();
  let firstSignalMs: number | undefined;
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(name, () => {
      if (firstSignalMs === undefined) progress.line('Interrupted: saving partial results and cleaning up.');
      firstSignalMs ??= performance.now();
      if (performance.now() - firstSignalMs > SIGNAL_DEBOUNCE_MS) process.exit(EXIT.interrupted);
      controller.abort();
    });
  }
  return controller.signal;
}

/** Resolves to undefined as soon as `signal` aborts. A later rejection of `task` is ignored. */
export function runUntilInterrupted<Value>(signal: AbortSignal, task: Promise<Value>): Promise<Value | undefined> {
  const aborted = signal.aborted ? Promise.resolve() : once(signal, 'abort');
  return Promise.race([task.catch((error) => (signal.aborted ? undefined : Promise.reject(error))), aborted.then(() => undefined)]);
}
