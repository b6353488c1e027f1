// Whatever a server repeats, no credential reaches the terminal, --json or the run directory.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readAllFiles, runCli, SHORT_RUN_FLAGS } from '../testing/drive.ts';
import { createDirectoryWith, createTempDirectory, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

function createDirectoryWithSecrets() {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, 'keys.csv'), 'api_key,account\nhunter2-row,hunter2a8f3k29dk3la0x7q\n');
  writeFileSync(join(cwd, 'w.yaml'), 'data: keys.csv\nmix:\n  - tool: echo\n    args: { a: "{{data.api_key}}", b: "{{data.account}}" }\n');
  return cwd;
}

test('check masks data values', async () => {
  const { url } = await startMockServer({ onCall: ({ send, body }) => send(500, body) });
  const { stdout, stderr } = await runCli(['check', url, '--workload', 'w.yaml', '--json'], { cwd: createDirectoryWithSecrets() });
  expect(stdout).toContain('***');
  expect(stdout + stderr).not.toContain('hunter2');
});

test('cookies and session ids are masked', async () => {
  const handshake = { protocolVersion: '2025-11-25', capabilities: {} };
  const issued = { 'mcp-session-id': 'hunter2-session', 'set-cookie': 'sid=hunter2-cookie-value' };
  const onAny = ({ message, reply }) => message.method === 'initialize' && reply(handshake, issued);
  const onCall = ({ send }) => send(500, 'no state for hunter2-session and hunter2-cookie-value');
  const { url } = await startMockServer({ legacy: true, onAny, onCall });
  const { json, stdout, cwd } = await runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS]);
  expect(json.firstFailures['http-error'].message).toBe('HTTP 500 no state for *** and ***');
  expect(stdout + readAllFiles(cwd)).not.toContain('hunter2');
});

test('a failed expect, an echoed argument and a key in the path leave no private data', async () => {
  const onCall = ({ message: { params }, reply }) => {
    if (calls().length <= 2) return reply({ ...TEXT_RESULT, structuredContent: { name: 'known' } });
    if (params.name === 'echo') return reply({ ...TEXT_RESULT, structuredContent: { name: 'Private Person' } });
    return reply({ ...TEXT_RESULT, isError: true, content: [{ type: 'text', text: `no account for ${Object.values(params.arguments)}` }] });
  };
  const { port, calls } = await startMockServer({ onCall });
  const mix = [
    { tool: 'echo', expect: { equals: { 'structuredContent.name': 'known' } } },
    { tool: 'find', args: { email: 'ada@example.com', pin: 73519, city: 'Lyon' } },
  ];
  const cwd = createDirectoryWith({ 'w.json': JSON.stringify({ mix }) });
  const { json, stdout, stderr } = await runCli(
    ['load', `http://127.0.0.1:${port}/k/Zq81xPw4Ln/mcp`, '--workload', 'w.json', ...SHORT_RUN_FLAGS, '--out', 'o'],
    { cwd },
  );
  expect(json.firstFailures['tool-error'].message).toBe('no account for ***,***,***');
  expect(json.firstFailures['wrong-result'].message).toContain('structuredContent.name');
  expect(stdout + stderr + readAllFiles(join(cwd, 'o'))).not.toMatch(/Private Person|ada@|\b73519\b|Lyon|Zq81xPw4Ln/);
});

test('control characters in a name reach no terminal, page or CSV', async () => {
  const cwd = createDirectoryWith({ 'w.json': JSON.stringify({ mix: [{ tool: 'echo', name: 'a\u001b[2J\u202e\rb\nforged' }] }) });
  const { stdout } = await runCli(
    ['load', (await startMockServer()).url, '--workload', 'w.json', ...SHORT_RUN_FLAGS.slice(0, -1), '--out', 'o'],
    { cwd },
  );
  await runCli(['report', 'o', '--format', 'slices'], { cwd });
  const [page, csv] = ['report.html', 'slices.csv'].map((name) => readFileSync(join(cwd, 'o', name), 'utf8'));
  for (const character of ['\u001b', '\u202e', '\r'])
    expect([stdout, page, csv].map((text) => text.includes(character))).toEqual([false, false, false]);
  expect(stdout + csv).not.toMatch(/^forged/m);
});
