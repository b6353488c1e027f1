import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

/** Resolves a path in the package, whether this code runs from source or from a bundle. */
export const resolvePackagePath = (...parts: string[]): string =>
  join(dirname(createRequire(import.meta.url).resolve('mcpscale/package.json')), ...parts);

export const readPackageFile = (...parts: string[]): string => readFileSync(resolvePackagePath(...parts), 'utf8');

export const getPackageVersion = (): string => JSON.parse(readPackageFile('package.json')).version;

/** Programs are single files that need only Node, so that they run unchanged in a container. */
export type ProgramName = 'server' | 'issuer' | 'balancer' | 'seam' | 'generator' | 'reaper' | 'cross-check';

const NODE_FLAGS: Partial<Record<ProgramName, string[]>> = {
  // A replica may idle between phases. V8 would then discard its compiled code, making calls up to five times as expensive.
  server: ['--expose-gc', '--no-memory-reducer'],
  // A fixed-size young generation keeps GC pauses short and memory use independent of the run's duration.
  // Pretenuring would allocate per-call objects in the old generation, which costs 20% of throughput and causes long GC pauses.
  generator: ['--min-semi-space-size=16', '--max-semi-space-size=16', '--no-allocation-site-pretenuring'],
};

/** The arguments for `node`. */
export const getProgramArgs = (name: ProgramName, programDirectory = resolvePackagePath('dist', 'programs')): string[] => [
  ...(NODE_FLAGS[name] ?? []),
  `${programDirectory}/${name}.mjs`,
];
