import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type Dockerode from 'dockerode';
import { createRunError, getErrorMessage } from '../../core/errors.ts';
import { resolvePackagePath } from '../../core/paths.ts';

import { getBaseImage } from '../base-images.ts';

export const OWNER_LABEL = 'mcpscale.owner';
const CONNECT_TIMEOUT_MS = 10_000;
const LOCAL_RUNTIME_HINT = 'or use --runtime local.';

/** testcontainers is slow to load, so it is imported only by runs that use Docker. */
export function importTestcontainers(): Promise<typeof import('testcontainers')> {
  // Its reaper would publish a port on every interface. Ours needs none.
  process.env.TESTCONTAINERS_RYUK_DISABLED = 'true';
  // It would also put this in front of images that exist only here. `getBaseImage` applies it where it belongs.
  delete process.env.TESTCONTAINERS_HUB_IMAGE_NAME_PREFIX;
  return import('testcontainers');
}

const isLocalHost = (host: string): boolean => /^(|localhost|127\.[\d.]+|\[?::1\]?)$/.test(host);

const createRemoteEngineError = (): Error =>
  createRunError(
    `the Docker engine is on another machine, and its containers' ports are open only there. Run mcpscale on that machine, ${LOCAL_RUNTIME_HINT}`,
  );

export async function connectDockerEngine(): Promise<Dockerode> {
  const { DOCKER_HOST = '' } = process.env;
  if (URL.canParse(DOCKER_HOST) && (DOCKER_HOST.startsWith('ssh:') || !isLocalHost(new URL(DOCKER_HOST).hostname)))
    throw createRemoteEngineError();
  const { getContainerRuntimeClient } = await importTestcontainers();
  const client = await Promise.race([getContainerRuntimeClient().catch(() => {}), sleep(CONNECT_TIMEOUT_MS, undefined, { ref: false })]);
  if (!client) throw createRunError(`no Docker engine is reachable. Start one, set DOCKER_HOST, ${LOCAL_RUNTIME_HINT}`);
  const { dockerode } = client.container;
  // testcontainers also takes an address from its own settings.
  if (!isLocalHost((dockerode.modem as { host?: string }).host ?? '')) throw createRemoteEngineError();
  return dockerode;
}

export async function pullImage(image: string): Promise<void> {
  const { getContainerRuntimeClient, ImageName } = await importTestcontainers();
  try {
    await (await getContainerRuntimeClient()).image.pull(ImageName.fromString(image));
    await (await connectDockerEngine()).getImage(image).inspect();
  } catch (error) {
    throw createRunError(
      `the image ${image} cannot be pulled (${getErrorMessage(error).trim()}).\n` +
        `Pull or build it first (MCPSCALE_NODE_IMAGE, MCPSCALE_NGINX_IMAGE and MCPSCALE_REDIS_IMAGE name the base images), ${LOCAL_RUNTIME_HINT}`,
    );
  }
}

export async function buildImage(tag: string, owner: string): Promise<void> {
  const { GenericContainer } = await importTestcontainers();
  await connectDockerEngine();
  await pullImage(getBaseImage('node'));
  const context = mkdtempSync(join(tmpdir(), 'mcpscale-image-'));
  try {
    cpSync(resolvePackagePath('dist', 'programs'), join(context, 'programs'), { recursive: true });
    cpSync(resolvePackagePath('infra', 'Dockerfile'), join(context, 'Dockerfile'));
    await GenericContainer.fromDockerfile(context)
      .withBuildArgs({ NODE_IMAGE: getBaseImage('node'), OWNER: owner })
      .build(tag, { deleteOnExit: false });
  } finally {
    rmSync(context, { recursive: true });
  }
}

export const formatOwnerLabel = (runId: string): string => `${hostname()}/${process.pid}/${runId}`;

/** Whether the label names a process of this machine that no longer runs. */
export function isOwnerDead(owner: string): boolean {
  const [host, pid] = owner.split('/');
  try {
    if (host === hostname()) process.kill(Number(pid), 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

export async function removeOwnedResources(isMatch: (owner: string) => boolean): Promise<void> {
  const docker = await connectDockerEngine();
  const options = { filters: { label: [OWNER_LABEL] } };
  const selectMatchingIds = (items: { Id: string; Labels?: Record<string, string> }[]): string[] =>
    items.filter(({ Labels }) => isMatch(Labels?.[OWNER_LABEL] ?? '')).map(({ Id }) => Id);
  // Another run may be removing the same orphaned resources.
  const containers = selectMatchingIds(await docker.listContainers({ ...options, all: true }));
  await Promise.allSettled(containers.map((id) => docker.getContainer(id).remove({ force: true, v: true })));
  await Promise.allSettled(selectMatchingIds(await docker.listNetworks(options)).map((id) => docker.getNetwork(id).remove()));
  await Promise.allSettled(selectMatchingIds(await docker.listImages(options)).map((id) => docker.getImage(id).remove({ force: true })));
}
