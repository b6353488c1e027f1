import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { OutgoingRequest } from '../http/frame.ts';
import { createRequest, getRequestFrame } from './wire.ts';

const serializeRequest = (call, id, meta) =>
  new OutgoingRequest(Buffer.alloc(0), getRequestFrame(call, id, meta, meta !== ''), id).toText();

test('a cached request frame equals a newly serialized one, for any ID and era', async () => {
  const sends = fc.array(
    fc.tuple(fc.oneof(fc.integer({ min: 0, max: 120 }), fc.integer({ min: 1, max: 2 ** 40 })), fc.constantFrom('', '"a":"é"')),
  );
  const property = fc.property(fc.string({ unit: 'grapheme' }), fc.boolean(), sends, (text, wantsProgress, turns) => {
    const call = { ...createRequest('tools/call', { name: 'echo', text }), wantsProgress };
    for (const [id, meta] of turns) {
      const { head, getBody: body } = serializeRequest(call, id, meta);
      const _meta = meta || wantsProgress ? { ...JSON.parse(`{${meta}}`), ...(wantsProgress && { progressToken: id }) } : undefined;
      expect(body).toBe(JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params: { name: 'echo', text, _meta } }));
      expect(head).toBe(`${meta && call.modernHeaders}content-length: ${Buffer.byteLength(body)}\r\n\r\n`);
    }
  });
  await fc.assert(property, { seed: 6, numRuns: 500 });
});

test('a modified copy of a request does not reuse the original’s cached frame', () => {
  const original = createRequest('tools/list');
  serializeRequest(original, 1, '');
  expect(serializeRequest({ ...original, members: '"cursor":"c"' }, 2, '').getBody).toContain('"cursor":"c"');
});
