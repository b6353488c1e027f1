// Builds dist/. With --if-stale it does nothing when dist/ is newer than every source.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { BuildOptions } from 'esbuild';
import { type ProgramName, resolvePackagePath } from '../bench/core/paths.ts';

const STAMP_PATH = resolvePackagePath('dist', '.built');
/** The other libraries are bundled, which keeps the install small and the start quick. */
const EXTERNAL_PACKAGES = ['testcontainers', 'autocannon', 'tsx'];
const REQUIRE_BANNER = { js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);" };
const PROGRAMS: Record<ProgramName, string> = {
  server: 'servers/main.ts',
  issuer: 'servers/auth/issuer.ts',
  balancer: 'bench/fleet/balancers/embedded-program.ts',
  seam: 'bench/fleet/fault-proxy-program.ts',
  generator: 'bench/generator/generator.ts',
  reaper: 'bench/fleet/reaper-program.ts',
  'cross-check': 'bench/generator/cross-check-program.ts',
};

const listFiles = (directory: string): string[] =>
  readdirSync(resolvePackagePath(directory), { recursive: true, encoding: 'utf8' }).map((file) => resolvePackagePath(directory, file));

function isUpToDate(): boolean {
  const builtMs = statSync(STAMP_PATH, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const sources = [...['bench', 'servers', 'infra'].flatMap(listFiles), resolvePackagePath('package.json')];
  return sources.every((file) => statSync(file).mtimeMs < builtMs);
}

/** Writes through a rename, so that a concurrent run never reads a partial file. */
function writeFileAtomically(path: string, contents: Uint8Array | string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, contents, { mode: path.endsWith('cli.js') ? 0o755 : 0o644 });
  renameSync(`${path}.${process.pid}`, path);
}

/** A bundled library's licence must come with it. */
function collectLicenses(inputs: string[]): string {
  const directories = new Set(inputs.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []));
  const namesByText = new Map<string, string[]>();
  for (const directory of [...directories].sort()) {
    const file = readdirSync(resolvePackagePath(directory)).find((name) => /^licen[cs]e/i.test(name));
    const text = file ? readFileSync(resolvePackagePath(directory, file), 'utf8') : 'See its package.json.';
    namesByText.set(text, [...(namesByText.get(text) ?? []), directory.replace(/^.*node_modules\//, '')]);
  }
  return [...namesByText].map(([text, names]) => `${names.join(', ')}\n\n${text}`).join('\n\n----\n\n');
}

async function buildAll(): Promise<void> {
  const { build } = await import('esbuild');
  const node: BuildOptions = { platform: 'node', format: 'esm', target: 'node26' };
  const builds: BuildOptions[] = [
    {
      ...node,
      entryPoints: { cli: 'bench/cli/main.ts', api: 'bench/api.ts' },
      outdir: 'dist',
      chunkNames: 'chunks/[name]-[hash]',
      splitting: true,
      external: EXTERNAL_PACKAGES,
      banner: REQUIRE_BANNER,
      minifyWhitespace: true,
    },
    {
      ...node,
      entryPoints: PROGRAMS,
      outdir: 'dist/programs',
      outExtension: { '.js': '.mjs' },
      external: EXTERNAL_PACKAGES,
      banner: REQUIRE_BANNER,
      minifyWhitespace: true,
    },
    {
      entryPoints: {
        page: 'bench/report/page/main.ts',
        planner: 'bench/report/page/planner-worker.ts',
        style: 'bench/report/page/style.css',
      },
      outdir: 'dist/report',
      minify: true,
    },
  ];
  const results = await Promise.all(
    builds.map((options) => build({ ...options, absWorkingDir: resolvePackagePath(), bundle: true, write: false, metafile: true })),
  );
  const outputs = results.flatMap(({ outputFiles }) => outputFiles ?? []);
  for (const { path, contents } of outputs) writeFileAtomically(path, contents);
  for (const chunk of listFiles('dist/chunks'))
    if (chunk.endsWith('.js') && !outputs.some(({ path }) => path === chunk)) rmSync(chunk, { force: true });
  writeFileAtomically(
    resolvePackagePath('dist/report/report.html.mustache'),
    readFileSync(resolvePackagePath('bench/report/page/report.html.mustache')),
  );
  writeFileAtomically(
    resolvePackagePath('dist/THIRD-PARTY-LICENSES'),
    collectLicenses(results.flatMap(({ metafile }) => Object.keys(metafile?.inputs ?? {}))),
  );
  writeFileAtomically(STAMP_PATH, '');
}

if (!(process.argv.includes('--if-stale') && isUpToDate())) await buildAll();
