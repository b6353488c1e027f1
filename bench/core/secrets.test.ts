import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { maskSecrets, SecretList } from './secret-list.ts';
import { createExcerpt, redactText, registerSecret } from './secrets.ts';

test.each([
  ['authorization: Bearer 2YotnFZFEjr1zCsicMWpAA== from 10.0.0.1', 'authorization: Bearer *** from 10.0.0.1'],
  ['{"token":"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln"}', '{"token":"***"}'],
  ['Bearer resource_metadata="https://a.example/m"', 'Bearer resource_metadata="https://a.example/m"'],
  ['a Bearer token is required', 'a Bearer token is required'],
])('a token that was never registered is masked by its pattern: %s', (line, masked) => {
  expect(redactText(line)).toBe(masked);
});

test('masking removes all registered values, including overlapping ones, and preserves other text', async () => {
  const createWordArbitrary = (minLength) => fc.string({ unit: fc.constantFrom('a', 'b'), minLength, maxLength: 9 });
  const property = fc.property(fc.array(createWordArbitrary(6), { minLength: 1 }), fc.array(createWordArbitrary(0)), (values, parts) => {
    const list = new SecretList();
    for (const value of values) list.add(value);
    const masked = maskSecrets(`<${parts.join(values[0])}>`, [list]);
    expect([values.filter((value) => masked.includes(value)), masked[0], masked.at(-1)]).toEqual([[], '<', '>']);
  });
  await fc.assert(property, { seed: 9 });
});

test('a secret that spans the truncation point is masked before truncation', () => {
  registerSecret('hunter2hunter2');
  expect(createExcerpt(`${'x'.repeat(392)}hunter2hunter2`)).toBe(`${'x'.repeat(392)}***`);
});
