import { formatNumber } from '../core/format.ts';
import { createRange } from '../core/lists.ts';
import type { McpClient } from '../mcp/client.ts';
import { createRequest, type PreparedRequest } from '../mcp/wire.ts';
import { type Check, type CheckContext, pass, skip, warn } from './check-context.ts';

/** A shorter call cannot show whether its events were buffered. */
const MIN_STREAM_MS = 100;
const MIN_SPREAD_FRACTION = 0.1;
/** Sign test: with no plateau a pair exceeds PLATEAU_MS with probability under 0.5, so 13 of 14 has p < 0.001. */
const SIGN_TEST = { count: 14, exceptions: 1 };
/** Half of the 40 ms that Linux delays an acknowledgement. */
const PLATEAU_MS = 20;
/** Slower calls are not tested: the plateau would be negligible, and the pairs would take too long. */
const SLOW_CALL_MS = 500;

async function measureCallMs(client: McpClient, call: PreparedRequest): Promise<number> {
  const { exchange } = await client.call(call);
  return performance.now() - exchange.sentMs;
}

/** Median extra latency on a keep-alive connection, if significant. A new connection does not delay ACKs. */
async function measurePlateauMs(
  keepAliveClient: McpClient,
  newConnectionClient: McpClient,
  call: PreparedRequest,
): Promise<number | undefined> {
  if ((await measureCallMs(keepAliveClient, call)) > SLOW_CALL_MS) return undefined;
  const gapsMs: number[] = [];
  for (const _ of createRange(SIGN_TEST.count)) {
    gapsMs.push((await measureCallMs(keepAliveClient, call)) - (await measureCallMs(newConnectionClient, call)));
    if (gapsMs.filter((gapMs) => gapMs < PLATEAU_MS).length > SIGN_TEST.exceptions) return undefined;
  }
  return gapsMs.sort((a, b) => a - b)[SIGN_TEST.count / 2];
}

async function recordProgressTimes(context: CheckContext, call: PreparedRequest) {
  const arrivalsMs: number[] = [];
  return context.runWithClient(async (client) => {
    client.onMessage = ({ method }) => method === 'notifications/progress' && arrivalsMs.push(performance.now());
    const { exchange } = await client.call({ ...call, wantsProgress: true });
    return { arrivalsMs, sentMs: exchange.sentMs, endMs: performance.now() };
  });
}

export const TRANSPORT_CHECKS: Check[] = [
  {
    id: 'sse-buffering',
    fix: 'Send "X-Accel-Buffering: no" with event streams, or set proxy_buffering off, and do not compress them.',
    async run(context) {
      const step = context.calls?.firstSteps.find(({ step: { progress } }) => progress);
      if (!step) return skip('pass --tool with a tool that reports progress, or set "progress" in the workload');
      const { arrivalsMs, sentMs, endMs } = await recordProgressTimes(context, context.buildSampleRequest(step));
      const [firstMs] = arrivalsMs;
      if (firstMs === undefined) return skip('the call sent no progress notifications. Pass --tool with a tool that does');
      const [totalMs, spreadMs] = [endMs - sentMs, endMs - firstMs];
      if (totalMs < MIN_STREAM_MS) return skip(`the call took ${formatNumber(totalMs)} ms, too short to detect buffering`);
      const evidence = `${arrivalsMs.length} notifications arrived in the last ${formatNumber(spreadMs)} ms of a ${formatNumber(totalMs)} ms call`;
      if (spreadMs >= MIN_SPREAD_FRACTION * totalMs) return pass(evidence);
      return arrivalsMs.length < 2
        ? skip(`${evidence}, too few to detect buffering`)
        : warn(`${evidence}: they were buffered, as when a proxy ignores or lacks X-Accel-Buffering`);
    },
  },
  {
    id: 'latency-plateau',
    fix: "Turn Nagle's algorithm off (TCP_NODELAY) in the server and its proxies, or send each response in a single write.",
    async run(context) {
      const calls = [createRequest(context.readMethod), ...(context.step ? [context.buildSampleRequest()] : [])];
      const compareConnections = async (keepAliveClient: McpClient, newConnectionClient: McpClient) => {
        for (const call of calls) {
          const gapMs = await measurePlateauMs(keepAliveClient, newConnectionClient, call);
          if (gapMs === undefined) continue;
          const evidence = `${call.method} took ${formatNumber(gapMs)} ms longer on a keep-alive connection than a new one (${SIGN_TEST.count} pairs)`;
          return warn(`${evidence}: Nagle's algorithm interacting with delayed ACKs`);
        }
        return pass('no call was consistently slower on a keep-alive connection than on a new one');
      };
      return context.runWithClient(
        (keepAliveClient) => context.runWithClient((newConnectionClient) => compareConnections(keepAliveClient, newConnectionClient)),
        { keepAlive: true },
      );
    },
  },
];
