import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { resolvePackagePath } from '../bench/core/paths.ts';

/** Each may import only those before it. */
const LAYERS =
  'core http mcp workload generator fleet metrics judging analysis diagnose check store runner capacity compare load report scenarios api.ts cli tools'.split(
    ' ',
  );

/** bench/ may import the type of the servers' settings, and nothing else from servers/. */
const readSource = (root, file) =>
  readFileSync(resolvePackagePath(root, file), 'utf8').replace(/^import type .*servers\/settings\.ts';$/m, '');

const listImports = (root) =>
  readdirSync(resolvePackagePath(root), { recursive: true })
    .filter((file) => /(?<!\.test)\.ts$/.test(file) && !file.startsWith('testing'))
    .flatMap((file) => [...readSource(root, file).matchAll(/(?:from |import\()'([^']+)'/g)].map(([, target]) => ({ file, target })));

const getTargetLayer = ({ file, target }) => relative('.', join(dirname(file), target)).split('/')[0];

test('imports follow the layer order', () => {
  const local = listImports('bench').filter(({ target }) => target.startsWith('.'));
  const isAllowed = (entry) => LAYERS.slice(0, LAYERS.indexOf(entry.file.split('/')[0]) + 1).includes(getTargetLayer(entry));
  const violations = local.filter((entry) => !isAllowed(entry));
  expect(local.length).toBeGreaterThan(100);
  expect(violations).toEqual([]);
});

test('no file imports itself through others, even for a type', () => {
  const importsByFile = Map.groupBy(
    listImports('bench').filter(({ target }) => target.startsWith('.')),
    ({ file }) => file,
  );
  const visited = new Set();
  function findCycles(file, path) {
    if (path.includes(file)) return [[...path.slice(path.indexOf(file)), file].join(' > ')];
    if (visited.has(file)) return [];
    visited.add(file);
    return (importsByFile.get(file) ?? []).flatMap(({ target }) => findCycles(join(dirname(file), target), [...path, file]));
  }
  expect([...importsByFile.keys()].flatMap((file) => findCycles(file, []))).toEqual([]);
});

test('servers/ does not import bench/, and metrics, judging and analysis import no Node built-ins', () => {
  expect(listImports('servers').filter((entry) => getTargetLayer(entry) === '..')).toEqual([]);
  expect(
    ['metrics', 'judging', 'analysis', 'diagnose']
      .flatMap((layer) => listImports(`bench/${layer}`))
      .filter(({ target }) => target.startsWith('node:')),
  ).toEqual([]);
});
