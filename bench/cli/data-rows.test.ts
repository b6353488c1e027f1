// No phase measures a cache that an earlier phase filled.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createRange } from '../core/lists.ts';
import { runCli, SHORT_RUN_FLAGS } from '../testing/drive.ts';
import { createDirectoryWith, startDelayedServer, startMockServer } from '../testing/servers.ts';

const createWorkload = (rowCount) =>
  createDirectoryWith({
    'w.yaml': 'data: rows.csv\nmix:\n  - { tool: echo, args: { query: "{{data.query}}" } }\n',
    'rows.csv': `query\n${createRange(rowCount).join('\n')}\n`,
  });

const listQueries = ({ calls }) => calls().map(({ params }) => Number(params.arguments.query));

test.for([
  ['--rate', '100'],
  ['--concurrency', '4'],
])('with %j, the warm-up and two generators take each row once', async (pace) => {
  const server = await startDelayedServer(20);
  const flags = ['--workload', 'w.yaml', ...pace, '--warmup', '400ms', '--duration', '400ms', '--workers', '2', '--json'];
  const { json } = await runCli(['load', server.url, ...flags], { cwd: createWorkload(5000) });
  const queries = listQueries(server);
  expect([queries.length > 40, new Set(queries).size, json.dataWrap]).toEqual([true, queries.length, undefined]);
});

test('compared subjects measure the same rows, and no round repeats one', async () => {
  const servers = [await startDelayedServer(5), await startDelayedServer(50)];
  const flags = ['--workload', 'w.yaml', '--rounds', '3', '--duration', '200ms'];
  await runCli(['compare', ...servers.flatMap(({ url }) => ['--url', url]), ...flags], { cwd: createWorkload(40_000) });
  const [first, second] = servers.map(listQueries);
  const selectMeasured = (queries) => queries.filter((query) => query < 5000).sort((a, b) => a - b);
  expect([new Set(first).size, new Set(second).size]).toEqual([first.length, second.length]);
  expect(selectMeasured(first).length).toBeGreaterThan(20);
  expect(selectMeasured(first)).toEqual(selectMeasured(second));
});

test('a data file that wraps is reported', async () => {
  const { json, cwd } = await runCli(['load', (await startMockServer()).url, '--workload', 'w.yaml', ...SHORT_RUN_FLAGS, '--out', 'o'], {
    cwd: createWorkload(5),
  });
  expect(json.dataWrap.rowCount).toBe(5);
  expect(readFileSync(join(cwd, 'o', 'report.html'), 'utf8')).toContain('data file wrapped');
});
