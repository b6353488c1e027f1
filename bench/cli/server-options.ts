import { createUsageError } from '../core/errors.ts';
import { registerCommandSecrets, registerLikelySecrets, registerUrlSecrets } from '../core/secrets.ts';
import type { CustomServer } from '../fleet/topology.ts';

export interface ServerFlags {
  server?: string;
  image?: string;
  path: string;
  env?: string[];
  ready?: string;
}

/** As in `docker run --env`, a name without a value inherits it from this process's environment. */
function parseEnvOptions(assignments: string[]): Record<string, string> {
  const pairs = assignments.map((text, index) => {
    const [, name, value = process.env[name ?? '']] = /^([a-z_]\w*)(?:=(.*))?$/is.exec(text) ?? [];
    if (!name) throw createUsageError(`--env number ${index + 1} is not valid. Write it as NAME=VALUE, or as NAME to inherit its value.`);
    if (value === undefined)
      throw createUsageError(`--env ${name} has no value and is not set in the environment. Pass --env ${name}=VALUE.`);
    if (name === 'PORT' || name === 'HOST') throw createUsageError(`mcpscale sets ${name} for each replica itself. Remove it from --env.`);
    return [name, value];
  });
  const env = Object.fromEntries(pairs);
  registerLikelySecrets(env);
  return env;
}

export function parseServerOptions({
  server,
  image,
  path,
  env: assignments = [],
  ready: readyPath,
}: ServerFlags): CustomServer | undefined {
  if (server?.trim() === '' || image?.trim() === '') throw createUsageError('--server and --image cannot be empty.');
  registerUrlSecrets(new URL(path, 'http://localhost'));
  if (server) registerCommandSecrets(server);
  const launch = server ? { command: server } : image && { image };
  return launch ? { launch, path, readyPath, env: parseEnvOptions(assignments) } : undefined;
}
