import { join } from 'node:path';
import type { RunResults } from '../analysis/results.ts';
import { createRunError, EXIT, getErrorMessage } from '../core/errors.ts';
import { INTERRUPTED_NOTICE } from '../core/records.ts';
import { replaceFile } from '../store/file-writer.ts';
import { openRun } from './analysers.ts';
import { printJson, printLine, progress } from './terminal.ts';

/** Each renderer returns file contents by path relative to the run directory, with the main file first. */
const RENDERERS = {
  html: async (results: RunResults) => ({ 'report.html': (await import('../report/html.ts')).renderHtml(results) }),
  md: async (results: RunResults) => (await import('../report/markdown.ts')).renderMarkdown(results),
  csv: async ({ run }: RunResults) => ({ 'report.csv': (await import('../report/csv.ts')).renderCsv(run) }),
  slices: async ({ run }: RunResults) => ({ 'slices.csv': (await import('../report/csv.ts')).renderSliceCsv(run) }),
  summary: async (results: RunResults) => ({ 'summary.md': (await import('../report/markdown.ts')).renderSummary(results) }),
  junit: async (results: RunResults) => ({ 'junit.xml': (await import('../report/junit.ts')).renderJunit(results) }),
};

export default async function runReportCommand(
  path: string,
  { format, json }: { format: keyof typeof RENDERERS; json?: boolean },
): Promise<number> {
  const results = openRun(path);
  const files = Object.entries(await RENDERERS[format](results)).map(([name, contents]) => ({ path: join(results.dir, name), contents }));
  try {
    for (const file of files) replaceFile(file.path, file.contents);
  } catch (error) {
    throw createRunError(`the report cannot be written: ${getErrorMessage(error)}. Copy the run to a writable directory.`);
  }
  if (results.run.interrupted) progress.line(INTERRUPTED_NOTICE);
  if (json) printJson({ dir: results.dir, path: files[0]?.path, files: files.map((file) => file.path) });
  else printLine(files[0]?.path);
  return EXIT.ok;
}
