import { availableParallelism, cpus, release, totalmem, type } from 'node:os';
import { getPackageVersion } from '../core/paths.ts';
import { FORMAT_VERSION, type RunInfo } from '../core/records.ts';

import { redactText } from '../core/secrets.ts';

/** Flags whose values may contain credentials that pattern matching cannot detect. */
const SENSITIVE_FLAGS = /^(-H|--header|--args|--server|--env|--during|--oauth-param)(=|$)|^-H/;

/** Returns the command line with credentials redacted, for saving in the run. */
function redactCommandLine(args: string[]): string {
  const redactedArgs = args.map((arg, index) => {
    if (/^(-H|--header|--args|--server|--env|--during|--oauth-param)$/.test(args[index - 1] ?? '')) return '***';
    const flag = SENSITIVE_FLAGS.exec(arg)?.[0];
    if (flag) return flag === arg ? arg : `${flag}***`;
    const text = arg.replace(/(https?:\/\/)(?:[^/]*@)?([^?#]*).*/i, '$1$2');
    return /^[\w./:=,%@+-]+$/.test(text) ? text : `'${text}'`;
  });
  return redactText(['mcpscale', ...redactedArgs].join(' '));
}

export const createRunInfo = (fields: Pick<RunInfo, 'label' | 'seed' | 'objective' | 'environment' | 'settings'>): RunInfo => ({
  formatVersion: FORMAT_VERSION,
  command: redactCommandLine(process.argv.slice(2)),
  startedAt: new Date().toISOString(),
  interrupted: false,
  ...fields,
  machine: {
    cpu: cpus()[0]?.model.trim() ?? 'unknown',
    cores: availableParallelism(),
    memoryBytes: totalmem(),
    os: `${type()} ${release().split('-')[0]}`,
  },
  versions: { mcpscale: getPackageVersion(), node: process.versions.node },
});
