import { hash } from 'node:crypto';

/** One call. Strings in `resource`, `args`, `params`, `headers`, `answers` and `expect` may hold `{{variables}}`. */
export interface Step {
  /** Exactly one of these six. */
  tool?: string;
  resource?: string;
  prompt?: string;
  list?: 'tools' | 'resources' | 'prompts' | 'resources/templates';
  discover?: true;
  /** Any method that needs no params. */
  method?: string;
  /** Names the step in the figures. */
  name?: string;
  args?: Record<string, unknown>;
  /** Additional members for the request's `params`. */
  params?: Record<string, unknown>;
  headers?: Record<string, string>;
  /** Requests progress notifications. */
  progress?: boolean;
  /** The think time before this step. */
  thinkMs?: number;
  /** Starts together with the step before it. A workload file writes this as `parallel`. */
  withPrevious?: boolean;
  /** Variable name to path in the result. */
  save?: Record<string, string>;
  expect?: { contains?: string; equals?: Record<string, unknown> };
  /** The content to accept each input request with, by its key. `*` answers any. */
  answers?: Record<string, Record<string, unknown>>;
  /** Accepts an `input_required` result as this step's result. */
  stopAtInput?: boolean;
  /** Caches the result for its `ttlMs`, as a caching client does. */
  cache?: boolean;
  /** Counts the values found at this path in the result, over time. */
  observe?: string;
}

export interface Conversation {
  name?: string;
  weight?: number;
  steps: Step[];
}

export interface Workload {
  mix: Conversation[];
  /** Arrivals use these rows round-robin, as `{{data.COLUMN}}`. */
  rows?: Record<string, unknown>[];
  /** Declares the Tasks extension and polls each task until it ends. */
  tasks?: boolean;
  /** Real clients repeat these arguments, so cache hits count towards capacity. */
  repeatsIntended?: boolean;
  /** Every client keeps a stream open for updates to these resources. */
  subscribe?: string[];
}

export const conversation = (...steps: Step[]): Workload => ({ mix: [{ steps }] });

export const getStepName = ({ name, tool, resource, prompt, list }: Step): string =>
  name ?? tool ?? prompt ?? resource ?? (list ? `${list}/list` : 'server/discover');

/** Tells two workloads apart without saving what they hold. */
export const hashWorkload = (workload: Workload): string => hash('sha256', JSON.stringify(workload)).slice(0, 8);
