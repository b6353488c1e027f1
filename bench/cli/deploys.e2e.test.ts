// Starts and restarts a user's server as a deployment platform would.
import { expect, test } from 'vitest';
import { readAllFiles, runCli } from '../testing/drive.ts';
import { buildAppCommand, buildServerCommand } from '../testing/servers.ts';

const RESTART_ARGS = [
  'run',
  'rolling-restart',
  '--runtime',
  'local',
  '--balancer',
  'embedded',
  '--replicas',
  '2',
  '--rate',
  '60',
  '--duration',
  '1s',
];

test('a threshold gates a restart: a server that drains passes, and one that exits at once fails', async () => {
  const runRestart = (server, tool) => runCli([...RESTART_ARGS, '--server', server, '--tool', tool, '--threshold', 'errors<0.5%']);
  const draining = await runRestart(buildServerCommand({ implementation: 'bare', slots: 100, serviceMs: 300 }), 'work');
  const abrupt = await runRestart(buildAppCommand({ tools: { work: { ms: 300 } } }), 'work');
  expect([draining.code, abrupt.code], draining.stdout).toEqual([0, 1]);
});

test('--env reaches the server and is not saved, and --ready waits for its path', async () => {
  const server = `test "$DB_PASSWORD" = hunter2hunter2 && ${buildServerCommand({ implementation: 'bare' })}`;
  const runCheck = (...flags) => runCli(['check', '--server', server, '--tool', 'echo', '--out', 'o', ...flags]);
  const [withEnv, withoutEnv] = await Promise.all([runCheck('--env', 'DB_PASSWORD=hunter2hunter2', '--ready', '/ready'), runCheck()]);
  expect([withEnv.code, withoutEnv.code, readAllFiles(withEnv.cwd).includes('hunter2')]).toEqual([0, 4, false]);
});
