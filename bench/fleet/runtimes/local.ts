import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import which from 'which';
import { waitUntil } from '../../core/clock.ts';
import { createRunError } from '../../core/errors.ts';
import { getProgramArgs } from '../../core/paths.ts';
import { Reaper } from '../reaper.ts';
import type { Runtime, ServiceObserver, ServiceSpec } from '../runtime.ts';
import { sumUsage } from '../usage.ts';
import { lockPort } from './ports.ts';
import { findListeningProcesses, isAlive } from './process-table.ts';
import { ProcessTree, SERVICE_MARKER_VARIABLE } from './process-tree.ts';
import { createSupervisedSlot, type ServiceInstance } from './supervised.ts';

/** How long to wait for the output pipes to close after the exit: an untraced process may hold them open. */
const OUTPUT_CLOSE_TIMEOUT_MS = 1000;
const POLL_INTERVAL_MS = 50;
/** A wrapper such as `timeout` exits just after its child, with the child's exit code. */
const WRAPPER_EXIT_TIMEOUT_MS = 100;
const NO_TIMEOUT = Number.POSITIVE_INFINITY;

/** Debian puts nginx in /usr/sbin, which is not on an ordinary user's PATH. */
export const findBinary = (name: string): string | null =>
  which.sync(name, { nothrow: true, path: [process.env.PATH, '/usr/sbin'].join(delimiter) });

function buildCommandLine({ launch: launchProcess, args = [] }: ServiceSpec): string[] {
  if ('image' in launchProcess) throw createRunError('an image cannot run as a local process. Use --runtime docker.');
  if ('command' in launchProcess) return ['/bin/sh', '-c', launchProcess.command];
  if ('program' in launchProcess) return [process.execPath, ...getProgramArgs(launchProcess.program), ...args];
  const path = findBinary(launchProcess.binary);
  if (!path) throw createRunError(`${launchProcess.binary} is not on the PATH.`);
  return [path, ...args];
}

async function launchProcess(
  service: ServiceSpec,
  directory: string,
  port: number,
  observer: ServiceObserver,
  reaper: Reaper,
): Promise<ServiceInstance> {
  const writeFiles = async (files: Record<string, string>): Promise<void> => {
    for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  };
  await writeFiles(service.files ?? {});
  const [program = '', ...args] = buildCommandLine(service);
  const isUserCommand = 'command' in service.launch;
  const mark = isUserCommand ? randomUUID() : undefined;
  const child = spawn(program, args, {
    cwd: isUserCommand ? undefined : directory,
    env: { ...process.env, ...service.env, [SERVICE_MARKER_VARIABLE]: mark },
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  if (child.pid === undefined) throw createRunError(`${program} cannot be started: ${(await once(child, 'error'))[0].message}.`);
  const root = { processGroup: child.pid, mark };
  const tree = new ProcessTree(root);
  const unwatch = reaper.watch(root);
  for (const input of [child.stdout, child.stderr]) createInterface({ input }).on('line', observer.onLine);
  const outputEnded = once(child, 'close');
  const exited = once(child, 'exit').then(([code, signal]) => (signal ? `was terminated by ${signal}` : `exited with code ${code}`));
  let isKilled = false;
  let hasEnded = false;
  const sendSignal = async (name: NodeJS.Signals): Promise<void> => {
    if (!hasEnded) tree.signal(name);
  };

  async function waitForExit(): Promise<string> {
    const exitDescription = await exited;
    // A daemon outlives the command that started it, and a supervisor may fork just as it is killed.
    while (!tree.hasExited) {
      if (isKilled) tree.signal('SIGKILL');
      await sleep(isKilled ? 2 : POLL_INTERVAL_MS);
    }
    hasEnded = true;
    unwatch();
    await Promise.race([outputEnded, sleep(OUTPUT_CLOSE_TIMEOUT_MS, undefined, { ref: false })]);
    return exitDescription;
  }

  const ended = waitForExit();

  async function waitForServerExit(): Promise<string> {
    const servers = isUserCommand ? findListeningProcesses(port, tree.listMembers()) : [];
    if (servers.length === 0) return isUserCommand ? ended : exited;
    const isDaemon = child.exitCode !== null;
    await waitUntil(() => !servers.some(isAlive), NO_TIMEOUT, POLL_INTERVAL_MS);
    const unknownExit = sleep(WRAPPER_EXIT_TIMEOUT_MS, 'exited (exit code unknown: its parent process received it)');
    return isDaemon ? unknownExit : Promise.race([exited, unknownExit]);
  }

  return {
    ended,
    waitForServerExit,
    requestStop: () => sendSignal('SIGTERM'),
    kill() {
      isKilled = true;
      return sendSignal('SIGKILL');
    },
    signal: async (name) => void child.kill(name),
    setFrozen: (frozen) => sendSignal(frozen ? 'SIGSTOP' : 'SIGCONT'),
    writeFiles,
    usage: async () =>
      sumUsage(tree.listMembers().map(({ cpuUs, memoryBytes }) => ({ cpuUs, throttledUs: 0, memoryBytes: memoryBytes() }))),
  };
}

export function createLocalRuntime(): Runtime {
  const reaper = new Reaper();
  const root = mkdtempSync(join(tmpdir(), 'mcpscale-'));
  reaper.watch({ directory: root });
  let isClosed = false;
  return {
    name: 'local',
    host: 'our-cores',
    has: (requirement) => requirement !== 'kubernetes' && findBinary(requirement === 'redis' ? 'redis-server' : requirement) !== null,
    async reserve(name, observer) {
      const { port, release } = await lockPort();
      const directory = mkdtempSync(join(root, `${name}-`));
      const address = `127.0.0.1:${port}`;
      return createSupervisedSlot(name, observer, {
        listen: { host: '127.0.0.1', port },
        address,
        loadAddress: address,
        release,
        launch: (service) =>
          isClosed ? Promise.reject(new Error('the run has ended')) : launchProcess(service, directory, port, observer, reaper),
      });
    },
    async close() {
      isClosed = true;
      await reaper.close();
    },
  };
}
