import { z } from 'zod';
import type { ResolvedServerSettings } from '../settings.ts';
import { createTextResult, defineTool, type Tool } from './tool.ts';

const INDEX_ENTRIES = 20_000;

const buildIndex = (): Map<string, number> =>
  new Map(Array.from({ length: INDEX_ENTRIES }, (_, position) => [`word${position}`, position]));

/** Affinity's best case: a resource that costs far more to build than to use. */
export function createSearchTool({ index: lifetime }: ResolvedServerSettings): Tool {
  const processMemory = new Map<string, unknown>();
  return defineTool({
    name: 'search',
    description: 'Finds a word in an index that is costly to build.',
    input: z.object({ word: z.string() }),
    run({ word }, call) {
      const memory = { session: call.memory, process: processMemory, call: new Map() }[lifetime];
      if (!memory.has('index')) memory.set('index', buildIndex());
      return createTextResult(String((memory.get('index') as Map<string, number>).get(word) ?? 'not found'));
    },
  });
}
