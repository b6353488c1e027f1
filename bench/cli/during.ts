// `load --during`: runs the user's shell command as a fault.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { createInterface } from 'node:readline';
import { registerCommandSecrets } from '../core/secrets.ts';
import { at, type Fault } from '../fleet/faults.ts';
import { Reaper } from '../fleet/reaper.ts';
import { ProcessTree } from '../fleet/runtimes/process-tree.ts';
import { MAX_FAULT_WAIT_MS } from '../runner/phase.ts';
import { progress } from './terminal.ts';

/** Baseline load before and after the command, for comparison with the load during it. */
const BEFORE_COMMAND_MS = 2000;
export const AFTER_COMMAND_MS = 2000;

/** Processes that outlive the command keep running, since a deploy starts servers. An abort terminates the whole process tree. */
async function runShellCommand(command: string, signal: AbortSignal): Promise<{ exitCode: number }> {
  const reaper = new Reaper();
  const child = spawn('/bin/sh', ['-c', command], { detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  const root = { processGroup: child.pid as number };
  const unwatch = reaper.watch(root);
  for (const input of [child.stdout, child.stderr])
    createInterface({ input }).on('line', (line) => progress.line(`during: ${line.slice(0, 1000)}`));
  const terminateCommand = (): void => new ProcessTree(root).signal('SIGTERM');
  const timeoutTimer = setTimeout(terminateCommand, MAX_FAULT_WAIT_MS);
  signal.addEventListener('abort', terminateCommand);
  const [code, signalName] = await once(child, 'exit');
  clearTimeout(timeoutTimer);
  signal.removeEventListener('abort', terminateCommand);
  if (!signal.aborted) unwatch();
  for (const output of [child.stdout, child.stderr]) (output as unknown as { unref(): void }).unref();
  await reaper.close();
  return { exitCode: code ?? 128 + constants.signals[signalName as NodeJS.Signals] };
}

/** `signal` terminates the command. `loadSignal` does not, so a deploy can finish after the load is aborted. */
export function createShellCommandFault(command: string, signal: AbortSignal, loadSignal: AbortSignal): Fault {
  registerCommandSecrets(command);
  const runFault = at(BEFORE_COMMAND_MS, ({ record }) => record('during', undefined, () => runShellCommand(command, signal)));
  // Ignore the abort error if Ctrl-C precedes the command, so that the load result is still saved.
  return (timeline) => runFault(timeline).catch((error) => (loadSignal.aborted ? undefined : Promise.reject(error)));
}
