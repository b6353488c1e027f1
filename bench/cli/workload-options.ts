import { createUsageError } from '../core/errors.ts';
import { parseLosslessJson } from '../core/exact-json.ts';
import { registerLikelySecrets, registerPrivateData, registerPublicNames } from '../core/secrets.ts';
import { BUILT_IN_VARIABLES, findVariables } from '../workload/template.ts';
import { conversation, type Workload } from '../workload/types.ts';
import type { AuthFlags } from './auth-options.ts';
import { progress } from './terminal.ts';

export interface WorkloadFlags extends AuthFlags {
  json?: boolean;
  tool?: string;
  args?: string;
  workload?: string;
}

async function readWorkload({ tool, args, workload }: WorkloadFlags): Promise<Workload | undefined> {
  if (workload !== undefined)
    return (await import('../workload/file.ts')).readWorkloadFile(workload, (text) => progress.line(`warning: ${text}`));
  if (args !== undefined && !tool) throw createUsageError('--args requires --tool.');
  if (!tool) return undefined;
  let parsed: unknown;
  try {
    parsed = parseLosslessJson(args ?? '{}');
  } catch {
    // Discard the parser's message: it quotes the arguments, which may contain a secret.
  }
  if (typeof parsed !== 'object' || parsed === null || Array.isArray(parsed))
    throw createUsageError(`--args is not a JSON object. Write it like --args '{"query":"cats"}'.`);
  const unknownVariable = findVariables(parsed).find(
    ({ name, asNumber }) => !BUILT_IN_VARIABLES.includes(name) || (asNumber && name === 'uuid'),
  );
  if (unknownVariable)
    throw createUsageError(
      `--args cannot use the variable {{${unknownVariable.name}${unknownVariable.asNumber ? ' | number' : ''}}}. Use ${BUILT_IN_VARIABLES.join(', ')}, or a --workload file with data.`,
    );
  registerLikelySecrets(parsed);
  return conversation({ tool, args: parsed as Record<string, unknown>, progress: true });
}

export async function parseWorkloadOptions(flags: WorkloadFlags): Promise<Workload | undefined> {
  const workload = await readWorkload(flags);
  if (!workload) return undefined;
  const steps = workload.mix.flatMap((entry) => entry.steps);
  registerPublicNames(steps.flatMap(({ name, tool, prompt }) => name ?? tool ?? prompt ?? []));
  registerPrivateData([workload.rows, steps.map(({ args, answers }) => [args, answers])]);
  return workload;
}

export async function requireWorkload(flags: WorkloadFlags): Promise<Workload> {
  const workload = await parseWorkloadOptions(flags);
  if (!workload) throw createUsageError(MISSING_WORKLOAD_MESSAGE);
  return workload;
}

const MISSING_WORKLOAD_MESSAGE = 'specify the workload with --tool NAME or --workload FILE. Only tools that you name are ever called.';
