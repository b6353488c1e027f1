import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRunError, InvalidTrialError } from '../../core/errors.ts';
import type { ResourceUsage } from '../../core/records.ts';
import { DEFAULT_GRACE_MS, type ServiceObserver, type ServiceSlot, type ServiceSpec } from '../runtime.ts';
import { sumUsage, UNKNOWN_USAGE } from '../usage.ts';
import { CONTAINER_PORT, CONTAINER_WORKING_DIRECTORY } from './images.ts';
import type { Kubectl, Pod } from './kubectl.ts';
import { renderDeploymentManifest, renderServiceManifest } from './manifests.ts';

/** kube-proxy takes up to a second to route to a pod that has become ready. */
const PROXY_SYNC_MS = 1100;
const CGROUP_FILES = ['cpu.stat', 'memory.stat', 'cpuacct/cpuacct.usage', 'cpu/cpu.stat', 'memory/memory.stat'];

/** Parses cgroup v2 fields, falling back to v1. */
export function parseCgroupUsage(text: string): ResourceUsage {
  const readField = (name: string, divisor = 1): number | null => {
    const match = new RegExp(`^${name}(\\d+)$`, 'm').exec(text);
    return match ? Number(match[1]) / divisor : null;
  };
  return {
    cpuUs: readField('usage_usec ') ?? readField('', 1000),
    throttledUs: readField('throttled_usec ') ?? readField('throttled_time ', 1000),
    memoryBytes: readField('anon ') ?? readField('rss '),
  };
}

export interface WatchedSlot extends ServiceSlot {
  /** Called on every change to one of its pods. */
  onPod(pod: Pod): void;
}

