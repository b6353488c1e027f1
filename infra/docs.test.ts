import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readPackageFile, resolvePackagePath } from '../bench/core/paths.ts';
import { SCENARIOS } from '../bench/scenarios/index.ts';
import { createTempDirectory } from '../bench/testing/servers.ts';
import { readWorkloadFile } from '../bench/workload/file.ts';
import { generateReferencePages } from './reference-docs.ts';

const extractCodeBlocks = (page, language) =>
  [...readPackageFile(page).matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map(([, code]) => code);

test('the reference for flags and the workload schema match the code (npm run docs)', () => {
  for (const [name, text] of Object.entries(generateReferencePages())) expect(readPackageFile('docs', name)).toBe(text);
});

test('every link resolves, and every scenario is described', () => {
  const pages = ['README.md', ...readdirSync(resolvePackagePath('docs')).map((name) => `docs/${name}`)].filter((page) =>
    page.endsWith('.md'),
  );
  const links = pages.flatMap((page) =>
    [...readPackageFile(page).matchAll(/\]\((?!http)([^)#]+)/g)].map(([, target]) => join(dirname(page), target)),
  );
  expect(links.filter((path) => !existsSync(resolvePackagePath(path)))).toEqual([]);
  expect([...SCENARIOS.keys()].filter((name) => !readPackageFile('docs', 'scenarios.md').includes(`| \`${name}\` `))).toEqual([]);
});

test('the manual’s workload file is valid', () => {
  const directory = createTempDirectory();
  writeFileSync(join(directory, 'items.csv'), 'item,count\ntea,2\n');
  writeFileSync(join(directory, 'w.yaml'), extractCodeBlocks('docs/your-server.md', 'yaml')[0]);
  expect(readWorkloadFile(join(directory, 'w.yaml')).mix).toHaveLength(4);
});
