import Mustache from 'mustache';
import { createUsageError } from '../../core/errors.ts';
import { mapValues } from '../../core/lists.ts';
import { readPackageFile } from '../../core/paths.ts';
import type { ServiceSpec } from '../runtime.ts';
import {
  CONTAINER_PORT,
  CONTAINER_UID,
  CONTAINER_WORKING_DIRECTORY,
  DEFAULT_CPUS,
  LOCAL_IMAGE,
  MEMORY_LIMIT_BYTES,
  resolveContainerSpec,
} from './images.ts';

const REQUEST_CPUS = 0.05;
/** For a balancer or a store, which is stopped only when its trial is over. */
const HELPER_GRACE_MS = 5000;

const getToolImage = (): string => process.env.MCPSCALE_IMAGE ?? LOCAL_IMAGE;

/** The `restricted` Pod Security level. It requires a numeric non-root UID. */
const buildSecurityContext = (runAsUser: number) => ({
  runAsUser,
  runAsNonRoot: true,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
});

function getCustomImageUid(): number {
  const user = process.env.MCPSCALE_RUN_AS_USER ?? String(CONTAINER_UID);
  if (!/^[1-9]\d{0,8}$/.test(user)) throw createUsageError('MCPSCALE_RUN_AS_USER must be a numeric non-root UID, such as 65532.');
  return Number(user);
}

/** Values are serialized as JSON, which is valid YAML, so strings are always quoted and escaped. */
const renderManifest = (name: string, values: Record<string, unknown>, flags: Record<string, boolean> = {}): string =>
  Mustache.render(
    readPackageFile('infra', 'kubernetes', `${name}.yaml.mustache`),
    { ...mapValues(values, (value) => JSON.stringify(value)), ...flags },
    {},
    { escape: String },
  );

export const renderNamespaceManifest = (namespace: string): string => renderManifest('namespace', { namespace });

export const renderServiceManifest = (name: string): string => renderManifest('service', { name, port: CONTAINER_PORT });

export function renderDeploymentManifest(name: string, service: ServiceSpec, revision: number): string {
  const { files = {}, env = {}, copies = 1, cpus = DEFAULT_CPUS, preStopSeconds, readyPath, graceMs = HELPER_GRACE_MS } = service;
  const { image, command } = resolveContainerSpec(service, getToolImage());
  // A mounted ConfigMap changes too slowly for a reload, so the service works on a copy.
  const copyFiles = Object.keys(files).map((file) => `cat /config/${file} >${file}; `);
  const values = {
    name,
    files,
    env,
    copies,
    image,
    cpus,
    preStopSeconds,
    readyPath,
    command: command && ['sh', '-c', `cd ${CONTAINER_WORKING_DIRECTORY}; ${copyFiles.join('')}exec "$@"`, 'sh', ...command],
    revision: String(revision),
    port: CONTAINER_PORT,
    graceSeconds: Math.ceil(graceMs / 1000) + (preStopSeconds ?? 0),
    requestCpus: Math.min(cpus, REQUEST_CPUS),
    memory: MEMORY_LIMIT_BYTES,
    securityContext: buildSecurityContext(command ? CONTAINER_UID : getCustomImageUid()),
  };
  return renderManifest('deployment', values, { hasCommand: command !== undefined, sharesProcesses: !service.runsAsPid1 });
}

export function renderGeneratorsManifest(name: string, count: number, lifetimeMs: number, credentials: string): string {
  const { image, command } = resolveContainerSpec({ launch: { program: 'generator' } }, getToolImage());
  const deadlineSeconds = Math.ceil(lifetimeMs / 1000);
  return renderManifest('generators', {
    name,
    count,
    image,
    command,
    credentials,
    deadlineSeconds,
    securityContext: buildSecurityContext(CONTAINER_UID),
  });
}
