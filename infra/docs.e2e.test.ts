import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readPackageFile, resolvePackagePath } from '../bench/core/paths.ts';
import { findBinary } from '../bench/fleet/runtimes/local.ts';
import { runCli } from '../bench/testing/drive.ts';
import { skipUnlessAvailable } from '../bench/testing/prerequisites.ts';
import { buildAppCommand, createTempDirectory } from '../bench/testing/servers.ts';

const extractCodeBlocks = (page, language) =>
  [...readPackageFile(page).matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map(([, code]) => code);

/** A project directory with only what `npm pack` ships, and the packages that it depends on. */
function installPackedPackage() {
  const cwd = createTempDirectory();
  const installed = join(cwd, 'node_modules', 'mcpscale');
  mkdirSync(installed, { recursive: true });
  const [{ filename }] = JSON.parse(
    execFileSync('npm', ['pack', '--json', '--ignore-scripts', '--pack-destination', cwd], { cwd: resolvePackagePath() }),
  );
  execFileSync('tar', ['-xf', join(cwd, filename), '--strip-components=1', '-C', installed]);
  for (const name of Object.keys(JSON.parse(readPackageFile('package.json')).dependencies)) {
    mkdirSync(dirname(join(cwd, 'node_modules', name)), { recursive: true });
    symlinkSync(resolvePackagePath('node_modules', name), join(cwd, 'node_modules', name));
  }
  mkdirSync(join(cwd, 'node_modules', '.bin'));
  symlinkSync(join(installed, 'dist', 'cli.js'), join(cwd, 'node_modules', '.bin', 'mcpscale'));
  return cwd;
}

test('the README’s run command works with a short duration', async () => {
  const out = join(createTempDirectory(), 'o');
  expect(readPackageFile('README.md')).toContain('npm ci && npm run bench');
  const flags = ['--runtime', 'local', '--protocol', 'session', '--repeats', '1', '--duration', '300ms', '--out', out];
  const { code, stdout } = await runCli(['run', '-s', 'bench', '--', ...flags], { cwd: resolvePackagePath(), command: ['npm'] });
  expect([code, stdout]).toEqual([0, expect.stringMatching(/overhead.*failover.*rolling-restart.*report\.html/s)]);
  expect(readFileSync(join(out, 'report.html'), 'utf8')).toContain('sessions were lost');
});

test('the manual’s workflow passes actionlint', (context) => {
  skipUnlessAvailable(context, 'actionlint');
  const { status, stdout } = spawnSync('actionlint', ['-'], { input: extractCodeBlocks('docs/ci.md', 'yaml')[0], encoding: 'utf8' });
  expect([status, stdout]).toEqual([0, '']);
});

test('the manual’s balancer configs are accepted', (context) => {
  skipUnlessAvailable(context, 'nginx', 'haproxy');
  const cwd = createTempDirectory();
  const tempPathDirectives = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`).join(' ');
  const nginx = extractCodeBlocks('docs/balancers.md', 'nginx')[0].replace('listen 8080', 'listen 127.0.0.1:18080');
  writeFileSync(join(cwd, 'n.conf'), `pid pid; error_log stderr; events {} http { access_log off; ${tempPathDirectives} ${nginx} }`);
  writeFileSync(join(cwd, 'h.cfg'), extractCodeBlocks('docs/balancers.md', 'haproxy')[0]);
  const checks = [
    spawnSync(findBinary('nginx'), ['-t', '-p', cwd, '-c', 'n.conf']),
    spawnSync(findBinary('haproxy'), ['-c', '-f', 'h.cfg'], { cwd }),
  ];
  expect(checks.map(({ status }) => status)).toEqual([0, 0]);
});

test('the README’s commands and the manual’s scenario work from the package, in a path with spaces', async () => {
  const cwd = installPackedPackage();
  const tool = { ms: 40, usesSlot: true };
  writeFileSync(join(cwd, 'app.sh'), buildAppCommand({ slots: 8, tools: { search: tool, lookup: tool, summarize: tool } }));
  writeFileSync(join(cwd, 'mix.yaml'), extractCodeBlocks('README.md', 'yaml')[0]);
  writeFileSync(join(cwd, 'two-kills.ts'), extractCodeBlocks('docs/architecture.md', 'ts')[0]);
  const commands = extractCodeBlocks('README.md', 'sh').flatMap((block) =>
    block.split('\n').filter((line) => line.startsWith('npx mcpscale')),
  );
  expect(commands).toHaveLength(4);
  for (const line of [...commands, 'npx mcpscale run two-kills.ts --runtime local --protocol stateless']) {
    const command = line
      .replace(/python \S+\.py/g, 'sh app.sh')
      .replace('mcpscale capacity', 'mcpscale capacity --budget 20s')
      .replace('mcpscale compare', 'mcpscale compare --rounds 1 --duration 300ms --rate 50');
    const { code, stderr } = await runCli(['-c', command], { cwd, command: ['sh'] });
    // One round is inconclusive, and this server validates no headers.
    expect([line, code], stderr).toEqual([line, { compare: 3, check: 1 }[line.split(' ')[2]] ?? 0]);
  }
});
