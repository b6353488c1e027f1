// A user's server for tests: stateless, with tools that are slow, varied and mixed. APP (JSON) configures it.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const {
  tools = { echo: {} },
  slots = 1e6,
  admits = 1e6,
  exitAfterMs,
  echoesSecrets,
  logsLetters,
  lies,
} = JSON.parse(process.env.APP ?? '{}');
const freeAtMs = new Array(Math.min(slots, 1000)).fill(0);
let inFlight = 0;

const normal = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());

/** `ms` is the median with `sigma`, and the minimum with `toMs`. `longShare` of the calls take `longTimes` as long. */
function drawMs({ ms = 0, sigma = 0, toMs = ms, longShare = 0, longTimes = 1 }) {
  return (ms + Math.random() * (toMs - ms)) * Math.exp(sigma * normal()) * (Math.random() < longShare ? longTimes : 1);
}

async function work(tool) {
  const nowMs = performance.now();
  let doneAtMs = nowMs + drawMs(tool);
  if (tool.burnsCpu) while (performance.now() < doneAtMs);
  else if (tool.usesSlot) {
    // Slot end times are computed in advance, so a late timer delays one reply and not the whole queue.
    const slot = freeAtMs.indexOf(Math.min(...freeAtMs));
    doneAtMs += Math.max(0, freeAtMs[slot] - nowMs);
    freeAtMs[slot] = doneAtMs;
  }
  if (doneAtMs > performance.now()) await sleep(Math.round(doneAtMs - nowMs));
}

createServer({ keepAliveTimeout: 75_000 }, async (request, response) => {
  const { id, method, params } = await json(request).catch(() => ({}));
  const reply = (result) => {
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ jsonrpc: '2.0', id, result: { resultType: 'complete', ttlMs: 0, cacheScope: 'public', ...result } }));
  };
  if (method === 'server/discover') return reply({ supportedVersions: ['2026-07-28'], capabilities: { tools: {} } });
  if (method === 'tools/list') return reply({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: 'object' } })) });
  if (method !== 'tools/call') return response.writeHead(400).end();
  if (logsLetters) console.log('a'.repeat(logsLetters));
  if (echoesSecrets) {
    const seen = `${process.env.API_KEY} ${JSON.stringify(params.arguments)} ${request.headers.authorization?.split(' ')[1]}`;
    console.log(seen);
    if (id % 2 === 0) return response.writeHead(500).end(seen);
  }
  if (inFlight >= admits) return response.writeHead(503).end('busy');
  inFlight++;
  await work(tools[params.name]);
  inFlight--;
  if (params.arguments?.key !== undefined && !(lies && params.arguments.key % lies === 0)) console.log(`ledger ${params.arguments.key}`);
  reply({ content: [{ type: 'text', text: 'ok' }] });
}).listen(Number(process.env.PORT), process.env.HOST ?? '127.0.0.1');

if (exitAfterMs) {
  setTimeout(() => {
    console.error('simulated crash');
    process.exit(7);
  }, exitAfterMs);
}
