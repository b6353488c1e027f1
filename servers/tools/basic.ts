import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { replicaState } from '../replica.ts';
import type { ResolvedServerSettings } from '../settings.ts';
import { createTimeFactorSampler } from './service-times.ts';
import { SlotPool } from './slot-pool.ts';
import { createTextResult, defineTool, type Tool } from './tool.ts';

const delayMsSchema = z.number().min(0).max(600_000);

export function createEchoTool({ leakBytesPerCall, exitAfterCalls }: ResolvedServerSettings): Tool {
  const leaked: Buffer[] = [];
  return defineTool({
    name: 'echo',
    description: 'Returns the text, padded to `bytes`.',
    input: z.object({ text: z.string().default(''), bytes: z.int().min(0).max(4_000_000).default(0) }),
    run(args) {
      if (replicaState.toolCalls === exitAfterCalls) process.exit(9);
      if (leakBytesPerCall > 0) leaked.push(Buffer.alloc(leakBytesPerCall, 1));
      return createTextResult(args.text.padEnd(args.bytes, 'x'));
    },
  });
}

export function createWorkTool(settings: ResolvedServerSettings): Tool {
  const [pool, sampleFactor] = [new SlotPool(settings.slots), createTimeFactorSampler(settings, replicaState.name)];
  return defineTool({
    name: 'work',
    description: 'Waits for one of a fixed number of slots and holds it for the service time.',
    input: z.object({}),
    async run(_args, { onAbort }) {
      await pool.run(settings.serviceMs * sampleFactor(), onAbort);
      return createTextResult('done');
    },
  });
}

export const createProgressTool = (): Tool =>
  defineTool({
    name: 'progress',
    description: 'Reports progress `steps` times, `stepMs` apart.',
    input: z.object({ steps: z.int().min(1).max(1000).default(3), stepMs: delayMsSchema.default(100) }),
    async run({ steps, stepMs }, { context }) {
      const progressToken = context?.mcpReq._meta?.progressToken;
      for (let step = 1; step <= steps; step++) {
        if (progressToken !== undefined) {
          const params = { progressToken, progress: step, total: steps };
          await context?.mcpReq.notify({ method: 'notifications/progress', params });
        }
        await sleep(stepMs);
      }
      return createTextResult('done');
    },
  });

export function createEffectTool(settings: ResolvedServerSettings): Tool {
  const sampleFactor = createTimeFactorSampler(settings, replicaState.name);
  return defineTool({
    name: 'effect',
    description: 'Writes `key` to the ledger halfway through work that takes `ms` on average.',
    input: z.object({ key: z.int(), ms: delayMsSchema.default(20) }),
    async run({ key, ms }) {
      const halfMs = (ms * sampleFactor()) / 2;
      await sleep(halfMs);
      // The ledger is standard output, which outlives the process in every runtime. A buffered write would not.
      writeSync(1, `ledger ${key}\n`);
      await sleep(halfMs);
      return createTextResult('done');
    },
  });
}

export const createFillerTool = (index: number): Tool =>
  defineTool({
    name: `lookup_${index}`,
    description: `Looks up records in collection ${index} and returns those that match the query, newest first.`,
    input: z.object({ query: z.string().describe('Words to look for'), limit: z.int().min(1).max(100).optional() }),
    run: () => createTextResult('no records'),
  });
