import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { EXIT, ExitError, InvalidTrialError } from '../core/errors.ts';
import { parseJson } from '../core/json.ts';
import { getProgramArgs } from '../core/paths.ts';
import { registerRuntimeSecret } from '../core/secrets.ts';
import type { WorkerCommands, WorkerMessage } from './generator.ts';
import type { RecordedBatch } from './recorder.ts';

/** A generator exited before it had reported its results. */
export class GeneratorExitError extends InvalidTrialError {
  constructor(cause: string) {
    super(`a load generator exited unexpectedly (${cause}), so its last calls were not recorded. Repeat the run.`);
  }
}

export const spawnGenerator = (): ChildProcessWithoutNullStreams => spawn(process.execPath, getProgramArgs('generator'));

/** Sends commands to one generator process, local or in a pod, over its standard streams. */
export class RemoteGenerator {
  onBatch = (_batch: RecordedBatch): void => {};
  readonly #pendingRequests = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  #lastId = 0;
  #exitError: GeneratorExitError | undefined;

  constructor(private readonly child: ChildProcessWithoutNullStreams) {
    let stderrTail = '';
    child.stderr.on('data', (bytes) => {
      stderrTail = `${stderrTail}${bytes}`.slice(-500);
    });
    // A write to an exited generator fails, and the `close` handler reports the exit.
    child.stdin.on('error', () => {});
    child.on('close', (code, signal) => {
      this.#exitError = new GeneratorExitError(`${signal ?? `exit code ${code}`} ${stderrTail}`.trim());
      for (const { reject } of this.#pendingRequests.values()) reject(this.#exitError);
    });
    createInterface({ input: child.stdout }).on('line', (line) => {
      // A killed generator can leave a partial line.
      const message: WorkerMessage | undefined = parseJson(line);
      if (message) this.#handleMessage(message);
    });
  }

  #handleMessage(message: WorkerMessage): void {
    if ('batch' in message) this.onBatch(message.batch);
    else if ('secrets' in message) for (const secret of message.secrets) registerRuntimeSecret(secret);
    else {
      const { id, value, error, exitCode = EXIT.couldNotRun } = message;
      if (error === undefined) this.#pendingRequests.get(id)?.resolve(value);
      else this.#pendingRequests.get(id)?.reject(new ExitError(error, exitCode));
      this.#pendingRequests.delete(id);
    }
  }

  sendCommand<Command extends keyof WorkerCommands>(
    command: Command,
    ...[argument]: Parameters<WorkerCommands[Command]>
  ): Promise<Awaited<ReturnType<WorkerCommands[Command]>>> {
    if (this.#exitError) return Promise.reject(this.#exitError);
    const id = ++this.#lastId;
    this.child.stdin.write(`${JSON.stringify({ id, order: command, argument })}\n`);
    return new Promise((resolve, reject) => this.#pendingRequests.set(id, { resolve, reject }));
  }

  end(): void {
    this.child.stdin.end();
    this.child.kill('SIGKILL');
  }
}
