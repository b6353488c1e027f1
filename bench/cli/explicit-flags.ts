// No flag is silently ignored.
import type { Command, Option } from 'commander';
import { createUsageError } from '../core/errors.ts';
import { formatList } from '../core/format.ts';
import { progress } from './terminal.ts';
import { collectValues } from './value-parsers.ts';

/** Repeating one of these flags is an error: the user intends a second value, not an override. */
const SINGLE_USE_FLAG_HINTS: Record<string, string> = {
  '--tool': 'To call several tools, list them in a --workload file.',
  '--args': 'Give all the arguments in one JSON object.',
  '--workload': 'Put all the calls in one file.',
  '--server': 'To compare two servers, use "mcpscale compare".',
  '--image': 'To compare two images, use "mcpscale compare".',
};

const isSetOnCommandLine = (command: Command, option: Option): boolean => command.getOptionValueSource(option.attributeName()) === 'cli';

/** Returns the long names, such as `--rate`, of the flags set on the command line. Defaults are excluded. */
export const getExplicitFlags = (command: Command): string[] =>
  command.options.flatMap((option) => (isSetOnCommandLine(command, option) ? (option.long ?? []) : []));

export function rejectFlags(explicitFlags: string[], disallowedFlags: string[], reason: string): void {
  const rejectedFlags = explicitFlags.filter((flag) => disallowedFlags.includes(flag));
  if (rejectedFlags.length > 0) throw createUsageError(`${formatList(rejectedFlags)} would have no effect: ${reason}`);
}

/** Warns or throws when a single-value flag is repeated. Commander would silently keep the last value. */
export function detectRepeatedFlags(command: Command): void {
  for (const option of command.options.filter(({ required, parseArg }) => required && parseArg !== collectValues)) {
    const flag = option.long ?? '';
    let occurrenceCount = 0;
    command.on(`option:${option.name()}`, () => {
      if (++occurrenceCount !== 2) return;
      if (SINGLE_USE_FLAG_HINTS[flag]) throw createUsageError(`${flag} was given twice. ${SINGLE_USE_FLAG_HINTS[flag]}`);
      progress.line(`warning: ${flag} was given more than once. The last value is used.`);
    });
  }
}
