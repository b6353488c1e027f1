import { getProgramArgs } from '../../core/paths.ts';
import type { ServiceSpec } from '../runtime.ts';

export const LOCAL_IMAGE = 'mcpscale:local';
export const CONTAINER_PORT = 3000;
export const CONTAINER_UID = 1000;
/** Writable for any user in any image. */
export const CONTAINER_WORKING_DIRECTORY = '/tmp';
/** With one CPU, the JIT and GC threads would cause throttling of the main thread. */
export const DEFAULT_CPUS = 2;
export const MEMORY_LIMIT_BYTES = 1024 ** 3;

/** A user's image keeps its own command. Of the others we assume only that the program is on their PATH. */
export function resolveContainerSpec({ launch, args = [] }: ServiceSpec, toolImage: string): { image: string; command?: string[] } {
  if ('command' in launch) throw new Error('a command cannot run in a container');
  if ('image' in launch) return { image: launch.image };
  if ('program' in launch) return { image: toolImage, command: ['node', ...getProgramArgs(launch.program, '/app'), ...args] };
  return { image: launch.from, command: [launch.binary, ...args] };
}