/** A Deployment behind a Service. Kubernetes does the restarting. */
export async function createKubernetesSlot(
  kubectl: Kubectl,
  app: string,
  namespace: string,
  observer: ServiceObserver,
): Promise<WatchedSlot> {
  const address = `${await kubectl.apply(renderServiceManifest(app))}:${CONTAINER_PORT}`;
  const waitForPods = (isDone: (pods: Pod[]) => boolean): Promise<Pod[]> => kubectl.waitForPods(app, isDone, observer.formatLogHint);
  const listLivePods = (): Pod[] => kubectl.listPods(app).filter(({ isRunning, isLeaving }) => isRunning && !isLeaving);
  const execInPod = (pod: Pod, script: string, input?: string): Promise<string> =>
    kubectl.run(['exec', '-i', pod.name, '--', 'sh', '-c', script], input);
  let revision = 0;
  let graceMs = DEFAULT_GRACE_MS;
  let reloadSignal: string | undefined;
  /** The expected restart count of each pod that should be running. */
  const expectedRestarts = new Map<string, number>();

  function onPod({ name, restarts, exitCode, isLeaving, lastEnd }: Pod): void {
    if (!expectedRestarts.has(name)) return;
    const hasEnded = exitCode !== '' || restarts !== expectedRestarts.get(name);
    if (!hasEnded && !isLeaving) return;
    expectedRestarts.delete(name);
    observer.onUnexpectedExit(isLeaving ? 'was deleted or evicted' : `exited with code ${lastEnd}`);
  }

  /** Signals every process of the pod but the shell itself. `onSent` is called at that moment. */
  async function sendSignal(pod: Pod | undefined, name: string, onSent?: () => void): Promise<void> {
    if (!pod) throw new Error(`${app} is not running`);
    const child = kubectl.spawnStream(['exec', pod.name, '--', 'sh', '-c', `echo sent; kill -s ${name} -- -1`]);
    const closed = once(child, 'close');
    const [first] = await Promise.race([once(createInterface({ input: child.stdout }), 'line'), closed]);
    if (first !== 'sent')
      throw createRunError(`cannot send SIG${name} in ${app}. Faults need "sh" in the image and permission to create pods/exec.`);
    onSent?.();
    await closed;
  }

  async function rollOutDeployment(service: ServiceSpec): Promise<void> {
    expectedRestarts.clear();
    graceMs = service.graceMs ?? DEFAULT_GRACE_MS;
    reloadSignal = service.reload?.signal.slice('SIG'.length);
    await kubectl.apply(renderDeploymentManifest(app, service, ++revision));
    const isNewAndReady = (pod: Pod): boolean => pod.revision === revision && pod.isReady;
    const pods = await waitForPods((all) => all.filter(isNewAndReady).length === (service.copies ?? 1));
    for (const pod of pods.filter(isNewAndReady)) expectedRestarts.set(pod.name, pod.restarts);
  }

  /** Resolves to whether a pod was killed at the end of its grace period. */
  async function waitForOldPodsToExit(isOld: (pod: Pod) => boolean): Promise<boolean> {
    const startMs = performance.now();
    let wasKilled = false;
    await waitForPods((pods) => {
      wasKilled ||= pods.some((pod) => isOld(pod) && pod.exitCode === '137');
      return !pods.some((pod) => isOld(pod) && pod.isRunning);
    });
    return wasKilled && performance.now() - startMs >= graceMs - PROXY_SYNC_MS;
  }

  async function crashPod(onDown?: () => void): Promise<void> {
    const [targetPod] = listLivePods();
    if (!targetPod) throw new Error(`${app} is not running`);
    expectedRestarts.delete(targetPod.name);
    await sendSignal(targetPod, 'KILL', onDown);
    await waitForPods((pods) => pods.some((pod) => pod.name === targetPod.name && pod.restarts > targetPod.restarts && pod.isReady));
    expectedRestarts.set(targetPod.name, targetPod.restarts + 1);
  }

  return {
    listen: { host: '0.0.0.0', port: CONTAINER_PORT },
    address,
    loadAddress: address,
    onPod,
    async start(service) {
      await rollOutDeployment(service);
      await sleep(PROXY_SYNC_MS);
    },
    async stop() {
      expectedRestarts.clear();
      await kubectl.run(['scale', `deployment/${app}`, '--replicas=0']);
      return waitForOldPodsToExit(() => true);
    },
    async replace(service, requestedGraceMs) {
      // Even with no grace period a deleted pod gets SIGTERM first, so an abrupt restart has to be a crash.
      if (requestedGraceMs === 0) return crashPod().then(() => ({ forced: false }));
      await rollOutDeployment(service);
      return { forced: await waitForOldPodsToExit((pod) => pod.revision < revision) };
    },
    // The kubelet decides how long a crashed container stays down.
    crash: (_downtimeMs, onDown) => crashPod(onDown),
    async freeze(durationMs, onFrozen) {
      const [pod] = listLivePods();
      await sendSignal(pod, 'STOP', onFrozen);
      const [states] = await Promise.all([execInPod(pod as Pod, 'cat /proc/[0-9]*/stat; true'), sleep(durationMs)]);
      await sendSignal(pod, 'CONT');
      if (!/\) T /.test(states)) throw new InvalidTrialError(`no process of ${app} stopped on SIGSTOP, so the fault did not take effect.`);
    },
    async reload(files) {
      for (const pod of listLivePods()) {
        for (const [name, text] of Object.entries(files)) await execInPod(pod, `cat >${CONTAINER_WORKING_DIRECTORY}/${name}`, text);
        if (reloadSignal) await sendSignal(pod, reloadSignal);
      }
    },
    async usage() {
      const script = `cd /sys/fs/cgroup; cat ${CGROUP_FILES.join(' ')} 2>/dev/null; true`;
      // An image with no shell can still be measured, without its CPU and memory.
      return sumUsage(await Promise.all(listLivePods().map((pod) => execInPod(pod, script).then(parseCgroupUsage, () => UNKNOWN_USAGE))));
    },
    read: async (path) =>
      JSON.parse(
        await kubectl.run([
          'get',
          '--raw',
          `/api/v1/namespaces/${namespace}/pods/${listLivePods()[0]?.name}:${CONTAINER_PORT}/proxy${path}`,
        ]),
      ),
    async release() {
      expectedRestarts.clear();
      await kubectl.run(['delete', 'deployment,service,configmap,secret', app, '--ignore-not-found', '--wait=false']);
      await waitForPods((pods) => !pods.some(({ isRunning }) => isRunning));
    },
  };
}
