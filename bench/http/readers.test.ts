import { get } from 'node:http';
import { Duplex } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createParser } from 'eventsource-parser';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { EventReader } from './event-reader.ts';
import { InvalidResponseError } from './head.ts';
import { ResponseReader } from './response-reader.ts';

const splitPoints = fc.array(fc.nat(), { maxLength: 12 });

function splitAtPoints(input, points) {
  const ends = [...points.map((point) => point % (input.length + 1)).sort((a, b) => a - b), input.length];
  return ends.map((end, index) => input.slice(ends[index - 1] ?? 0, end));
}

const responses = fc
  .record({
    interim: fc.constantFrom('', 'HTTP/1.1 100 Continue\r\n\r\n', 'HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n'),
    status: fc.constantFrom('200 OK', '404 Not Found', '500 ', '204 No Content'),
    value: fc.stringMatching(/^[a-z:;= ]{0,12}$/),
    framing: fc.constantFrom('length', 'chunked', 'close'),
    parts: fc.array(fc.oneof(fc.string({ minLength: 1, maxLength: 40 }), fc.constantFrom('\r\n\r\n', '0\r\n', '\xff\x00')), {
      maxLength: 4,
    }),
    extension: fc.constantFrom('', ';a=b'),
    trailer: fc.constantFrom('', 'X-Sum: 1\r\n'),
  })
  .map(({ interim, status, value, framing, parts, extension, trailer }) => {
    const head = `${interim}HTTP/1.1 ${status}\r\nX-Value:${value}\r\n`;
    const chunks = parts.map((part) => `${part.length.toString(16).toUpperCase()}${extension}\r\n${part}\r\n`).join('');
    const rest = {
      length: `Content-LENGTH: ${parts.join('').length}\r\n\r\n${parts.join('')}`,
      chunked: `Transfer-Encoding: chunked\r\n\r\n${chunks}0\r\n${trailer}\r\n`,
      close: `Connection: close\r\n\r\n${parts.join('')}`,
    }[framing];
    return Buffer.from(head + (status.startsWith('204') ? '\r\n' : rest), 'latin1');
  });

function parseWithNode(bytes) {
  const socket = new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });
  return new Promise((resolve, reject) => {
    get({ createConnection: () => socket }, async (reply) =>
      resolve({ status: reply.statusCode, value: reply.headers['x-value'], body: await buffer(reply) }),
    ).on('error', reject);
    setImmediate(() => socket.push(bytes) | socket.push(null));
  });
}

function parseWithResponseReader(chunks) {
  const read = { body: Buffer.alloc(0) };
  let result = null;
  const reader = new ResponseReader({
    onHead: ({ status, headers }) => Object.assign(read, { status, value: headers.get('x-value') }),
    onBody: (bytes, start, end) => Object.assign(read, { body: Buffer.concat([read.body, bytes.subarray(start, end)]) }),
    onEnd: () => {
      result = { ...read };
    },
  });
  // As on a socket, each chunk is written to one shared buffer, over stale bytes from earlier reads.
  const shared = Buffer.alloc(100_000, '\r\n');
  for (const chunk of chunks) reader.push(shared, chunk.copy(shared));
  reader.close();
  return result;
}

test('the HTTP reader agrees with node:http wherever the bytes are split', async () => {
  const property = fc.property(responses, splitPoints, async (bytes, points) => {
    expect(parseWithResponseReader(splitAtPoints(bytes, points))).toEqual(await parseWithNode(bytes));
  });
  await fc.assert(property, { seed: 3, numRuns: 500 });
});

test.each([
  ['another protocol', 'SSH-2.0-OpenSSH\r\n'],
  ['conflicting Content-Length headers', 'HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\n'],
  ['a chunk with no size', 'HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n'],
  ['oversized headers', `HTTP/1.1 200 OK\r\nx: ${'a'.repeat(70_000)}`],
])('the HTTP reader rejects %s', (_name, text) => {
  expect(() => parseWithResponseReader([Buffer.from(text)])).toThrow(InvalidResponseError);
});

test('the SSE reader agrees with eventsource-parser wherever the text is split', async () => {
  const line = fc.constantFrom(
    '',
    '',
    'data: {"a":1}',
    'data:é',
    'data:  two',
    'data',
    'data: ',
    ': comment',
    'event: message',
    'id: 7',
    'retry: 5',
    'other',
  );
  const streams = fc
    .array(fc.tuple(line, fc.constantFrom('\n', '\r\n', '\r')), { maxLength: 20 })
    .map((lines) => `${lines.flat().join('')}: end\n`);
  const property = fc.property(streams, splitPoints, (text, points) => {
    const [actual, expected] = [[], []];
    createParser({ onEvent: ({ data }) => data && expected.push(data) }).feed(text);
    const reader = new EventReader({ onEvent: (data) => actual.push(data) });
    for (const chunk of splitAtPoints(text, points)) reader.push(chunk);
    expect(actual).toEqual(expected);
  });
  await fc.assert(property, { seed: 4, numRuns: 2000 });
});
