import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { waitUntil } from '../../core/clock.ts';
import { createRunError } from '../../core/errors.ts';
import { createExcerpt } from '../../core/secrets.ts';

/** Long enough to pull an image. */
const POD_TIMEOUT_MS = 120_000;
const COMMAND_TIMEOUT_MS = 150_000;
const getContainerStatusPath = (field: string): string => `.object.status.containerStatuses[0].${field}`;
const POD_FIELDS = [
  '.type',
  '.object.metadata.name',
  '.object.metadata.labels.app',
  '.object.metadata.annotations.mcpscale/revision',
  '.object.metadata.deletionTimestamp',
  '.object.spec.containers[0].image',
  ...['ready', 'restartCount', 'state.running.startedAt', 'state.waiting.reason', 'state.terminated.exitCode'].map(getContainerStatusPath),
  ...['state.terminated.reason', 'lastState.terminated.exitCode', 'lastState.terminated.reason'].map(getContainerStatusPath),
];

export interface Pod {
  name: string;
  app: string;
  revision: number;
  image: string;
  isLeaving: boolean;
  isReady: boolean;
  isRunning: boolean;
  restarts: number;
  waitingFor: string;
  exitCode: string;
  /** The code and the reason of its last termination, such as "137 (OOMKilled)". */
  lastEnd: string;
}

function createKubectlError(stderr: string, code: unknown): Error {
  if (code === 'ENOENT') return createRunError('kubectl is not on the PATH. Install it, or use --runtime local.');
  const remedy = /forbidden/i.test(stderr)
    ? 'The context lacks that permission. docs/kubernetes.md lists the ones that a run needs.'
    : 'Check that --context names a reachable cluster.';
  return createRunError(`kubectl failed: ${createExcerpt(stderr)}\n${remedy}`);
}

/** kubectl, scoped to one context and one namespace, with a live view of that namespace's pods. */
export class Kubectl {
  readonly scope: string[];
  readonly #pods = new Map<string, Pod>();
  readonly #children = new Set<ChildProcessWithoutNullStreams>();
  #isClosed = false;

  constructor(context: string, namespace: string) {
    this.scope = [`--context=${context}`, `--namespace=${namespace}`];
  }

  run(args: string[], input = ''): Promise<string> {
    return new Promise((resolve, reject) => {
      const child = execFile('kubectl', [...this.scope, ...args], { timeout: COMMAND_TIMEOUT_MS }, (error, stdout, stderr) =>
        error ? reject(createKubectlError(stderr, error.code)) : resolve(stdout),
      );
      child.stdin?.on('error', () => {}).end(input);
    });
  }

  apply(manifest: string): Promise<string> {
    return this.run(
      ['apply', '--server-side', '--force-conflicts', '--validate=false', '--output=jsonpath={.spec.clusterIP}', '--filename=-'],
      manifest,
    );
  }

  spawnStream(args: string[]): ChildProcessWithoutNullStreams {
    const child = spawn('kubectl', [...this.scope, ...args], { detached: true });
    this.#children.add(child);
    return child.on('close', () => this.#children.delete(child));
  }

  /** One watch serves every wait, since each kubectl started costs CPU that the fleet may share. */
  watchPods(onChange: (pod: Pod) => void, onStart: (child: ChildProcessWithoutNullStreams) => void): void {
    const template = `${POD_FIELDS.map((field) => `{${field}}`).join('|')}{"\\n"}`;
    const child = this.spawnStream(['get', 'pods', '--watch', '--output-watch-events', `--output=jsonpath=${template}`]);
    onStart(child);
    createInterface({ input: child.stdout }).on('line', (line) => {
      const [type, name = '', app = '', revision, deletionTimestamp, image = '', ...status] = line.split('|');
      const [ready, restarts, running, waitingFor = '', exitCode = '', reason, lastCode, lastReason] = status;
      const lastEnd = exitCode ? `${exitCode} (${reason})` : `${lastCode} (${lastReason})`;
      const flags = { isLeaving: Boolean(deletionTimestamp) || type === 'DELETED', isReady: ready === 'true', isRunning: Boolean(running) };
      const pod = { name, app, image, waitingFor, exitCode, lastEnd, revision: Number(revision), restarts: Number(restarts), ...flags };
      if (type === 'DELETED') this.#pods.delete(name);
      else this.#pods.set(name, pod);
      onChange(pod);
    });
    // The API server ends every watch after a while.
    child.on('close', () => setTimeout(() => this.#isClosed || this.watchPods(onChange, onStart), 200).unref());
  }

  listPods(app: string): Pod[] {
    return [...this.#pods.values()].filter((pod) => pod.app === app);
  }

  /** Waits until `isDone` holds for the app's pods. Throws immediately on an image pull error or a crash loop. */
  async waitForPods(app: string, isDone: (pods: Pod[]) => boolean, formatLogHint: () => string): Promise<Pod[]> {
    const pollPods = (): boolean => {
      if (this.#isClosed) throw new Error('the run has ended');
      const pullFailedPod = this.listPods(app).find(({ waitingFor }) => /ImagePull|ImageNever|InvalidImage/.test(waitingFor));
      if (pullFailedPod) {
        throw createRunError(
          `the cluster cannot pull the image ${pullFailedPod.image} (${pullFailedPod.waitingFor}). ` +
            'Push it where the cluster can reach it; MCPSCALE_IMAGE names a pushed copy of `npm run image`.',
        );
      }
      const crashLoopingPod = this.listPods(app).find(({ restarts, isReady }) => restarts > 1 && !isReady);
      if (crashLoopingPod)
        throw createRunError(`${app} keeps exiting before it is ready, with code ${crashLoopingPod.lastEnd}. ${formatLogHint()}`);
      return isDone(this.listPods(app));
    };
    if (await waitUntil(pollPods, POD_TIMEOUT_MS)) return this.listPods(app);
    const events = await this.run(['get', 'events', '--field-selector=type=Warning', '--output=jsonpath={.items[-1:].message}']).catch(
      () => '',
    );
    throw createRunError(`${app} was not ready within ${POD_TIMEOUT_MS / 1000} s. ${createExcerpt(events)} ${formatLogHint()}`);
  }

  close(): void {
    this.#isClosed = true;
    for (const child of this.#children) child.kill('SIGKILL');
  }
}
