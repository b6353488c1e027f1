// Installs the servers of servers/league or servers/sustained into a cache directory outside the checkout.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { getErrorMessage } from '../core/errors.ts';
import { resolvePackagePath } from '../core/paths.ts';

const CACHE_ROOT = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'mcpscale');
const INSTALL_TIMEOUT_MS = 600_000;

export const NO_TELEMETRY_ENV = { NODE_ENV: 'production', DO_NOT_TRACK: '1', DENO_NO_UPDATE_CHECK: '1' };

/** The contents of a directory's league.json or sustained.json. Its commands run in that directory. */
interface ServerManifest {
  /** Alternative commands, tried in order until one succeeds. */
  install: string[];
  subjects: { name: string; start: string; version: string; backend?: string; threshold?: string }[];
}

export type InstalledServer = ServerManifest['subjects'][number] & { directory: string };

const runShell = async (command: string, cwd: string): Promise<string> =>
  (await promisify(execFile)('sh', ['-c', command], { cwd, timeout: INSTALL_TIMEOUT_MS })).stdout.trim();

async function installServer(sourceDirectory: string, directory: string, { install: commands }: ServerManifest): Promise<void> {
  const stampPath = join(directory, '.installed');
  const sources = readdirSync(sourceDirectory, { withFileTypes: true }).filter((file) => file.isFile());
  const hash = createHash('sha256')
    .update(sources.map((file) => readFileSync(join(sourceDirectory, file.name))).join())
    .digest('hex');
  if (existsSync(stampPath) && readFileSync(stampPath, 'utf8') === hash) return;
  let failure: unknown;
  for (const command of commands) {
    failure = await runShell(command, directory).then(
      () => undefined,
      (error) => error,
    );
    if (!failure) return writeFileSync(stampPath, hash);
  }
  throw failure;
}

export async function installServers(
  collection: 'league' | 'sustained',

  log: (line: string) => void,
): Promise<{ subjects: InstalledServer[]; leftOut: { arm: string; reason: string }[] }> {
  const [sourceRoot, cacheRoot] = [resolvePackagePath('servers', collection), join(CACHE_ROOT, collection)];
  const getManifestPath = (name: string): string => join(sourceRoot, name, `${collection}.json`);
  cpSync(sourceRoot, cacheRoot, { recursive: true });
  const subjects: InstalledServer[] = [];
  const leftOut: { arm: string; reason: string }[] = [];
  for (const name of readdirSync(sourceRoot).filter((entry) => existsSync(getManifestPath(entry)))) {
    const entry: ServerManifest = JSON.parse(readFileSync(getManifestPath(name), 'utf8'));
    const directory = join(cacheRoot, name);

    log(`Installing ${name}.`);
    try {
      await installServer(join(sourceRoot, name), directory, entry);
      for (const subject of entry.subjects) subjects.push({ ...subject, directory, version: await runShell(subject.version, directory) });
    } catch (error) {
      const reason = `it cannot be installed: ${getErrorMessage(error).split('\n').filter(Boolean).slice(0, 2).join(' ')}`;
      leftOut.push(...entry.subjects.map((subject) => ({ arm: subject.name, reason })));
    }
  }
  return { subjects, leftOut };
}
