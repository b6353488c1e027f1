import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createDirectoryWith, createTempDirectory } from '../testing/servers.ts';
import { readWorkloadFile } from './file.ts';
import { compileMembersTemplate, renderTemplate } from './template.ts';

const YAML = 'data: users.csv\nmix:\n  - tool: echo\n    think: 0.2s\n    args:\n      text: "é {{data.name}}"\n';
const NUMERIC = 'data: users.csv\nmix:\n  - tool: echo\n    args: { n: "{{data.n | number}}" }\n';
const CSV = 'name,city\nAda,"London, UK"\n';

function readTestWorkload(yaml, csv = CSV) {
  const directory = createTempDirectory();
  writeFileSync(join(directory, 'users.csv'), csv);
  writeFileSync(join(directory, 'w.yaml'), yaml);
  return readWorkloadFile(join(directory, 'w.yaml'));
}

test.each([
  ['clean', (text) => text],
  ['a byte order mark', (text) => `\ufeff${text}`],
  ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
  ['CR', (text) => text.replaceAll('\n', '\r')],
  ['blank lines at the end', (text) => `${text}\n\n`],
])('files parse identically with %s', (_name, transform) => {
  expect(readTestWorkload(transform(YAML), transform(CSV))).toEqual({
    rows: [{ name: 'Ada', city: 'London, UK' }],
    mix: [{ steps: [{ tool: 'echo', thinkMs: 200, args: { text: 'é {{data.name}}' } }] }],
  });
});

test.each([
  [Buffer.from(YAML, 'utf16le'), CSV, /not UTF-8/],
  [Buffer.from(YAML, 'latin1'), CSV, /not UTF-8/],
  ...['n/a', '"1,200"', '', '0x10'].map((cell) => [NUMERIC, `name,n\nAda,1\nBob,${cell}\n`, /row 2 .* column "n"/]),
  [YAML, 'name,city\nAda\n', /users.csv.*line 2/],
  [YAML, 'name,city\n', /no rows/],
  ['', CSV, /must contain a map/],
  ['mix:\n  - tool: a\n    args: {id: {{index}}}\n', CSV, /w.yaml:3: put quotes/],
  ['mix:\n\t- tool: a\n', CSV, /w.yaml:2: Tabs/],
])('the error for an invalid file names the cause: %#', (yaml, csv, message) => {
  expect(() => readTestWorkload(yaml, csv)).toThrow(message);
});

test('all validation issues are reported at once, with its line and its fix', () => {
  const yaml =
    'data: users.csv\nmix:\n  - tool: a\n    wieght: 2\n  - steps:\n      - tool: b\n        think: 5\n        args: {x: "{{cart}}", y: "{{data.nme}}"}\n';
  expect(() => readTestWorkload(yaml)).toThrow(
    /w.yaml:4: .*"weight"\?\n.*w.yaml:7: .*200ms\n.*w.yaml:8: no earlier step saves.*\n.*w.yaml:8: .*Its columns are name and city/,
  );
});

test('any variable value is escaped correctly in JSON', async () => {
  const template = compileMembersTemplate({ whole: '{{data.v}}', inside: ['a {{data.s}} b'], count: '{{data.n | number}}' });
  const property = fc.property(fc.jsonValue(), fc.string({ unit: 'binary' }), (v, s) => {
    expect(JSON.parse(`{${renderTemplate(template, { row: { v, s, n: '42' } })}}`)).toEqual({
      whole: JSON.parse(JSON.stringify(v)),
      inside: [`a ${s} b`],
      count: 42,
    });
  });
  await fc.assert(property, { seed: 5 });
});

test.each([';', '\t'])('a CSV separated by %j parses like a comma-separated one', (delimiter) => {
  expect(readTestWorkload(YAML, `name${delimiter}city\nAda${delimiter}London, UK\n`).rows).toEqual(readTestWorkload(YAML).rows);
});

test('a number is sent without loss of precision', async () => {
  const renderNumber = (n) => renderTemplate(compileMembersTemplate({ n: '{{data.n | number}}' }), { row: { n } }).slice('"n":'.length);
  expect(['725653563933458433', '-0.50', '+007', '.5', '0', '1e3'].map(renderNumber)).toEqual([
    '725653563933458433',
    '-0.50',
    '7',
    '0.5',
    '0',
    '1e3',
  ]);
  await fc.assert(
    fc.property(fc.double({ noNaN: true, noDefaultInfinity: true }), (n) => JSON.parse(renderNumber(String(n))) === n),
    { seed: 8 },
  );
});

test.for([
  ['a title row', 'Customers, exported in May\n\nname,city\nAda,London\n', 'Ada'],
  ['Excel’s sep line', 'sep=;\nname;city\nAda;London, UK\n', 'Ada'],
  ['a header in another letter case', 'NAME,city\nAda,London\n', 'Ada'],
  ['an inch mark', 'name,city\n27" monitor,London\n', '27" monitor'],
])('a CSV file with %s reads as a clean one', ([, csv, name]) => {
  expect(readTestWorkload(YAML, csv).rows).toEqual([{ name, city: expect.stringContaining('London') }]);
});

test('1.200 is ambiguous only in a file with semicolons', () => {
  expect(() => readTestWorkload(NUMERIC, 'name;n\nAda;1.5\nBob;1.200\n')).toThrow(/row 2 .*ambiguous/);
  expect(readTestWorkload(NUMERIC, 'name,n\nBob,1.200\n').rows).toHaveLength(1);
});

test('arguments that YAML changes get a warning with their line', () => {
  const warnings = [];
  const directory = createDirectoryWith({
    'w.yaml': 'mix:\n  - tool: a\n    weight: 1.50\n    args:\n      zip: 01234\n      version: 1.10\n      ok: [1.5, 2.0, 7, "007"]\n',
  });
  readWorkloadFile(join(directory, 'w.yaml'), (text) => warnings.push(/w.yaml:(\d): (\S+)/.exec(text).slice(1)));
  expect(warnings).toEqual([
    ['5', '01234'],
    ['6', '1.10'],
  ]);
});
