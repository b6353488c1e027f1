// Detects objectives that no replica count can meet, because latency is never below the service time.
import { formatDuration, formatPercent } from '../core/format.ts';
import { Histogram } from '../core/histogram.ts';
import { sumValues } from '../core/lists.ts';
import { getWilsonInterval } from '../metrics/intervals.ts';
import type { ToolModel } from './model.ts';
import { isToolCovered, type Objective } from './objectives.ts';
import { evaluateObjective } from './trials.ts';

/** Fewer violations may be caused by a cold start or a single host stall. */
const MIN_VIOLATION_COUNT = 5;

export type ServiceTimes = Omit<ToolModel, 'usesSlot'> & {
  /** True if the calls ran concurrently and may have queued. Only the minimum latency is then a reliable service time. */
  mayHaveQueued?: boolean;
};

export interface UnreachableObjective {
  objective: Objective;
  /** The tool that contributes the most violations. */
  tool: ServiceTimes;
  missedShare: number;
}

/** Returns the first objective that the service times in `tools` violate significantly. */
export function findUnreachableObjective(objectives: Objective[], tools: ServiceTimes[]): UnreachableObjective | undefined {
  for (const objective of objectives) {
    const toolResults = tools
      .filter(({ name }) => isToolCovered(objective, name))
      .map((tool) => {
        const { misses, calls } = evaluateObjective({ tools: { [tool.name]: tool }, burst: 1 }, objective);
        const minShare = tool.mayHaveQueued && misses < calls ? 0 : getWilsonInterval(misses, calls)[0];
        return { tool, misses, missedShare: misses / calls, weight: tool.share * minShare };
      })
      .sort((a, b) => b.weight - a.weight);
    const [worst] = toolResults;
    const minShare = sumValues(toolResults.map(({ weight }) => weight)) / sumValues(toolResults.map(({ tool }) => tool.share));
    if (worst && worst.misses >= MIN_VIOLATION_COUNT && minShare > objective.allowedShare)
      return { objective, tool: worst.tool, missedShare: worst.missedShare };
  }
  return undefined;
}

export function describeUnreachableObjective({ objective, tool, missedShare }: UnreachableObjective): string {
  const times = Histogram.merge([tool.latency]);
  const errorRate = tool.failed / (tool.failed + times.count);
  if (objective.limitMs === undefined || errorRate > missedShare / 2) {
    return `${formatPercent(errorRate)} of the calls of "${tool.name}" fail even at light load, so ${objective.text} cannot be met. Fix those calls, or raise --max-errors.`;
  }
  const serviceTimeText = `"${tool.name}" has a service time of ${formatDuration(times.getQuantileMs(0))} to ${formatDuration(times.getQuantileMs(1))}`;
  if (objective.tool === undefined && tool.share < 0.999) {
    return `${serviceTimeText} and accounts for ${formatPercent(tool.share)} of the calls, so ${objective.text} over all calls cannot be met. Give each tool its own objective, such as --threshold '${tool.name}:p95<${Math.ceil((1.25 * times.getQuantileMs(1)) / 100) * 100}ms'.`;
  }
  return `${serviceTimeText}, and ${formatPercent(missedShare)} of its calls exceed the limit, so ${objective.text} cannot be met at any rate. Relax the objective, or make the tool faster.`;
}
