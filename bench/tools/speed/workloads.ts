import { conversation, type Workload } from '../../workload/types.ts';

export const KNOWN_DELAY_MS = 2;
export const SLOW_SERVER_MS = 100;
export const CONNECTIONS = 32;
/** Excluded from the results of both mcpscale and k6. */
export const WARMUP_MS = 1000;

/** As `load --tool echo --args ...` sends it. */
export const PLAIN_WORKLOAD = conversation({ tool: 'echo', args: { text: 'hi' }, progress: true });

export const TEMPLATED_WORKLOAD: Workload = {
  ...conversation({ tool: 'echo', args: { text: 'order {{index}} of {{data.user}}', client: '{{client}}' } }),
  rows: [{ user: 'ada' }, { user: 'grace' }],
};

export const MIXED_WORKLOAD: Workload = {
  mix: [
    { weight: 3, steps: [{ tool: 'echo', args: { text: 'hi' } }] },
    { steps: [{ tool: 'search', args: { query: 'cats {{index}}', limit: 10 } }] },
    { steps: [{ tool: 'fetch', args: { url: 'https://example.com/' } }] },
  ],
};
