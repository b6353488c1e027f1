// Workload queries and transformations for the capacity search.
import { addCounts, mapValues, sumValues } from '../../core/lists.ts';
import { type Conversation, getStepName, type Workload } from '../../workload/types.ts';
import type { Objective } from '../objectives.ts';
import { getMinSampleCount, isToolCovered } from '../objectives.ts';

/** An entry slower than both `SLOW_THRESHOLD_MS` and `SLOW_FACTOR` times the median would dominate the duration of short steps. */
const SLOW_THRESHOLD_MS = 1000;
const SLOW_FACTOR = 10;
/** A lower factor for preflight latencies, which have only one sample per entry. */
const POSSIBLY_SLOW_FACTOR = 2;
const MAX_NUMBERED_ENTRIES = 6;

const getWeight = ({ weight = 1 }: Conversation): number => weight;

export const getCallsPerArrival = ({ mix }: Workload): number =>
  sumValues(mix.map((entry) => getWeight(entry) * entry.steps.length)) / sumValues(mix.map(getWeight));

/** Each tool's share of all calls. */
export function getWorkloadToolShares({ mix }: Workload): Record<string, number> {
  const weights = addCounts(mix.flatMap((entry) => entry.steps.map((step) => ({ [getStepName(step)]: getWeight(entry) }))));
  return mapValues(weights, (weight) => weight / sumValues(Object.values(weights)));
}

/** Removes think time for closed loops, since an idle client uses no server concurrency. */
export const removeThinkTime = (workload: Workload, mix = workload.mix): Workload => ({
  ...workload,
  mix: mix.map((entry) => ({ ...entry, steps: entry.steps.map(({ thinkMs: _thinkMs, ...step }) => step) })),
});

const groupBySteps = (mix: Conversation[]): Map<string, Conversation[]> => Map.groupBy(mix, ({ steps }) => steps.map(getStepName).join());

/** Gives each tool the same weight. Entries that are recorded under one name keep their proportions. */
export const equalizeWeights = (mix: Conversation[]): Conversation[] =>
  [...groupBySteps(mix).values()].flatMap((entries) =>
    entries.map((entry) => ({ ...entry, weight: getWeight(entry) / sumValues(entries.map(getWeight)) })),
  );

/** Entries that call one tool with different arguments can have very different costs, so the search records them separately. */
export function numberRepeatedTools(workload: Workload): Workload {
  const groups = [...groupBySteps(workload.mix).values()].filter((entries) => entries.length > 1 && entries.length <= MAX_NUMBERED_ENTRIES);
  const mix = workload.mix.map((entry) => {
    const [step, ...laterSteps] = entry.steps;
    const index = groups.find((entries) => entries.includes(entry))?.indexOf(entry);
    return step && laterSteps.length === 0 && index !== undefined
      ? { ...entry, steps: [{ ...step, name: `${getStepName(step)} #${index + 1}` }] }
      : entry;
  });
  return { ...workload, mix };
}

/** For each latency objective, the calls of the whole mix that it takes to confirm it. */
export function getMinCallCounts(workload: Workload, objectives: Objective[]): number[] {
  const shares = Object.entries(getWorkloadToolShares(workload));
  return objectives
    .filter(({ limitMs }) => limitMs !== undefined)
    .map(
      (objective) =>
        getMinSampleCount(objective) / sumValues(shares.flatMap(([name, share]) => (isToolCovered(objective, name) ? share : []))),
    );
}

/** Returns the entries whose latency exceeds both `SLOW_THRESHOLD_MS` and `factor` times the weighted median. */
export function findSlowEntries({ mix }: Workload, latenciesMs: number[], factor = SLOW_FACTOR): Conversation[] {
  const entriesByLatency = mix.map((entry, index) => ({ entry, ms: latenciesMs[index] ?? 0 })).sort((a, b) => a.ms - b.ms);
  let remainingWeight = sumValues(mix.map(getWeight)) / 2;
  const medianEntry = entriesByLatency.find(({ entry }) => {
    remainingWeight -= getWeight(entry);
    return remainingWeight <= 0;
  });
  return entriesByLatency.flatMap(({ entry, ms }) => (ms > Math.max(SLOW_THRESHOLD_MS, factor * (medianEntry?.ms ?? 0)) ? entry : []));
}

export const findPossiblySlowEntries = (workload: Workload, preflightLatenciesMs: number[]): Conversation[] =>
  findSlowEntries(workload, preflightLatenciesMs, POSSIBLY_SLOW_FACTOR);

/** Returns the entries that `findPossiblySlowEntries` does not. */
export function findFastEntries(workload: Workload, preflightLatenciesMs: number[]): Conversation[] {
  const possiblySlow = findPossiblySlowEntries(workload, preflightLatenciesMs);
  return workload.mix.filter((entry) => !possiblySlow.includes(entry));
}
