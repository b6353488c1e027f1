import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { resolvePackagePath } from '../core/paths.ts';
import { readAllFiles, runCli, startCli } from '../testing/drive.ts';
import { skipUnlessAvailable } from '../testing/prerequisites.ts';
import { buildServerCommand, createTempDirectory } from '../testing/servers.ts';

const LOCAL = ['--runtime', 'local', '--balancer', 'embedded'];
const BARE = buildServerCommand({ implementation: 'bare' });

const listProcesses = () =>
  execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' })
    .trim()
    .split('\n')
    .map((row) => row.trim().split(/\s+/))
    .filter(([, , state]) => !state.startsWith('Z'));

test('failover: a kill loses the calls in flight, and retries replace those failures with duplicate side effects', async () => {
  const { code, json, stderr } = await runCli(['run', 'failover', ...LOCAL, '--protocol', 'stateless', '--duration', '2s', '--json']);
  const [plain, retried, frozen] = json.scenarios[0].arms.map(({ trials }) => trials.at(-1));
  expect([code, stderr.split('\n')[0]]).toEqual([0, expect.stringMatching(/local.*--runtime.*embedded.*--balancer/)]);
  expect(plain.calls.failed['http-error']).toBe(plain.values.effectsNeverRan + plain.values.effectsUnacknowledged);
  expect(plain.calls.failed['http-error']).toBeGreaterThan(0);
  expect([retried.calls.failed, retried.values.effectsLost]).toEqual([{}, 0]);
  expect(retried.values.effectsDoubled).toBeLessThanOrEqual(retried.retries);
  expect(frozen.calls.failed.timeout).toBeGreaterThan(10);
  expect(json.claims.find(({ id }) => id === 'failover').verdict).toBe('holds-only-if');
});

test('a server that ignores SIGTERM is killed after the grace period; the report shows that and the skipped arms', async () => {
  const cwd = createTempDirectory();
  const scenario = `import { at, conversation, defineScenario, rollingRestart, stateless } from ${JSON.stringify(resolvePackagePath('dist', 'api.js'))};
    const load = { workload: conversation({ tool: 'echo' }), ratePerSec: 20, durationMs: 500 };
    export default defineScenario({ question: 'Mine?', takesOwnServer: true,
      arms: () => [{ name: 'one', topology: stateless(1), load, faults: [at(0, rollingRestart({ drain: 'calls' }))] },
                   { name: 'two', topology: { ...stateless(1), nginx: {} }, load }],
      analyse: (arms): any => ({ findings: [{ text: 'forced: ' + arms[0].trials[0].phases[0].faults[0].forced }] }) });`;
  writeFileSync(join(cwd, 'mine.ts'), scenario);
  const server = `API_TOKEN=hunter2hunter2; echo $API_TOKEN; trap '' TERM; sleep 600 & ${BARE}; wait`;
  const { json } = await runCli(
    ['run', 'mine.ts', ...LOCAL, '--server', server, '--tool', 'echo', '--grace', '500ms', '--out', 'o', '--json'],
    { cwd },
  );
  expect(json.scenarios[0].findings).toEqual([{ text: 'forced: true' }]);
  expect(json.scenarios[0].leftOut).toEqual([{ arm: 'two', reason: expect.stringContaining('apt install nginx') }]);
  expect(readFileSync(join(cwd, 'o', 'report.html'), 'utf8')).toContain('killed after the grace period');
  expect(readAllFiles(join(cwd, 'o'))).not.toContain('hunter2');
});

test('a replica that never becomes ready exits 4 and points to its log', async () => {
  const { code, stderr, cwd } = await runCli(['run', 'failover', ...LOCAL, '--server', 'echo no database; exit 3', '--tool', 'echo']);
  expect([code, stderr]).toEqual([4, expect.stringContaining('exited with code 3')]);
  expect(readFileSync(join(cwd, /is in (.*\.log)/.exec(stderr)[1]), 'utf8')).toBe('no database\n');
});

test('of two runs at once, Ctrl-C keeps one’s finished trials, and neither it nor SIGKILL leaves a process', async () => {
  const runs = [0, 1].map(() =>
    startCli(['run', 'affinity', ...LOCAL, '--server', BARE, '--tool', 'echo', '--duration', '1s', '--out', 'o']),
  );
  const getChildPids = ({ child }) =>
    listProcesses()
      .filter(([, parent]) => Number(parent) === child.pid)
      .map(([pid]) => pid);
  const started = [];
  for (const [index, run] of runs.entries()) {
    await expect.poll(() => run.output.stderr.includes('1/5') && getChildPids(run).length > 4, { timeout: 60_000 }).toBe(true);
    started.push(...getChildPids(run));
    started.push(
      ...listProcesses()
        .filter(([, parent]) => started.includes(parent))
        .map(([pid]) => pid),
    );
    run.child.kill(index === 0 ? 'SIGINT' : 'SIGKILL');
  }
  expect((await runs[0].done).code).toBe(130);
  await expect.poll(() => listProcesses().filter(([pid]) => started.includes(pid)), { timeout: 5000 }).toEqual([]);
  expect(readFileSync(join(runs[0].cwd, 'o', 'report.html'), 'utf8')).toContain('was interrupted');
  expect((await runCli(['report', 'o', '--format', 'csv'], { cwd: runs[1].cwd })).code).toBe(0);
  expect(readFileSync(join(runs[1].cwd, 'o', 'report.csv'), 'utf8')).toContain('affinity,"stateless, round-robin"');
});

test('the Python SDK’s server is found to keep sessions per process, and fails over', async (context) => {
  skipUnlessAvailable(context, 'python');
  const cwd = createTempDirectory();
  const app = `import os
from mcp.server.fastmcp import FastMCP
app = FastMCP("demo", log_level="ERROR", port=int(os.environ["PORT"]))
@app.tool()
def add(a: int, b: int) -> int:
    return a + b
app.run("streamable-http")`;
  writeFileSync(join(cwd, 'app.py'), app);
  const serverFlags = ['--server', `"${process.env.MCPSCALE_TEST_PYTHON}" app.py`, '--tool', 'add', '--args', '{"a":1,"b":2}', '--json'];
  const { checks } = (await runCli(['check', ...serverFlags], { cwd })).json;
  expect(checks.filter(({ status }) => status === 'fail').map(({ id }) => id)).toEqual(expect.arrayContaining(['replay', 'conversation']));
  const { json } = await runCli(['run', 'failover', '--replicas', '2', '--rate', '30', '--duration', '2s', ...serverFlags], { cwd });
  const [reinitializing, reusingExpiredId] = json.scenarios[0].arms.map(({ trials }) => trials.at(-1));
  expect(reinitializing.sessions.lost).toBeGreaterThan(5);
  expect(reusingExpiredId.calls.failed['session-lost']).toBeGreaterThan(reinitializing.calls.failed['session-lost'] ?? 0);
});

test('a server that supports both protocols is compared with itself', async () => {
  const serverFlags = ['--server', buildServerCommand({ implementation: 'bare', legacy: 'session' }), '--tool', 'echo'];
  const { json } = await runCli(['run', 'overhead', '--repeats', '1', ...serverFlags, '--json']);
  expect(json.scenarios[0].arms.map(({ protocol }) => protocol)).toEqual(['session', 'stateless']);
  expect(json.claims.find(({ id }) => id === 'meta-bytes').value).toBeGreaterThan(200);
});
