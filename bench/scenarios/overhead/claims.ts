import type { Claim } from '../../analysis/claims.ts';
import { finding } from '../../analysis/findings.ts';
import { atMost, orOnlyIf } from '../../judging/rules.ts';
import type { OverheadMeasures } from './measures.ts';

const MARGINAL_SHARE = 0.1;
const TYPICAL_TOOL_MS = 20;

export const OVERHEAD_CLAIMS: Claim<OverheadMeasures>[] = [
  {
    id: 'meta-bytes',
    statement: '_meta adds few bytes to each request',
    rule: atMost(500, 'bytes', 'the extra traffic of a stateless call, request and response combined', ({ extraBytes }) => extraBytes),
  },
  {
    id: 'marginal-cpu',
    statement: 'A stateless server is only marginally slower per call',
    rule: orOnlyIf(
      atMost(MARGINAL_SHARE, 'share', 'the rise in server CPU per call', ({ extraCpu }) => extraCpu.relative),
      `the tool itself takes ${TYPICAL_TOOL_MS} ms or more`,
      atMost(MARGINAL_SHARE * TYPICAL_TOOL_MS * 1000, 'µs', 'the extra CPU per call', ({ extraCpu }) => extraCpu.absolute),
    ),
  },
  {
    id: 'log-volume',
    statement: 'Self-contained requests, trace context included, add little to log volume',
    rule: atMost(0.25, 'share', 'the growth of a logged request', ({ logGrowth }) => logGrowth),
    assumes: ({ logged: { before, after } }) =>
      finding(
        { before, after },
        (shown) => `That is ${shown.after} bytes against ${shown.before}, with trace context on both sides. Larger arguments lower it.`,
      ),
  },
];
