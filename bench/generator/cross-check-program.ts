// Runs autocannon in a separate process, so that its CPU time can be measured. Reads CrossCheckOptions as JSON from stdin.
import { json } from 'node:stream/consumers';
import autocannon from 'autocannon';
import type { CrossCheckOptions, CrossCheckResult } from './cross-check.ts';

const WARMUP_SECONDS = 1.2;

const { url, connections, durationMs, requests, isChecked } = (await json(process.stdin)) as CrossCheckOptions;
let id = 0;
let requestIndex = 0;

/** Minimal response validation: the body parses and contains a result without `isError`. */
function isResult(body: unknown): boolean {
  const text = String(body);
  try {
    const { result } = JSON.parse(text[0] === '{' ? text : text.slice(text.lastIndexOf('\ndata:') + 6));
    return result !== undefined && !result.isError;
  } catch {
    return false;
  }
}

function setupRequest(request: autocannon.Request): autocannon.Request {
  const { headers, body } = requests[requestIndex++ % requests.length] as CrossCheckOptions['requests'][number];
  return Object.assign(request, { headers: { ...headers }, body: body.replaceAll('%ID%', String(++id)) });
}

const requestOptions = isChecked
  ? { requests: [{ setupRequest }], verifyBody: isResult }
  : { ...requests[0], body: requests[0]?.body.replaceAll('%ID%', '1') };
const runForSeconds = (seconds: number) =>
  autocannon({ url, connections, method: 'POST', duration: seconds, sampleInt: 100, ...requestOptions });
// autocannon sends different headers, so a JIT-compiled server needs another warm-up.
await runForSeconds(WARMUP_SECONDS);
const startCpuUsage = process.cpuUsage();
const result = await runForSeconds(durationMs / 1000);
const cpu = process.cpuUsage(startCpuUsage);
const summary: CrossCheckResult = {
  ok: result['2xx'] - result.mismatches,
  durationMs: result.finish.getTime() - result.start.getTime(),
  cpuUs: cpu.user + cpu.system,
};
console.log(JSON.stringify(summary));
