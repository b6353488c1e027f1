// The diagnoses that the phases of a capacity search support.

import { formatCount, formatDuration, formatList, formatNumber } from '../core/format.ts';
import { Histogram } from '../core/histogram.ts';
import { getOwnValue, pickByPrefix } from '../core/lists.ts';
import type { LoadResult, Phase } from '../core/records.ts';
import { mergeToolLatency } from '../core/tool-metrics.ts';
import type { CacheEvidence } from '../diagnose/cache.ts';
import { diagnoseCachedArguments, isCacheHit, isFirstCallLatencyOutlier } from '../diagnose/cache.ts';
import type { Diagnosis } from '../diagnose/diagnosis.ts';
import type { Checkpoint } from '../diagnose/drift.ts';
import { diagnoseLatencyDrift } from '../diagnose/drift.ts';
import { diagnoseErrorAsText, diagnoseNoRecovery, diagnoseRateLimit, measureAcceptedPerSec } from '../diagnose/failures.ts';
import { count, getRetryAfterSeconds, goodputPerSec, hasRateLimitedCalls, isUsablePhase, mergeCounts } from '../metrics/calls.ts';
import { getLoadsByPhaseName } from './fit.ts';
import type { ReplicaModel } from './model.ts';
import { getBaseToolName } from './objectives.ts';
import { doesBlockProcess, getControlMs } from './resources.ts';

/** A tool that holds the event loop for this long delays the others noticeably, unless every request costs about as much. */
const MIN_BLOCKING_MS = 20;
/** A repeat that is slower than this, relative to a request that does no work, is not a cache hit. */
const MAX_CACHE_HIT = { controlFactor: 3, extraMs: 5 };

const getMedianMs = (loads: LoadResult[], tool: string): number => mergeToolLatency(loads, tool).getQuantileMs(0.5);

/** The serial phases of the first process. */
export function selectCheckpoints(phases: Phase[]): Checkpoint[] {
  return phases.flatMap((phase, index) =>
    (phase.name === 'alone' || phase.name === 'checkpoint') && isUsablePhase(phase)
      ? { load: phase.load, servedCount: count(mergeCounts(phases.slice(0, index).map(({ load }) => load)), 'ok') }
      : [],
  );
}

/** The tools whose repeats of data rows were faster than two separate groups of new rows. */
export function findDataCaching(phases: Phase[]): CacheEvidence[] {
  const probes = Map.groupBy(
    phases.filter(({ values }) => values.rowCount),
    ({ values }) => values.probeIndex,
  );
  return [...probes.values()].flatMap(([first, repeat, second]) => {
    if (!first || !repeat || !second) return [];
    return Object.keys(first.load.tools).flatMap((tool) => {
      const firstUseMs = Math.min(getMedianMs([first.load], tool), getMedianMs([second.load], tool));
      const repeatMs = getMedianMs([repeat.load], tool);
      return isCacheHit(firstUseMs, repeatMs) ? { tool, firstUseMs, repeatMs, rowCount: first.values.rowCount, isProven: true } : [];
    });
  });
}

/** The tools with constant arguments whose preflight call was much slower than its repeats. */
export function findSlowFirstCalls(phases: Phase[]): CacheEvidence[] {
  const serialLoads = getLoadsByPhaseName(phases, 'alone', 'slow tools');
  const firstCalls = Object.entries(pickByPrefix(phases.find(({ name }) => name === 'alone')?.values ?? {}, 'firstCallMs:')).map(
    ([tool, firstUseMs]) => ({ tool, firstUseMs, isSlow: isFirstCallLatencyOutlier(firstUseMs, mergeToolLatency(serialLoads, tool)) }),
  );
  // A tool that caches would be slow on the first call of each of its entries.
  const isAlwaysSlow = (tool: string): boolean =>
    firstCalls.every((other) => other.isSlow || getBaseToolName(other.tool) !== getBaseToolName(tool));
  return firstCalls.flatMap(({ tool, firstUseMs }) =>
    isAlwaysSlow(tool) ? { tool, firstUseMs, repeatMs: getMedianMs(serialLoads, tool), isProven: false } : [],
  );
}

export function findConstantCaching(phases: Phase[]): CacheEvidence[] {
  const variedLoads = getLoadsByPhaseName(
    phases.filter(({ values }) => !values.rowCount),
    'first use',
  );
  const controlMs = getControlMs(phases);
  return findSlowFirstCalls(phases).flatMap((evidence) => {
    const variedMs = mergeToolLatency(variedLoads, evidence.tool).getQuantileMs(0);
    if (Number.isNaN(variedMs)) return evidence.repeatMs > MAX_CACHE_HIT.controlFactor * controlMs + MAX_CACHE_HIT.extraMs ? [] : evidence;
    return isCacheHit(variedMs, evidence.repeatMs) ? { ...evidence, firstUseMs: variedMs, isProven: true } : [];
  });
}

