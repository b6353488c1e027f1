import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../../core/clock.ts';
import { createRunError, InvalidTrialError } from '../../core/errors.ts';
import type { ResourceUsage } from '../../core/records.ts';
import { READY_TIMEOUT_MS, type ServiceObserver, type ServiceSlot, type ServiceSpec } from '../runtime.ts';
import { UNKNOWN_USAGE } from '../usage.ts';

const PROBE_TIMEOUT_MS = 2000;
const FROZEN_PROBE_TIMEOUT_MS = 200;
/** Timeout for a service to exit after SIGKILL. */
const KILL_TIMEOUT_MS = 15_000;
/** nginx answers `OPTIONS *` itself, so a balancer's probe does not count against its replicas. */
const HTTP_PROBE = 'OPTIONS * HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n';

/** A started command or container. */
export interface ServiceInstance {
  /** Resolves to an exit description, once all its processes have exited and its output has been read. */
  ended: Promise<string>;
  /** Called once the service is ready. Resolves when the listening process exits, even if a wrapper keeps running. */
  waitForServerExit?(): Promise<string>;
  requestStop(): Promise<void>;
  kill(): Promise<void>;
  /** Goes to the main process only. */
  signal(name: NodeJS.Signals): Promise<void>;
  setFrozen(frozen: boolean): Promise<void>;
  writeFiles(files: Record<string, string>): Promise<void>;
  usage(): Promise<ResourceUsage>;
}

export interface SlotBackend extends Pick<ServiceSlot, 'listen' | 'address' | 'loadAddress'> {
  launch(service: ServiceSpec): Promise<ServiceInstance>;
  release(): void;
}

/** Any response counts: a custom server may have no readiness endpoint, and Docker's proxy accepts connections before the service. */
function isResponding(address: string, { probe = HTTP_PROBE }: ServiceSpec, timeout = PROBE_TIMEOUT_MS): Promise<boolean> {
  const [host, port] = address.split(':');
  return new Promise((resolve) => {
    const socket = connect({ host, port: Number(port), timeout }, () => socket.write(probe));
    for (const event of ['data', 'error', 'timeout', 'close']) {
      socket.on(event, () => {
        resolve(event === 'data');
        socket.destroy();
      });
    }
  });
}

async function isServing(address: string, service: ServiceSpec): Promise<boolean> {
  if (!service.readyPath) return isResponding(address, service);
  const reply = await fetch(`http://${address}${service.readyPath}`, {
    signal: AbortSignal.timeout(PROBE_TIMEOUT_MS),
    redirect: 'manual',
  }).catch(() => undefined);
  await reply?.body?.cancel().catch(() => {});
  return reply?.ok === true;
}

const waitForExit = ({ ended }: ServiceInstance, timeoutMs: number): Promise<boolean> =>
  Promise.race([ended.then(() => true), sleep(timeoutMs, false, { ref: false })]);

/** Builds a slot for runtimes that have no scheduler, so mcpscale restarts the services. */
export function createSupervisedSlot(name: string, observer: ServiceObserver, backend: SlotBackend): ServiceSlot {
  let current: { instance: ServiceInstance; service: ServiceSpec; isStopping: boolean } | undefined;
  let launching: Promise<unknown> | undefined;
  let isReleased = false;

  async function startService(service: ServiceSpec): Promise<void> {
    if (isReleased) throw new Error(`${name} has been released`);
    const launched = backend.launch(service).then((instance) => {
      current = { instance, service, isStopping: false };
      return current;
    });
    launching = launched.catch(() => {});
    const started = await launched;
    const { instance } = started;
    let exitDescription: string | undefined;
    void instance.ended.then((description) => {
      exitDescription = description;
    });
    const isReady = await waitUntil(
      async () => exitDescription !== undefined || (await isServing(backend.loadAddress, service)),
      READY_TIMEOUT_MS,
      5,
    );
    if (!isReady || exitDescription !== undefined) {
      const reason = exitDescription
        ? `${exitDescription} before it was ready`
        : `did not answer ${service.readyPath ? `${service.readyPath} with a 2xx` : 'on $PORT'} within ${READY_TIMEOUT_MS / 1000} s`;
      throw createRunError(`${name} ${reason}, so this trial was not measured.\n${observer.formatLogHint()}`);
    }
    void (instance.waitForServerExit?.() ?? instance.ended).then(
      (description) => started.isStopping || observer.onUnexpectedExit(description),
    );
  }

  async function stopService(graceMs: number): Promise<boolean> {
    if (!current) return false;
    const { instance, service } = current;
    current.isStopping = true;
    if (graceMs > 0) await instance.requestStop();
    const endedInTime = graceMs > 0 && (await waitForExit(instance, graceMs));
    if (!endedInTime) await instance.kill();
    const hasExited =
      (await waitForExit(instance, KILL_TIMEOUT_MS)) && !(await isResponding(backend.loadAddress, service, FROZEN_PROBE_TIMEOUT_MS));
    current = undefined;
    if (hasExited) return graceMs > 0 && !endedInTime;
    throw createRunError(
      `${name} is still running after SIGKILL, so faults cannot be injected. Kill the process that listens on ${backend.loadAddress}.\n` +
        'The command must run the server itself, and not delegate it to a service manager. For a container, use --image.',
    );
  }

  function getRunningInstance(): NonNullable<typeof current> {
    if (!current) throw new Error(`${name} is not running`);
    return current;
  }

  return {
    listen: backend.listen,
    address: backend.address,
    loadAddress: backend.loadAddress,
    start: startService,
    stop: stopService,
    async replace(service, graceMs) {
      const startMs = performance.now();
      const forced = await stopService(graceMs);
      const exitAfterMs = Math.round(performance.now() - startMs);
      await startService(service);
      return { forced, exitAfterMs };
    },
    async crash(downtimeMs, onDown) {
      const { service } = getRunningInstance();
      onDown();
      await Promise.all([stopService(0), sleep(downtimeMs)]);
      await startService(service);
    },
    async freeze(durationMs, onFrozen) {
      const { instance, service } = getRunningInstance();
      await instance.setFrozen(true);
      onFrozen();
      const [hasResponded] = await Promise.all([
        isResponding(backend.loadAddress, service, Math.min(durationMs, FROZEN_PROBE_TIMEOUT_MS)),
        sleep(durationMs),
      ]);
      await instance.setFrozen(false);
      if (hasResponded) throw new InvalidTrialError(`${name} still responded during the freeze, so the fault did not take effect.`);
    },
    async reload(files) {
      const { instance, service } = getRunningInstance();
      await instance.writeFiles(files);
      if (service.reload) await instance.signal(service.reload.signal);
    },
    usage: async () => (await current?.instance.usage()) ?? UNKNOWN_USAGE,
    read: async (path) => (await fetch(`http://${backend.loadAddress}${path}`)).json(),
    async release() {
      isReleased = true;
      await launching;
      await stopService(0);
      backend.release();
    },
  };
}
