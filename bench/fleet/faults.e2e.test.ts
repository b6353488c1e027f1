// Injected faults take effect, and unexpected exits are detected.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { runCli, startCli } from '../testing/drive.ts';
import { skipUnlessAvailable } from '../testing/prerequisites.ts';
import { writeScenarioFile } from '../testing/scenario-file.ts';
import { buildAppCommand, createTempDirectory, TEST_APP_PATH } from '../testing/servers.ts';

const CUSTOM_SERVER_FLAGS = ['--tool', 'echo', '--balancer', 'embedded', '--json'];

const findPids = (marker) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' })
    .split('\n')
    .flatMap((row) => (row.includes(marker) ? Number.parseInt(row, 10) : []));

/** Returns a unique argument for this test's servers, used to find and kill leaked processes. */
function createProcessMarker() {
  const marker = randomUUID();
  onTestFinished(() => {
    for (const pid of findPids(marker)) process.kill(pid, 'SIGKILL');
  });
  return marker;
}

test.for([
  ['itself', (app) => app, /r1 exited with code 7/],
  ['under a wrapper that keeps running', (app) => `${app}; sleep 60`, /r1 exited/],
  ['and is restarted by a supervisor', (app) => `while true; do ${app}; done`, /r1 exited/],
])('a replica that exits %s invalidates the trial', async ([exitMode, wrap, reason], context) => {
  if (exitMode !== 'itself') skipUnlessAvailable(context, 'linux');
  const server = wrap(buildAppCommand({ exitAfterMs: 2000 }));
  const { code, json } = await runCli(['run', writeScenarioFile('', { durationMs: 20_000 }), '--server', server, ...CUSTOM_SERVER_FLAGS]);
  const [{ voided, arms }] = json.scenarios;
  expect([code, arms[0].trials]).toEqual([3, []]);
  expect(voided[0].reason).toMatch(reason);
  expect(voided[0].reason).toMatch(/r1\.log.*simulated crash/s);
});

test.for([
  ['timeout', (app) => `env APP=$APP timeout 1h ${app}; true`],
  ['setsid', (app) => `setsid -w ${app}; true`],
  ['a daemon', (app) => `(setsid ${app} >/dev/null 2>&1 &)`],
])('faults reach a server behind %s, and no process leaks', async ([_name, wrap], context) => {
  skipUnlessAvailable(context, 'linux');
  const marker = createProcessMarker();
  const server = wrap(`"${process.execPath}" "${TEST_APP_PATH}" ${marker}`).replace('APP=$APP', 'APP={}');
  const { json } = await runCli([
    'run',
    writeScenarioFile('at(200, kill(0, 200), freeze(0, 700))'),
    '--server',
    server,
    ...CUSTOM_SERVER_FLAGS,
  ]);
  const { failed } = json.scenarios[0].arms[0].trials.at(-1).calls;
  expect([failed['http-error'] > 10, failed.timeout > 10, findPids(marker)]).toEqual([true, true, []]);
});

test('a daemon is killed when the CLI is killed', async (context) => {
  skipUnlessAvailable(context, 'linux');
  const marker = createProcessMarker();
  const directory = createTempDirectory();
  writeFileSync(join(directory, 'start.sh'), `(setsid "${process.execPath}" "${TEST_APP_PATH}" ${marker} >/dev/null 2>&1 &)`);
  const { child } = startCli([
    'run',
    writeScenarioFile('', { durationMs: 60_000 }),
    '--server',
    `sh "${directory}/start.sh"`,
    ...CUSTOM_SERVER_FLAGS,
  ]);
  await expect.poll(() => findPids(marker).length, { timeout: 20_000 }).toBe(1);
  child.kill('SIGKILL');
  await expect.poll(() => findPids(marker), { timeout: 5000 }).toEqual([]);
});

test('an untraceable server process aborts the run, and no fault is recorded', async (context) => {
  skipUnlessAvailable(context, 'linux');
  const marker = createProcessMarker();
  const server = `(env -i PORT=$PORT setsid "${process.execPath}" "${TEST_APP_PATH}" ${marker} >/dev/null 2>&1 &); sleep 60`;
  const { code, stderr } = await runCli(['run', writeScenarioFile('at(200, kill(0, 200))'), '--server', server, ...CUSTOM_SERVER_FLAGS]);
  expect([code, stderr, findPids(marker).length]).toEqual([4, expect.stringContaining('still running after SIGKILL'), 1]);
});

test('an effect that was acknowledged but never executed is distinguished from a failed call', async () => {
  const scenario = writeScenarioFile('at(500, kill(0, 200))', {
    step: "{ tool: 'echo', args: { key: '{{index}}' } }",
    more: 'listFailures: true',
  });
  const measureEffects = async (app) =>
    (await runCli(['run', scenario, '--server', buildAppCommand(app), ...CUSTOM_SERVER_FLAGS])).json.scenarios[0].arms[0].trials.at(-1)
      .values;
  const [reliable, lossy] = [await measureEffects({}), await measureEffects({ lies: 10 })];
  expect([reliable.effectsLost, reliable.effectsNeverRan > 10, lossy.effectsLost > 5]).toEqual([0, true, true]);
});

/** An image of the test app, with these lines in its Dockerfile. */
function buildTestImage(...lines) {
  const directory = createTempDirectory();
  const name = `mcpscale-test:${randomUUID()}`;
  const from = `FROM ${process.env.MCPSCALE_NODE_IMAGE ?? 'node:26.15.1-slim'}`;
  execFileSync('cp', [TEST_APP_PATH, directory]);
  writeFileSync(join(directory, 'Dockerfile'), [from, 'COPY app.mjs /app.mjs', ...lines].join('\n'));
  execFileSync('docker', ['build', '-q', '-t', name, directory], { env: { ...process.env, DOCKER_BUILDKIT: '0' }, stdio: 'pipe' });
  onTestFinished(() => execFileSync('docker', ['rmi', '-f', name], { stdio: 'ignore' }));
  return name;
}

const formatEntrypoint = (script) => `ENTRYPOINT ${JSON.stringify(['node', '-e', `${script}; import('/app.mjs')`])}`;

test('in Docker, an image is stopped by its own STOPSIGNAL', async (context) => {
  skipUnlessAvailable(context, 'docker');
  const image = buildTestImage('STOPSIGNAL SIGQUIT', formatEntrypoint("process.on('SIGQUIT', () => process.exit(0))"));
  const { json } = await runCli(['run', writeScenarioFile("rollingRestart({ drain: 'calls' })"), '--image', image, ...CUSTOM_SERVER_FLAGS]);
  expect(json.scenarios[0].arms[0].trials.at(-1).faults).toEqual([expect.not.objectContaining({ forced: true })]);
});

test('in Docker, a replica that runs out of memory invalidates the trial', async (context) => {
  skipUnlessAvailable(context, 'docker');
  const image = buildTestImage(formatEntrypoint('setTimeout(() => { for (const held = []; ; ) held.push(Buffer.alloc(1e8, 1)); }, 2500)'));
  const { code, json } = await runCli(['run', writeScenarioFile('', { durationMs: 30_000 }), '--image', image, ...CUSTOM_SERVER_FLAGS]);
  expect([code, json.scenarios[0].voided[0].reason]).toEqual([3, expect.stringMatching(/r1 exited with code 137.*memory/)]);
});
