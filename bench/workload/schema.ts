import { z } from 'zod';
import { DURATION_PATTERN } from '../core/duration.ts';

const name = z.string().min(1);
const members = z.record(z.string(), z.unknown());

const step = {
  tool: name.optional().describe('Calls this tool.'),
  resource: name.optional().describe('Reads the resource with this URI.'),
  prompt: name.optional().describe('Gets this prompt.'),
  list: z.enum(['tools', 'resources', 'prompts', 'resources/templates']).optional().describe('Reads every page of this list.'),
  discover: z.literal(true).optional().describe('Calls server/discover.'),
  name: name.optional().describe('Names the step in metrics and in thresholds.'),
  args: members.optional().describe('The arguments of the tool or prompt.'),
  progress: z.boolean().optional().describe('Requests progress notifications.'),
  think: z
    .string('write a time with its unit, such as 200ms')
    .regex(DURATION_PATTERN, 'write a time with its unit, such as 200ms')
    .optional()
    .describe('The think time before this step.'),
  save: z.record(z.string(), name).optional().describe('Variables for later steps: each name with a dotted path into the result.'),
  expect: z
    .strictObject({
      contains: name.optional().describe('Text that some value in the result must contain.'),
      equals: members.optional().describe('Dotted paths into the result, each with its value.'),
    })
    .optional(),
  answers: z.record(z.string(), members).optional().describe('The content to accept each input request with, by its key. "*" answers any.'),
  cache: z.boolean().optional().describe('Caches the result for its ttlMs, per client.'),
};

export const STEP_KINDS = ['tool', 'resource', 'prompt', 'list', 'discover'] as const;

const { think: _think, ...stepWithoutThinkTime } = step;

const turn = {
  ...step,
  parallel: z
    .array(z.strictObject(stepWithoutThinkTime))
    .min(2)
    .optional()
    .describe('Calls that one client sends concurrently. The next step waits for all.'),
};

const entry = z.strictObject({
  ...turn,
  weight: z.number().positive().optional().describe('Its share of the arrivals, relative to the others. The default is 1.'),
  steps: z.array(z.strictObject(turn)).min(1).optional().describe('A conversation: these steps in order, by one client.'),
});

export const workloadSchema = z
  .strictObject({
    $schema: z.string().optional(),
    mix: z
      .array(entry, 'write a list of calls or conversations under "mix"')
      .min(1)
      .describe('Each arrival picks one entry: a single step, or a conversation.'),
    data: name.optional().describe('A CSV, TSV, JSON or JSON Lines file, relative to this one. Arrivals use its rows round-robin.'),
    repeatsIntended: z.boolean().optional().describe('Real clients repeat these arguments, so cache hits count towards capacity.'),
    tasks: z.boolean().optional().describe('Declares the Tasks extension, and polls each task until it ends.'),
    subscribe: z.array(name).min(1).optional().describe('Every client keeps a stream open for updates to these resources.'),
  })
  .meta({ title: 'mcpscale workload' });

export type WorkloadFile = z.infer<typeof workloadSchema>;

export const KNOWN_KEYS = [...Object.keys(entry.shape), ...Object.keys(workloadSchema.shape), 'contains', 'equals'];
