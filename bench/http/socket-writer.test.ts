import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Frame, OutgoingRequest } from './frame.ts';
import { SocketWriter } from './socket-writer.ts';

/** Nothing is read while `send` runs, so enough requests fill the socket's send buffer. */
async function captureReceivedText(send) {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const socket = connect(server.address().port, '127.0.0.1');
  const writer = new SocketWriter(socket);
  const [[peer]] = await Promise.all([once(server, 'connection'), once(socket, 'connect')]);
  send(writer, socket);
  socket.end();
  return text(peer).finally(() => server.close());
}

const requests = fc.record({
  word: fc.string({ unit: 'grapheme', minLength: 1, maxLength: 4 }),
  repeats: fc.constantFrom(0, 1, 500, 20_000),
  id: fc.integer({ min: 1000, max: 9999 }),
  times: fc.constantFrom(1, 3),
});

test('the peer gets the bytes that node:net would have sent, even when the send buffer is full', async () => {
  const largeBurst = { word: 'x', repeats: 15_000, id: 1234, times: 600 };
  const property = fc.property(fc.array(requests, { maxLength: 5 }), async (specs) => {
    const sends = specs.flatMap((spec) => new Array(spec.times).fill(spec));
    const buildBody = ({ word, repeats }, id) => `{"id":${id},"text":"${word.repeat(repeats)}","again":${id}}`;
    const actual = await captureReceivedText((writer) => {
      for (const spec of sends)
        writer.write(new OutgoingRequest(Buffer.from('POST /\r\n'), new Frame('a: b\r\n', buildBody(spec, 1000), [10, -1]), spec.id));
    });
    const expected = await captureReceivedText((_writer, socket) => {
      for (const spec of sends)
        socket.write(`POST /\r\na: b\r\ncontent-length: ${Buffer.byteLength(buildBody(spec, spec.id))}\r\n\r\n${buildBody(spec, spec.id)}`);
    });
    expect(actual === expected).toBe(true);
  });
  await fc.assert(property, { seed: 5, numRuns: 40, examples: [[[largeBurst, { ...largeBurst, word: 'é', repeats: 1, times: 2 }]]] });
});
