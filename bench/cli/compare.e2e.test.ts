import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../testing/drive.ts';
import { buildAppCommand, createTempDirectory } from '../testing/servers.ts';
import { openRun } from './analysers.ts';

const createServerCommand = (ms) => buildAppCommand({ tools: { search: { ms, sigma: 0.3 }, lookup: { ms: 30, toMs: 40 } } });

test('a rare, slow tool does not lengthen the rounds', async () => {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, 'mix.yaml'), 'mix:\n  - { tool: search, weight: 1000 }\n  - { tool: summarize }\n');
  const server = ['--server', buildAppCommand({ tools: { search: { ms: 10 }, summarize: { ms: 1500 } } })];
  await runCli(['compare', ...server, ...server, '--workload', 'mix.yaml', '--rate', '20', '--rounds', '1', '--out', 'o'], { cwd });
  expect(openRun(join(cwd, 'o')).scenarios[0].arms[0].trials[0].phases[0].load.durationMs).toBe(2500);
});

test('a slower tool in a mix is flagged in the report and in JUnit, and the unchanged tool is not', async () => {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, 'mix.yaml'), 'mix:\n  - { tool: search }\n  - { tool: lookup, weight: 9 }\n');
  const targetFlags = ['--server', createServerCommand(20), '--label', 'main', '--server', createServerCommand(200), '--label', 'branch'];
  const loadFlags = ['--rate', '300', '--rounds', '5', '--duration', '700ms', '--tolerance', '20%'];
  const { code, json } = await runCli(['compare', ...targetFlags, ...loadFlags, '--workload', 'mix.yaml', '--out', 'o', '--json'], { cwd });
  const tools = json.changes.filter(({ verdict }) => verdict === 'regression').map(({ tool }) => tool);
  expect([code, tools.includes('search'), tools.includes('lookup')]).toEqual([1, true, false]);
  await runCli(['report', 'o', '--format', 'junit'], { cwd });
  expect(readFileSync(join(cwd, 'o', 'junit.xml'), 'utf8')).toMatch(/classname="branch" name="search[^"]*"><failure/);
  expect(readFileSync(join(cwd, 'o', 'report.html'), 'utf8')).toContain('branch against main');
});