/** The rate that the server accepted while it responded with HTTP 429. */
export function findRateLimitPerSec(phases: Phase[]): number | undefined {
  const probe = phases.findLast(({ name, load }) => name === 'rate limit' && hasRateLimitedCalls(load));
  if (!probe) return undefined;
  // A fixed window accepts nothing until it ends, which is commonly after a minute.
  const windowSeconds = Math.max(60, getRetryAfterSeconds(probe.load));
  return measureAcceptedPerSec(probe.load) || count(mergeCounts(phases.map(({ load }) => load)), 'ok') / windowSeconds;
}

function diagnoseModel(phases: Phase[], model: ReplicaModel): Diagnosis[] {
  const { tools, slots, maxPerSec, otherResources = [] } = model;
  const bottleneckShares = Object.fromEntries(tools.flatMap(({ name, usesSlot, holdShare = 1 }) => (usesSlot ? [[name, holdShare]] : [])));
  const eventLoop = [{ isShared: model.isShared, slots, holdShares: bottleneckShares }, ...otherResources].find(
    (resource) => resource.isShared && resource.slots < 1.5,
  );
  const blocking = tools.flatMap(({ name, latency }): Diagnosis[] => {
    const blockedMs =
      ((getOwnValue(eventLoop?.holdShares ?? {}, name) ?? 0) * Histogram.merge([latency]).getMeanMs()) / (eventLoop?.slots ?? 1);
    if (blockedMs < Math.max(MIN_BLOCKING_MS, 2 * getControlMs(phases))) return [];
    const evidence = `Each call of "${name}" blocks the server for about ${formatDuration(blockedMs)}: while it ran, even tools/list had to wait.`;
    return [
      {
        id: 'event-loop-blocking',
        tool: name,
        value: blockedMs,
        unit: 'ms',
        evidence,
        fix: 'Move its work to a thread or a worker, or make it asynchronous.',
      },
    ];
  });
  const limitedTools = tools.filter(({ usesSlot }) => usesSlot).sort((a, b) => b.share - a.share);
  const [mainTool] = limitedTools;
  const isIsolated = model.isShared !== undefined;
  const isPool = isIsolated
    ? !model.isShared
    : mainTool && getLoadsByPhaseName(phases, 'interference').length > 0 && !doesBlockProcess(phases, mainTool, getControlMs(phases));
  if (!isPool || !mainTool) return blocking;
  const slotCount = Math.max(1, Math.round(slots));
  const names = formatList(limitedTools.map(({ name }) => `"${name}"`));
  const evidence = `About ${formatCount(slotCount, 'call')} of ${names} ran at a time, which limits the workload to ${formatNumber(maxPerSec)} calls/s.`;
  return [
    ...blocking,
    {
      id: 'concurrency-limit',
      tool: mainTool.name,
      value: slotCount,
      unit: 'calls',
      evidence,
      fix: 'Enlarge the pool or the worker count, or add replicas.',
    },
  ];
}

export function diagnoseSearch(phases: Phase[], model: ReplicaModel | undefined, hasDataWrapped: boolean): Diagnosis[] {
  const loads = phases.map(({ load }) => load);
  const probesFrom = phases.findLastIndex(({ name }) => name !== 'recovery') + 1;
  const firstLimited = loads.find((load) => hasRateLimitedCalls(load));
  const fatal = [
    ...diagnoseNoRecovery(loads.slice(0, probesFrom), loads.slice(probesFrom)),
    ...diagnoseLatencyDrift(selectCheckpoints(phases)),
    ...[...findConstantCaching(phases), ...(hasDataWrapped ? findDataCaching(phases) : [])].map(diagnoseCachedArguments),
  ];
  const diagnoses = [
    ...fatal,
    ...diagnoseErrorAsText(loads),
    ...diagnoseRateLimit(loads, findRateLimitPerSec(phases) ?? (firstLimited && goodputPerSec(firstLimited))),
    ...(model && fatal.length === 0 ? diagnoseModel(phases, model) : []),
  ];
  return diagnoses.map((diagnosis) => ({ ...diagnosis, tool: diagnosis.tool && getBaseToolName(diagnosis.tool) }));
}
