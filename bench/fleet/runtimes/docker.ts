import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { release } from 'node:os';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import type Dockerode from 'dockerode';
import type { GenericContainer } from 'testcontainers';
import { createUsageError } from '../../core/errors.ts';
import type { ResourceUsage } from '../../core/records.ts';
import { Reaper } from '../reaper.ts';
import type { Runtime, ServiceObserver, ServiceSpec } from '../runtime.ts';
import { UNKNOWN_USAGE } from '../usage.ts';
import {
  buildImage,
  connectDockerEngine,
  formatOwnerLabel,
  importTestcontainers,
  isOwnerDead,
  OWNER_LABEL,
  pullImage,
  removeOwnedResources,
} from './docker-engine.ts';
import { CONTAINER_PORT, CONTAINER_UID, CONTAINER_WORKING_DIRECTORY, MEMORY_LIMIT_BYTES, resolveContainerSpec } from './images.ts';
import { createSupervisedSlot, type ServiceInstance } from './supervised.ts';

/** An exhausted CPU quota throttles a container for the rest of its period. The default of 100 ms would show in every percentile. */
const CPU_PERIOD_US = 10_000;

interface ContainerOverrides {
  create?: Dockerode.ContainerCreateOptions;
  host: Dockerode.HostConfig;
  onCreated?(id: string): Promise<void>;
}

/** testcontainers has no methods for a loopback-only port or a CPU period. */
async function createContainerBuilder(image: string, { create, host, onCreated }: ContainerOverrides): Promise<GenericContainer> {
  const { GenericContainer, Wait } = await importTestcontainers();
  class Container extends GenericContainer {
    protected override async beforeContainerCreated(): Promise<void> {
      Object.assign(this.createOpts, create);
      Object.assign(this.hostConfig, host);
    }
    protected override async containerCreated(id: string): Promise<void> {
      await onCreated?.(id);
    }
  }
  // Readiness is probed in one way for all runtimes, so testcontainers waits for nothing.
  return new Container(image).withWaitStrategy(Wait.forAll([]));
}

const toContainerFiles = (files: Record<string, string> = {}) =>
  Object.entries(files).map(([name, content]) => ({ content, target: `${CONTAINER_WORKING_DIRECTORY}/${name}`, mode: 0o644 }));

/** Podman and rootless engines omit fields, or report zero for those they cannot read. */
export function parseDockerStats(stats: Partial<Dockerode.ContainerStats> | undefined): ResourceUsage {
  if (!stats) return UNKNOWN_USAGE;
  const memory: Partial<Record<string, number>> = stats.memory_stats?.stats ?? {};
  const cpuNs = stats.cpu_stats?.cpu_usage?.total_usage;
  const throttledNs = stats.cpu_stats?.throttling_data?.throttled_time;
  return {
    cpuUs: cpuNs ? cpuNs / 1000 : null,
    throttledUs: cpuNs && throttledNs !== undefined ? throttledNs / 1000 : null,
    memoryBytes: memory.rss || memory.anon || null,
  };
}

