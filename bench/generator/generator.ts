// The load generator process: reads commands as JSON lines from stdin and responds on stdout. It exits when stdin closes.
import { AsyncResource } from 'node:async_hooks';
import { createInterface } from 'node:readline';
import { getEpochMs } from '../core/clock.ts';
import { ExitError, getErrorMessage } from '../core/errors.ts';
import { registerHeaderSecret, registerNamedSecrets, registerSecret, setRuntimeSecretListener } from '../core/secrets.ts';
import type { Target } from '../mcp/endpoint.ts';
import { compileWorkload } from '../workload/compile.ts';
import { LoadEngine } from './engine.ts';
import { type PreflightRequest, runPreflight } from './preflight.ts';
import type { RecordedBatch } from './recorder.ts';
import type { LoadSpec, Shard } from './spec.ts';

/** Well below the time for which the CLI buffers a replica's log before redacting it. */
const SECRET_FLUSH_DELAY_MS = 100;

/** A line from a generator: a metrics batch, new secrets, or the response to the command with this `id`. */
export type WorkerMessage =
  { batch: RecordedBatch } | { secrets: string[] } | { id: number; value?: unknown; error?: string; exitCode?: number };

/** On Kubernetes, credentials come from a Secret instead of the commands. */
const credentials: Pick<Target, 'headers' | 'oauth' | 'clientCertificate'> = JSON.parse(process.env.MCPSCALE_CREDENTIALS ?? '{}');
const pendingSecrets: string[] = [];
let engine: LoadEngine | undefined;
let isStopped = false;

const writeMessage = (message: WorkerMessage): boolean => process.stdout.write(`${JSON.stringify(message)}\n`);

function flushSecrets(): void {
  if (pendingSecrets.length > 0) writeMessage({ secrets: pendingSecrets.splice(0) });
}

function sendMessage(message: WorkerMessage): void {
  flushSecrets();
  writeMessage(message);
}

const addCredentials = <Command extends { target: Target }>(command: Command): Command => ({
  ...command,
  target: { ...credentials, ...command.target },
});

const commandHandlers = {
  async mask(secrets: string[]) {
    for (const secret of secrets) registerSecret(secret);
  },
  clock: async () => getEpochMs(),
  preflight: (request: PreflightRequest) => runPreflight(addCredentials(request)),
  async prepare({ spec, shard }: { spec: LoadSpec; shard: Shard }) {
    isStopped = false;
    engine = new LoadEngine(addCredentials(spec), shard, await compileWorkload(spec.workload, spec.listing));
    if (isStopped) engine.stop();
    return engine.prepare();
  },
  run: (originEpochMs: number) => (engine as LoadEngine).run(originEpochMs - performance.timeOrigin, (batch) => sendMessage({ batch })),
  async stop() {
    isStopped = true;
    engine?.stop();
  },
  close: async () => (await engine?.close()) ?? {},
};

export type WorkerCommands = typeof commandHandlers;

async function handleMessage(line: string): Promise<void> {
  const { id, order: command, argument } = JSON.parse(line);
  try {
    sendMessage({ id, value: await commandHandlers[command as keyof WorkerCommands](argument as never) });
  } catch (error) {
    sendMessage({ id, error: getErrorMessage(error), exitCode: error instanceof ExitError ? error.exitCode : undefined });
  }
}

for (const [name, value] of Object.entries(credentials.headers ?? {})) registerHeaderSecret(name, value);
registerNamedSecrets({ ...credentials.oauth?.form, secret: { ...credentials.oauth?.credentials, audience: undefined } });
setRuntimeSecretListener((secret) => pendingSecrets.push(secret) === 1 && setTimeout(flushSecrets, SECRET_FLUSH_DELAY_MS));
// node:http2 binds each request to its async context, which nothing here uses and which costs 10% of a call's CPU time.
AsyncResource.prototype.bind = (action) => action;
// Ctrl-C, `timeout` and a closed terminal signal the whole process group. The parent decides what happens next.
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => {});
createInterface({ input: process.stdin })
  .on('close', () => process.exit(0))
  .on('line', handleMessage);
