import { randomBytes } from 'node:crypto';
import { createInterface } from 'node:readline';
import { createRunError } from '../../core/errors.ts';
import { Reaper } from '../reaper.ts';
import type { Runtime, ServiceObserver } from '../runtime.ts';
import { Kubectl, type Pod } from './kubectl.ts';
import { createKubernetesSlot, type WatchedSlot } from './kubernetes-slot.ts';
import { renderGeneratorsManifest, renderNamespaceManifest } from './manifests.ts';

/** Checked up front, because a forbidden watch or attach would only look like a pod that never starts. */
const STREAM_PERMISSIONS = ['watch pods', 'create pods --subresource=attach', 'delete namespaces'];

export async function createKubernetesRuntime(context: string): Promise<Runtime> {
  const namespace = `mcpscale-${randomBytes(4).toString('hex')}`;
  const kubectl = new Kubectl(context, namespace);
  await kubectl.run(['version', '--request-timeout=10s']);
  await Promise.all(
    STREAM_PERMISSIONS.map((permission) =>
      kubectl.run(['auth', 'can-i', ...permission.split(' ')]).catch(() => {
        throw createRunError(
          `the context ${context} lacks the permission to ${permission}. docs/kubernetes.md lists the ones that a run needs.`,
        );
      }),
    ),
  );
  const reaper = new Reaper();
  reaper.watch({ kubectl: [...kubectl.scope, 'delete', 'namespace', namespace, '--ignore-not-found'] });
  const observers = new Map<string, ServiceObserver>();
  const slots = new Map<string, WatchedSlot>();
  const followedLogs = new Set<string>();
  let serial = 0;

  function followLog({ name, app, restarts, isRunning, exitCode }: Pod): void {
    const observer = observers.get(app);
    if (!observer || !(isRunning || exitCode) || followedLogs.has(`${name}/${restarts}`)) return;
    followedLogs.add(`${name}/${restarts}`);
    createInterface({ input: kubectl.spawnStream(['logs', '--follow', name]).stdout }).on('line', observer.onLine);
  }

  function onPod(pod: Pod): void {
    followLog(pod);
    slots.get(pod.app)?.onPod(pod);
  }

  async function closeRuntime(): Promise<void> {
    kubectl.close();
    await reaper.close();
  }

  try {
    await kubectl.run(['create', '--validate=false', '--filename=-'], renderNamespaceManifest(namespace));
  } catch (error) {
    await closeRuntime();
    throw error;
  }
  // The watch is the only child process that would not exit when the namespace is deleted.
  kubectl.watchPods(onPod, (child) => child.on('close', reaper.watch({ processGroup: child.pid as number })));
  return {
    name: 'kubernetes',
    host: 'elsewhere',
    has: () => true,
    close: closeRuntime,
    async reserve(name, observer) {
      // A unique name per fleet, so that no pod of the previous fleet is mistaken for a new one.
      const app = `${name}-${++serial}`;
      observers.set(app, observer);
      const slot = await createKubernetesSlot(kubectl, app, namespace, observer);
      slots.set(app, slot);
      return slot;
    },
    async startGenerators(count, lifetimeMs, credentials) {
      const app = `generators-${++serial}`;
      await kubectl.apply(renderGeneratorsManifest(app, count, lifetimeMs, credentials));
      const areAllRunning = (pods: Pod[]): boolean => pods.filter(({ isRunning }) => isRunning).length === count;
      const pods = await kubectl.waitForPods(
        app,
        areAllRunning,
        () => 'Check that the cluster has enough CPU and memory to schedule the generator pods.',
      );
      return pods.map(({ name }) => kubectl.spawnStream(['attach', '--stdin', '--quiet', name]));
    },
  };
}
