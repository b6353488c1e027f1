// `load --abort-on`: aborts the load when recent calls exceed a limit.

import type { MetricsOutput } from '../core/output.ts';
import { evaluateThreshold, parseThreshold } from '../judging/thresholds.ts';
import { countCompletedCalls } from '../metrics/calls.ts';
import { SlidingCallWindow } from './sliding-call-window.ts';

/** Minimum sample count, so that one slow call out of three does not abort the load. */
const MIN_CALL_COUNT = 10;

/** A rule's operator is ignored: `errors>5%` and `errors<5%` both abort above 5%. The signal's reason is the rule's text. */
export function createAbortMonitor(rules: string[]): { output: MetricsOutput; signal: AbortSignal } {
  const limits = rules.map(parseThreshold).map((rule) => ({ ...rule, operator: rule.metric === 'goodput' ? '>=' : '<=' }));
  const [recentCalls, controller] = [new SlidingCallWindow(), new AbortController()];
  const output: MetricsOutput = {
    start() {},
    add(batch) {
      const calls = recentCalls.add(batch);
      const isExceeded = (limit: (typeof limits)[number]): boolean => {
        const { held } = evaluateThreshold(limit, calls);
        // A server that answers nothing has no goodput. Any other rule needs calls to go by.
        return limit.metric === 'goodput'
          ? calls.durationMs > 2000 && !held
          : countCompletedCalls(calls) >= MIN_CALL_COUNT && held === false;
      };
      const exceededLimit = limits.find(isExceeded);
      if (exceededLimit) controller.abort(exceededLimit.text);
    },
    stop() {},
  };
  return { output, signal: controller.signal };
}
