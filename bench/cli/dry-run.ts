import { EXIT } from '../core/errors.ts';
import { Fleet, type FleetSetup } from '../fleet/fleet.ts';
import type { Runtime, ServiceSlot } from '../fleet/runtime.ts';
import { CONTAINER_PORT } from '../fleet/runtimes/images.ts';
import {
  renderDeploymentManifest,
  renderGeneratorsManifest,
  renderNamespaceManifest,
  renderServiceManifest,
} from '../fleet/runtimes/manifests.ts';
import type { Topology } from '../fleet/topology.ts';
import type { EnvironmentOptions } from '../runner/environment.ts';
import { resolveCpuLimit } from '../runner/environment.ts';
import type { ExperimentTarget } from '../runner/experiment.ts';
import { printJson, printLine } from './terminal.ts';

/** Starts a fleet on a runtime that only writes down what it is asked for. */
async function renderFleetManifests(setup: Omit<FleetSetup, 'runtime' | 'logs'>, topology: Topology): Promise<string[]> {
  const manifests: string[] = [];
  const reserve = async (name: string): Promise<Partial<ServiceSlot>> => ({
    listen: { host: '0.0.0.0', port: CONTAINER_PORT },
    // A real run puts each Service's cluster IP here.
    address: `${name}:${CONTAINER_PORT}`,
    start: async (service) => void manifests.push(renderServiceManifest(name), renderDeploymentManifest(name, service, 1)),
  });
  await new Fleet({ ...setup, runtime: { reserve } as unknown as Runtime }, topology).start();
  return manifests;
}

export async function printManifests(
  targets: ExperimentTarget[],
  topology: Topology,
  options: EnvironmentOptions,
  json?: boolean,
): Promise<number> {
  const { balancer = 'auto', generatorCount, generatorLifetimeMs } = options;
  const setup = {
    ...options,
    balancer: balancer === 'auto' ? 'nginx' : balancer,
    cpus: resolveCpuLimit('kubernetes', options.cpus),
  } as const;
  const fleet = targets.find((target) => !('url' in target));
  const manifests = [
    renderNamespaceManifest('mcpscale-run'),
    ...(fleet ? await renderFleetManifests({ ...fleet, ...setup }, topology) : []),
    renderGeneratorsManifest('generators', generatorCount, generatorLifetimeMs, '(withheld)'),
  ];
  if (json) printJson({ manifests });
  else printLine(manifests.join('---\n'));
  return EXIT.ok;
}
