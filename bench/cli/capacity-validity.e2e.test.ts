// Servers whose calls do not do their work: refusals as text, caches, and failures that never end.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createRange } from '../core/lists.ts';
import { readAllFiles, runCli } from '../testing/drive.ts';
import { createDirectoryWith, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const createTextResult = (text) => ({ ...TEXT_RESULT, content: [{ type: 'text', text }] });
const SEARCH_FLAGS = ['--threshold', 'p90<400ms', '--max-rate', '60', '--budget', '12s', '--json'];
const CONSTANT_ARGUMENTS = ['--tool', 'echo', '--args', '{"query":"cats"}'];
const getDiagnosisIds = ({ json }) => json.diagnoses.map(({ id }) => id);

/** `getDelayMs` receives whether the arguments are new, and the call's number. */
function startCachingServer(getDelayMs, isReadOnly = false) {
  const seenQueries = new Set();
  let callCount = 0;
  return startMockServer({
    tools: [{ name: 'echo', inputSchema: { type: 'object' }, annotations: { readOnlyHint: isReadOnly } }],
    async onCall({ message, reply }) {
      const { query } = message.params.arguments;
      const delayMs = getDelayMs(!seenQueries.has(query), ++callCount);
      seenQueries.add(query);
      if (delayMs) await sleep(delayMs);
      reply(TEXT_RESULT);
    },
  }).then(({ url }) => ({ url, seenQueries }));
}
const getCacheDelayMs = (isNew) => (isNew ? 150 : 0);
const getColdStartDelayMs = (_, callNumber) => (callNumber === 1 ? 300 : 0);

test('refusals that arrive as ordinary results are failures, and only the matched phrases are saved', async () => {
  let activeCount = 0;
  const { url } = await startMockServer({
    async onCall({ reply }) {
      if (activeCount >= 2) return reply(createTextResult('Error: upstream returned 429 for account-4711'));
      activeCount++;
      await sleep(200);
      activeCount--;
      reply(TEXT_RESULT);
    },
  });
  const { code, json, cwd } = await runCli([
    'load',
    url,
    '--tool',
    'echo',
    '--rate',
    '40',
    '--duration',
    '2s',
    '--threshold',
    'errors<1%',
    '--json',
  ]);
  expect([code, json.calls.ok < 30]).toEqual([1, true]);
  expect(json.diagnoses).toMatchObject([{ id: 'error-as-text', tool: 'echo', evidence: expect.stringContaining('"429"') }]);
  expect(readAllFiles(cwd)).not.toContain('account-4711');
});

test('a tool whose normal results mention errors is not flagged', async () => {
  let callCount = 0;
  const { url } = await startMockServer({
    async onCall({ reply }) {
      await sleep(20 + 10 * (callCount % 4));
      reply(createTextResult(callCount++ % 2 ? 'Error: 503 Service Unavailable at 10:04' : 'no log lines'));
    },
  });
  const { json } = await runCli(['load', url, '--tool', 'echo', '--rate', '40', '--duration', '2s', '--json']);
  expect([json.diagnoses, json.calls.ok]).toEqual([[], json.calls.scheduled]);
});

test.for([
  ['a cache behind a read-only tool', getCacheDelayMs, true, 3],
  ['a cache behind any other tool, which gets no other arguments', getCacheDelayMs, false, 1],
  ['a cold start that cannot be told from a cache', getColdStartDelayMs, false, 1],
])('constant arguments and %s give no capacity, and no plan', async ([, getDelayMs, isReadOnly, queryCount]) => {
  const { url, seenQueries } = await startCachingServer(getDelayMs, isReadOnly);
  const result = await runCli(['capacity', url, ...CONSTANT_ARGUMENTS, ...SEARCH_FLAGS]);
  expect([result.code, result.json.capacityPerSec, getDiagnosisIds(result), seenQueries.size]).toEqual([
    3,
    null,
    ['cached-arguments'],
    queryCount,
  ]);
  const plan = await runCli(['plan', result.json.dir, '--rate', '100', '--json'], { cwd: result.cwd });
  expect([plan.code, getDiagnosisIds(plan)]).toEqual([3, ['cached-arguments']]);
});

test.for([
  ['a cold start of a read-only tool', getColdStartDelayMs, true, []],
  ['a cold start before calls that do work', (_, callNumber) => (callNumber === 1 ? 600 : 40), false, []],
  ['repeats that are intended', getCacheDelayMs, false, ['--repeats-intended']],
])('%s still gives a capacity', async ([, getDelayMs, isReadOnly, flags]) => {
  const { url } = await startCachingServer(getDelayMs, isReadOnly);
  const result = await runCli(['capacity', url, ...CONSTANT_ARGUMENTS, ...SEARCH_FLAGS, ...flags]);
  expect([result.json.capacityPerSec > 0, getDiagnosisIds(result)]).toEqual([true, []]);
});

test('a data file that is too small for a caching tool gives no capacity', async () => {
  const { url } = await startCachingServer((isNew) => (isNew ? 50 : 0));
  const cwd = createDirectoryWith({
    'mix.yaml': 'data: rows.csv\nmix:\n  - { tool: echo, args: { query: "{{data.query}}" } }\n',
    'rows.csv': ['query', ...createRange(40)].join('\n'),
  });
  const { code, json } = await runCli(['capacity', url, '--workload', 'mix.yaml', ...SEARCH_FLAGS], { cwd });
  expect([code, json.diagnoses]).toMatchObject([3, [{ id: 'cached-arguments', evidence: expect.stringContaining('40 rows') }]]);
});

test('a server that keeps failing after the load has stopped is unsustainable, with its error text', async () => {
  let callCount = 0;
  const { url } = await startMockServer({
    onCall: ({ reply }) => reply(++callCount > 40 ? { ...createTextResult('connection limit reached'), isError: true } : TEXT_RESULT),
  });
  const { code, json, stdout } = await runCli(['capacity', url, '--tool', 'echo', '--threshold', 'p95<300ms', '--json']);
  expect([code, json.bound, json.diagnoses]).toMatchObject([
    1,
    'unsustainable',
    [{ id: 'no-recovery', evidence: expect.stringContaining('connection limit reached') }],
  ]);
  expect(stdout).not.toContain('--budget');
});
