import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';
import { expect, test } from 'vitest';
import { sendTestLoad } from '../testing/drive.ts';
import { skipUnlessAvailable } from '../testing/prerequisites.ts';
import { startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const steps = [
  { tool: 'echo', args: { text: 'hi' }, progress: true, answers: { '*': { ok: true } } },
  { prompt: 'greet', args: { name: 'Ada' } },
  { resource: 'file:///a.txt' },
  ...['tools', 'prompts', 'resources', 'resources/templates'].map((list) => ({ list })),
];

test.for([
  ['2025-11-25', 'typical'],
  ['2026-07-28', 'minimal'],
  ['2026-07-28', 'rich'],
])('requests conform to the %s schema, with a %s _meta', async ([version, meta], context) => {
  skipUnlessAvailable(context, 'schemas');
  const legacy = version < '2026';
  const ajv = addFormats(new Ajv({ strict: false })).addSchema(
    JSON.parse(readFileSync(join(process.env.MCPSCALE_TEST_SCHEMAS, `mcp-${version}.json`))),
    'mcp',
  );
  const inputRequiredResult = { resultType: 'input_required', requestState: 'state', inputRequests: { q: {} } };
  const { url, seen } = await startMockServer({
    legacy,
    onCall: ({ message, reply }) => reply(legacy || message.params.requestState ? TEXT_RESULT : inputRequiredResult),
  });
  const mix = [...steps, ...(legacy ? [] : [{ discover: true }])].map((step) => ({ steps: [step] }));
  await sendTestLoad(url, {
    era: legacy ? 'session' : 'stateless',
    meta,
    workload: { mix, tasks: true, subscribe: ['file:///a.txt'] },
    maxArrivals: 80,
  });
  const messages = seen.filter(({ method }) => method).map(({ headers: _headers, verb: _verb, url: _url, ...message }) => message);
  expect(new Set(messages.map(({ method }) => method)).size).toBe(legacy ? 10 : 9);
  expect(
    messages.filter((message) => !ajv.validate(`mcp#/$defs/${message.id === undefined ? 'ClientNotification' : 'ClientRequest'}`, message)),
  ).toEqual([]);
});
