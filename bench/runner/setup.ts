import { createRunError, createUsageError, getErrorMessage } from '../core/errors.ts';
import { createRange } from '../core/lists.ts';
import { createExcerpt, getConfiguredSecrets } from '../core/secrets.ts';
import { BALANCERS, type BalancerName } from '../fleet/balancers/index.ts';
import type { Runtime, RuntimeName, RuntimeRequirement } from '../fleet/runtime.ts';
import type { CustomServer } from '../fleet/topology.ts';
import { GeneratorPool } from '../generator/generators.ts';
import { spawnGenerator } from '../generator/remote.ts';
import type { Target } from '../mcp/endpoint.ts';

export const INSTALL_HINTS: Record<RuntimeRequirement, string> = {
  nginx: 'needs nginx: install it (apt install nginx-light, or brew install nginx) and leave --balancer on auto',
  haproxy: 'needs HAProxy: install it (apt install haproxy, or brew install haproxy) and leave --balancer on auto',
  redis: 'needs redis-server on the PATH (apt install redis-server, or brew install redis), or --runtime docker',
  kubernetes: 'needs --runtime kubernetes',
};

export interface RuntimeOptions {
  runtime: RuntimeName | 'auto';
  context?: string;
  own?: CustomServer;
  network?: string;
}

/** Mistakes that can be told before anything starts. */
export function validateRuntimeOptions({ runtime, context, own }: RuntimeOptions): void {
  if (runtime === 'kubernetes' && !context)
    throw createUsageError('Kubernetes needs --context NAME. The current context is never assumed.');
  if (context && runtime !== 'kubernetes') throw createUsageError('--context requires --runtime kubernetes.');
  if (own && 'command' in own.launch && runtime !== 'auto' && runtime !== 'local') {
    throw createUsageError(`--server runs a command on this machine, not in ${runtime}. Use --image, or --runtime local.`);
  }
  if (own && 'image' in own.launch && runtime === 'local')
    throw createUsageError('--image needs --runtime docker or kubernetes. For a command, use --server.');
}

export async function startRuntime(name: RuntimeName, context = '', network?: string): Promise<Runtime> {
  if (name === 'local') return (await import('../fleet/runtimes/local.ts')).createLocalRuntime();
  if (name === 'docker') return (await import('../fleet/runtimes/docker.ts')).createDockerRuntime(network);
  return (await import('../fleet/runtimes/kubernetes.ts')).createKubernetesRuntime(context);
}

/** Starts a balancer with no real upstream, to verify that it accepts the generated config and is reachable. */
async function probeBalancer(runtime: Runtime, name: BalancerName): Promise<void> {
  const lines: string[] = [];
  const formatLogHint = (): string => createExcerpt(lines.slice(-3).join(' '));
  const slot = await runtime.reserve(name, { onLine: (line) => lines.push(line), onUnexpectedExit() {}, formatLogHint });
  const replicas = [{ name: 'r1', address: slot.address, draining: false }];
  try {
    await slot.start(BALANCERS[name]({ listen: slot.listen, policy: 'id-prefix', replicas, readTimeoutMs: 1000, idleMs: 1000 }));
  } finally {
    await slot.release();
  }
}

/** Returns the error's first sentence. Its remedy is dropped, since it applies only when the component was requested explicitly. */
const extractErrorCause = (error: unknown): string =>
  getErrorMessage(error)
    .replace(/, so this trial was not measured\.\n/, ': ')
    .split(/\.\s+(?=[A-Z])/)[0] as string;

/** With `auto`, returns the first balancer that starts. `log` receives the reason for each one that is skipped. */
export async function selectBalancer(
  requested: BalancerName | 'auto',
  runtime: Runtime,
  log: (line: string) => void,
): Promise<BalancerName> {
  const names = requested === 'auto' ? (Object.keys(BALANCERS) as BalancerName[]) : [requested];
  // Skip the probe on Kubernetes: the cluster reports image pull errors itself, and each pod takes seconds to start.
  if (runtime.name === 'kubernetes') return names[0] as BalancerName;
  for (const name of names) {
    try {
      if (name !== 'embedded') await probeBalancer(runtime, name);
      return name;
    } catch (error) {
      if (requested !== 'auto') throw createRunError(`${extractErrorCause(error)}. Install or fix ${name}, or use --balancer embedded.`);
      log(`Not using ${name}: ${extractErrorCause(error)}.`);
    }
  }
  return 'embedded';
}

/** For scenarios that compare balancers: returns `chosen`, plus HAProxy if `requested` is `auto`, `chosen` is nginx and HAProxy starts. */
export async function listAvailableBalancers(
  chosen: BalancerName,
  requested: BalancerName | 'auto',
  runtime: Runtime,
  log: (line: string) => void,
): Promise<BalancerName[]> {
  if (requested !== 'auto' || chosen !== 'nginx') return [chosen];
  const other = await selectBalancer('haproxy', runtime, log).catch((error) => void log(`Not using haproxy: ${extractErrorCause(error)}.`));
  return other ? [chosen, other] : [chosen];
}

/** With `auto`, selects Docker if it can run a reachable container, and otherwise local processes. */
export async function selectRuntime({ runtime, context, own, network }: RuntimeOptions, log: (line: string) => void): Promise<Runtime> {
  if (runtime !== 'auto') return startRuntime(runtime, context, network);
  if (own) return startRuntime('image' in own.launch ? 'docker' : 'local', context, network);
  let docker: Runtime | undefined;
  try {
    docker = await startRuntime('docker');
    await probeBalancer(docker, 'embedded');
    return docker;
  } catch (error) {
    await docker?.close();
    log(`Not using Docker: ${extractErrorCause(error)}.`);
    return startRuntime('local');
  }
}

export type ConnectionOptions = Omit<Target, 'url'>;

/** Also returns the connection options to send to the generators. In a cluster they omit credentials, which are passed in a Secret. */
export async function startGenerators(
  runtime: Runtime | undefined,
  count: number,
  lifetimeMs: number,
  access: ConnectionOptions,
): Promise<{ generators: GeneratorPool; access: ConnectionOptions }> {
  if (!runtime?.startGenerators)
    return { generators: new GeneratorPool(createRange(count).map(spawnGenerator), getConfiguredSecrets()), access };
  const { headers, oauth, clientCertificate, ...rest } = access;
  return {
    generators: new GeneratorPool(await runtime.startGenerators(count, lifetimeMs, JSON.stringify({ headers, oauth, clientCertificate }))),
    access: rest,
  };
}