/** Containers also join `network`, if set, to reach the services on it. */
export async function createDockerRuntime(network?: string): Promise<Runtime> {
  const docker = await connectDockerEngine();
  if (network && !(await docker.listNetworks()).some(({ Name }) => Name === network))
    throw createUsageError(
      `Docker has no network "${network}". "docker network ls" lists them; Compose names its network PROJECT_default.`,
    );
  const { KernelVersion, NCPU } = await docker.info();
  const runId = `mcpscale-${randomBytes(4).toString('hex')}`;
  const labels = { [OWNER_LABEL]: formatOwnerLabel(runId) };
  const toolImage = `mcpscale:${runId}`;
  const reaper = new Reaper();
  reaper.watch({ dockerOwner: formatOwnerLabel(runId) });
  const pending = new Set<Promise<unknown>>();
  const idlePauseContainers: Awaited<ReturnType<typeof startPauseContainer>>[] = [];
  let isClosed = false;

  /** Closing waits for tracked operations, or a container could be created after the final cleanup. */
  function trackOperation<Value>(operation: () => Promise<Value>): Promise<Value> {
    if (isClosed) return Promise.reject(new Error('the run has ended'));
    const promise = operation().finally(() => pending.delete(promise));
    pending.add(promise);
    return promise;
  }

  async function closeRuntime(): Promise<void> {
    isClosed = true;
    await Promise.allSettled(pending);
    await reaper.close();
  }

  /** As in a pod, a pause container owns the address. A dead replica then refuses connections, as a dead process does. */
  async function startPauseContainer(): Promise<{ id: string; address: string; loadAddress: string }> {
    const port = `${CONTAINER_PORT}/tcp`;
    const container = await createContainerBuilder(toolImage, {
      create: { OpenStdin: true },
      host: { PortBindings: { [port]: [{ HostIp: '127.0.0.1', HostPort: '' }] } },
    });
    const pauseContainer = await container
      .withEntrypoint(['cat'])
      .withCommand(['-'])
      .withLabels(labels)
      .withNetworkMode(runId)
      .withExposedPorts(CONTAINER_PORT)
      .start();
    if (network) await docker.getNetwork(network).connect({ Container: pauseContainer.getId() });
    const { NetworkSettings } = await docker.getContainer(pauseContainer.getId()).inspect();
    const loadAddress = `127.0.0.1:${NetworkSettings.Ports[port]?.[0]?.HostPort}`;
    return { id: pauseContainer.getId(), address: `${pauseContainer.getIpAddress(runId)}:${CONTAINER_PORT}`, loadAddress };
  }

  async function launchContainer(service: ServiceSpec, pauseContainerId: string, observer: ServiceObserver): Promise<ServiceInstance> {
    const { image, command } = resolveContainerSpec(service, toolImage);
    await pullImage(image);
    const lines = new PassThrough();
    createInterface({ input: lines }).on('line', observer.onLine);
    const outputEnded = once(lines, 'end');
    const container = await createContainerBuilder(image, {
      create: command && { Entrypoint: command, Cmd: [], User: String(CONTAINER_UID), WorkingDir: CONTAINER_WORKING_DIRECTORY },
      host: {
        Memory: MEMORY_LIMIT_BYTES,
        ...(service.cpus && { CpuPeriod: CPU_PERIOD_US, CpuQuota: Math.round(service.cpus * CPU_PERIOD_US) }),
      },
      // Attached before the start, so that no line of the ledger is missed.
      async onCreated(id) {
        const stream = await docker.getContainer(id).attach({ stream: true, stdout: true, stderr: true });
        docker.modem.demuxStream(stream, lines, lines);
        stream.on('close', () => lines.end());
      },
    });
    const started = await container
      .withLabels(labels)
      .withEnvironment(service.env ?? {})
      .withNetworkMode(`container:${pauseContainerId}`)
      .withCopyContentToContainer(toContainerFiles(service.files))
      .start();
    const handle = docker.getContainer(started.getId());
    // The engine refuses a signal for a container that has just ended.
    const sendSignal = (name: string): Promise<void> => handle.kill({ signal: name }).catch(() => {});
    const inspectContainer = () => handle.inspect().catch(() => undefined);
    async function waitForExit(): Promise<string> {
      const [{ StatusCode }] = await Promise.all([handle.wait(), outputEnded]);
      const wasOomKilled = (await inspectContainer())?.State.OOMKilled;
      trackOperation(() => handle.remove({ v: true, force: true })).catch(() => {});
      return `exited with code ${StatusCode}${wasOomKilled ? ` (killed for using over ${MEMORY_LIMIT_BYTES / 2 ** 30} GiB of memory)` : ''}`;
    }
    return {
      ended: waitForExit().catch(() => 'was removed'),
      requestStop: async () => sendSignal(((await inspectContainer())?.Config as { StopSignal?: string })?.StopSignal || 'SIGTERM'),
      kill: () => sendSignal('SIGKILL'),
      signal: sendSignal,
      setFrozen: (frozen) => (frozen ? handle.pause() : handle.unpause()),
      writeFiles: (files) => started.copyContentToContainer(toContainerFiles(files)),
      usage: async () => parseDockerStats(await handle.stats({ stream: false, 'one-shot': true }).catch(() => undefined)),
    };
  }

  try {
    await removeOwnedResources(isOwnerDead);
    await Promise.all([buildImage(toolImage, formatOwnerLabel(runId)), docker.createNetwork({ Name: runId, Labels: labels })]);
  } catch (error) {
    await closeRuntime();
    throw error;
  }
  return {
    name: 'docker',
    // Containers are not bound by our affinity or quota. Under another kernel they are in a virtual machine.
    host: KernelVersion === release() ? 'all-cores' : { vmCores: NCPU },
    has: (requirement) => requirement !== 'kubernetes',
    close: closeRuntime,
    async reserve(name, observer) {
      // Pause containers are reused across fleets: setting up a network interface is most of a container's start.
      const pauseContainer = idlePauseContainers.pop() ?? (await trackOperation(startPauseContainer));
      const { id, address, loadAddress } = pauseContainer;
      return createSupervisedSlot(name, observer, {
        listen: { host: '0.0.0.0', port: CONTAINER_PORT },
        address,
        loadAddress,
        launch: (service) => trackOperation(() => launchContainer(service, id, observer)),
        release: () => void idlePauseContainers.push(pauseContainer),
      });
    },
  };
}
