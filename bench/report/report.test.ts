import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { resolvePackagePath } from '../core/paths.ts';
import { runCli } from '../testing/drive.ts';
import { createTempDirectory } from '../testing/servers.ts';

const REFERENCE = resolvePackagePath('results', 'reference');

function copyReferenceRun() {
  const runDirectory = createTempDirectory();
  cpSync(REFERENCE, runDirectory, { recursive: true, filter: (path) => !/charts|report\./.test(path) });
  return runDirectory;
}

test('Markdown and CSV are rendered from the records alone, and the published report is up to date', async () => {
  const runDirectory = copyReferenceRun();
  for (const format of ['md', 'csv']) expect((await runCli(['report', runDirectory, '--format', format])).code).toBe(0);
  const markdown = readFileSync(join(runDirectory, 'report.md'), 'utf8');
  expect(markdown).toBe(readFileSync(join(REFERENCE, 'report.md'), 'utf8'));
  const images = [...markdown.matchAll(/\((charts\/.*?)\)/g)].map(([, path]) => path);
  expect(images.length).toBeGreaterThan(30);
  expect(images.filter((path) => !existsSync(join(runDirectory, path)))).toEqual([]);
  const rows = parse(readFileSync(join(runDirectory, 'report.csv')), { columns: true, cast: true });
  expect(rows.length).toBeGreaterThan(200);
  expect(rows.filter(({ scheduled, ok, failed }) => scheduled !== ok + failed)).toEqual([]);
});

test('a corrupt run and a newer format version each produce a specific error', async () => {
  const runDirectory = copyReferenceRun();
  writeFileSync(join(runDirectory, 'records', 'soak.ndjson'), 'garbage\n');
  expect(await runCli(['report', runDirectory])).toMatchObject({ code: 2, stderr: expect.stringContaining('corrupt') });
  writeFileSync(join(runDirectory, 'run.json'), '{"formatVersion":99}');
  expect(await runCli(['report', runDirectory])).toMatchObject({ code: 2, stderr: expect.stringContaining('Upgrade') });
});
