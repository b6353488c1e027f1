// See reaper.ts. Each line registers (+) or unregisters (-) a resource to remove when stdin closes.
import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { waitUntil } from '../core/clock.ts';
import type { ReapableResource } from './reaper.ts';
import { removeOwnedResources } from './runtimes/docker-engine.ts';
import { ProcessTree } from './runtimes/process-tree.ts';

const KILL_TIMEOUT_MS = 2000;

function killProcessTree(tree: ProcessTree): Promise<boolean> {
  const killAndCheckExit = (): boolean => {
    tree.signal('SIGKILL');
    return tree.hasExited;
  };
  return waitUntil(killAndCheckExit, KILL_TIMEOUT_MS);
}

async function removeResource(resource: ReapableResource): Promise<void> {
  if ('processGroup' in resource) await killProcessTree(new ProcessTree(resource));
  else if ('directory' in resource) rmSync(resource.directory, { recursive: true, force: true, maxRetries: 3 });
  else if ('kubectl' in resource) execFileSync('kubectl', resource.kubectl, { timeout: 120_000 });
  else await removeOwnedResources((owner) => owner === resource.dockerOwner);
}

const watched = new Set<string>();
for await (const line of createInterface({ input: process.stdin })) watched[line[0] === '+' ? 'add' : 'delete'](line.slice(1));
// Newest first, so that processes exit before their directories are removed. One failure must not skip the rest.
for (const json of [...watched].reverse()) await removeResource(JSON.parse(json)).catch(console.error);
