// Whatever a server repeats, no credential reaches the terminal, --json or the run directory.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readAllFiles, runCli } from '../testing/drive.ts';
import { writeScenarioFile } from '../testing/scenario-file.ts';
import { buildAppCommand, createTempDirectory, startMockServer } from '../testing/servers.ts';

const createShortRunArgs = () => ['run', writeScenarioFile('', { durationMs: 400 }), '--balancer', 'embedded', '--out', 'o', '--json'];

function createDirectoryWithSecrets() {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, 'keys.csv'), 'api_key,account\nhunter2-row,hunter2a8f3k29dk3la0x7q\n');
  writeFileSync(join(cwd, 'w.yaml'), 'data: keys.csv\nmix:\n  - tool: echo\n    args: { a: "{{data.api_key}}", b: "{{data.account}}" }\n');
  return cwd;
}

test('the server’s own key, data values and a fetched token are redacted from records, logs and --json', async () => {
  const issuer = await startMockServer({ onAny: ({ send }) => send(200, { access_token: 'hunter2-fetched' }) });
  const cwd = createDirectoryWithSecrets();
  const server = `API_KEY=hunter2-command ${buildAppCommand({ echoesSecrets: true })}`;
  const env = { MCPSCALE_CLIENT_ID: 'me', MCPSCALE_CLIENT_SECRET: 'hunter2-client' };
  const flags = ['--server', server, '--workload', 'w.yaml', '--oauth-token-url', issuer.url, '--protocol', 'stateless'];
  const { stdout, stderr } = await runCli([...createShortRunArgs(), ...flags], { cwd, env });
  expect(readAllFiles(join(cwd, 'o', 'logs'))).toContain('*** {"a":"***","b":"***"} ***');
  expect(stdout).toContain('HTTP 500 ***');
  expect(stdout + stderr + readAllFiles(join(cwd, 'o'))).not.toContain('hunter2');
});

test('log lines of 200,000 characters are truncated, and do not stall the run', async () => {
  const flags = ['--server', buildAppCommand({ logsLetters: 200_000 }), '--tool', 'echo'];
  const { json, cwd } = await runCli([...createShortRunArgs(), ...flags]);
  expect(json.scenarios[0].arms[0].trials.length).toBeGreaterThan(0);
  expect(readAllFiles(join(cwd, 'o', 'logs', 'trial-call'))).toBe(`${'a'.repeat(4000)}\n`);
});
