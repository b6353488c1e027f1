#!/usr/bin/env node
import { realpathSync } from 'node:fs';
import { CommanderError } from 'commander';
import { createRunError, createUsageError, EXIT, ExitError } from '../core/errors.ts';
import { registerNamedSecrets } from '../core/secrets.ts';
import { buildProgram } from './program.ts';
import { printError, printJson } from './terminal.ts';

const MIN_NODE_VERSION = 26;

registerNamedSecrets(process.env);
// Ignore EPIPE from a closed pipe, such as `head`: crashing would leave the fleet running.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

function hasWorkingDirectory(): boolean {
  try {
    return Boolean(realpathSync.native('.'));
  } catch {
    return false;
  }
}

let exitCode: number = EXIT.ok;
try {
  if (Number.parseInt(process.versions.node, 10) < MIN_NODE_VERSION)
    throw createRunError(`this is Node ${process.versions.node}. Install Node ${MIN_NODE_VERSION} or later.`);
  if (!hasWorkingDirectory()) throw createUsageError('the working directory no longer exists. Change to an existing directory.');
  const program = buildProgram((code) => {
    exitCode = code;
  });
  // A mistyped flag is shown without its value, which may be a credential.
  const stripOptionValue = (text: string): string => text.replace(/(unknown option '[^=']*)=[^\n]*'/, "$1'");
  for (const command of [program, ...program.commands])
    command.configureOutput({
      outputError: (text) =>
        printError(
          stripOptionValue(text)
            .replace(/^error: /, '')
            .trim(),
        ),
    });
  await program.parseAsync();
} catch (error) {
  const isUsageError = error instanceof CommanderError;
  exitCode = isUsageError ? error.exitCode && EXIT.usage : error instanceof ExitError ? error.exitCode : EXIT.couldNotRun;
  const message = isUsageError
    ? 'bad usage: see stderr'
    : error instanceof ExitError
      ? error.message
      : String((error as Error)?.stack ?? error);
  if (!isUsageError) printError(message);
  if (exitCode !== EXIT.ok && process.argv.includes('--json')) printJson({ error: message, exitCode });
}
// Flush and exit explicitly: after an interrupt, timers of the aborted trial may still be pending.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))));
process.exit(exitCode);
