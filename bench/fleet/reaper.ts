import { spawn } from 'node:child_process';
import { getProgramArgs } from '../core/paths.ts';
import type { ProcessTreeRoot } from './runtimes/process-tree.ts';

export type ReapableResource = ProcessTreeRoot | { directory: string } | { dockerOwner: string } | { kubectl: string[] };

/** A child process that cleans up when this process exits, even on SIGKILL, which it detects by its stdin closing. */
export class Reaper {
  readonly #child = spawn(process.execPath, getProgramArgs('reaper'), { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });

  constructor() {
    this.#child.stdin.on('error', () => {});
  }

  /** Registers `resource` for cleanup. Returns a function that unregisters it. */
  watch(resource: ReapableResource): () => void {
    const sendCommand = (sign: string): void => void this.#child.stdin.write(`${sign}${JSON.stringify(resource)}\n`);
    sendCommand('+');
    return () => sendCommand('-');
  }

  /** Resolves when all registered resources have been removed. */
  close(): Promise<unknown> {
    if (this.#child.exitCode !== null || this.#child.signalCode !== null) return Promise.resolve();
    return new Promise((resolve) => this.#child.on('exit', resolve).stdin?.end());
  }
}
