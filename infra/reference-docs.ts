// `npm run docs` writes the pages that are generated from the code. A test fails when they are out of date.
import { writeFileSync } from 'node:fs';
import { z } from 'zod';
import { buildProgram } from '../bench/cli/program.ts';
import { resolvePackagePath } from '../bench/core/paths.ts';
import { workloadSchema } from '../bench/workload/schema.ts';

function renderFlagsPage(): string {
  const sections = buildProgram(() => {}).commands.map((command) => {
    const help: string[] = [];
    command.configureOutput({ getOutHelpWidth: () => 120, getOutHasColors: () => false, writeOut: (text) => help.push(text) }).outputHelp();
    return `## ${command.name()}\n\n\`\`\`text\n${help.join('').trim()}\n\`\`\`\n`;
  });
  const intro = 'Made from the code by `npm run docs`. Exit codes, JSON and the environment are in [formats](formats.md).';
  return [`# Commands and flags\n\n${intro}\n`, ...sections].join('\n');
}

export const generateReferencePages = (): Record<string, string> => ({
  'cli.md': renderFlagsPage(),
  'workload.schema.json': `${JSON.stringify(z.toJSONSchema(workloadSchema), null, 2)}\n`,
});

if (process.argv[1] === resolvePackagePath('infra', 'reference-docs.ts')) {
  for (const [name, text] of Object.entries(generateReferencePages())) writeFileSync(resolvePackagePath('docs', name), text);
}
