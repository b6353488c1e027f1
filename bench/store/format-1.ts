// Brings a run of format 1 up to date, in memory. Its files are never changed.

import { Histogram } from '../core/histogram.ts';
import { getOwnValue, mapValues, sumValues } from '../core/lists.ts';
import type { ArmRecord, LoadResult, Phase, PhasePurpose, ResourceUsage, RunRecord, Tags, TrialRecord } from '../core/records.ts';
import { mergeToolMetrics } from '../core/tool-metrics.ts';
import { count, countCompletedCalls, failedCalls, goodputPerSec, isUsablePhase } from '../metrics/calls.ts';

type Format1Load = Omit<LoadResult, 'drainMs'> & { drainMs?: number };
type Format1Phase = Omit<Phase, 'purpose' | 'load' | 'problems'> & { load: Format1Load; problems: string[] };

/** Scenarios that measured a call's CPU or bytes in a closed loop, with how many of an arm's trials shared one process. */
const TRIALS_PER_PROCESS: Record<string, (arm: ArmRecord) => number> = {
  overhead: () => 6,
  auth: () => 3,
  'round-trips': ({ tags }) => (tags.subject === 'cost' ? 6 : 1),
  state: ({ tags }) => (tags.subject === 'index' ? 6 : 1),
  discovery: () => 1,
};

/** Tags that format 1 encoded only in the arm name. */
const TAGS_FROM_ARM_NAME: Record<string, (name: string) => Tags> = {
  failover: (name) => ({ keepsDeadId: name.includes('dead id') }),
  'rolling-restart': (name) => ({ hasShortSessions: name.startsWith('short') }),
  spike: (name) => ({ hasShortSessions: name.includes('of 10 calls') }),
  'cold-start': () => ({ callWaits: false }),
  auth: (name) => ({ method: name }),
  migration: (name) => ({
    legacy: name.includes('Redis') ? 'redis-session' : name.includes('memory') ? 'session' : 'sessionless',
    keepsDeadId: name.includes('dead id'),
    isControl: false,
  }),
};

/** Format 1 slices have no histograms. A backlog is inferred if the last two slices' p50 exceeds the first two slices' p99. */
function estimateBacklogMs({ slices }: Format1Load): number {
  const nonEmptySlices = slices.filter(({ p50Ms }) => p50Ms !== null);
  const initialP99Ms = Math.max(...nonEmptySlices.slice(0, 2).map(({ p99Ms }) => p99Ms ?? 0));
  const hasGrown = nonEmptySlices.length >= 4 && nonEmptySlices.slice(-2).every(({ p50Ms }) => (p50Ms ?? 0) > initialP99Ms);
  return hasGrown ? (nonEmptySlices.at(-1)?.p50Ms ?? 0) - (nonEmptySlices[0]?.p50Ms ?? 0) : 0;
}

function migrateLoad(load: Format1Load, { protocol }: ArmRecord): LoadResult {
  const drainMs = load.concurrency ? (load.drainMs ?? 0) : estimateBacklogMs(load);
  // A mixed arm had equal numbers of old and new clients, and format 1 counted only their failures.
  const estimateOkCount = (kind: string): number =>
    Math.max(0, Math.round(countCompletedCalls(load) / 2) - count(load, `clients-failed:${kind}`));
  const byKind = protocol === 'mixed' && { 'clients-ok:old': estimateOkCount('old'), 'clients-ok:new': estimateOkCount('new') };
  return {
    ...load,
    drainMs: mapValues(load.tools, () => drainMs),
    counts: { ...load.counts, ...byKind, due: countCompletedCalls(load) },
    slices: load.slices.map((slice) => ({ ...slice, epochMs: null, tools: {} })),
  };
}

/** `effectsLost` included the calls that failed before they ran. */
function migrateValues({ values, load }: Format1Phase): Phase['values'] {
  if (values.effectsLost === undefined) return values;
  const effectsNeverRan = failedCalls(load) - (values.effectsUnacknowledged ?? 0);
  return { ...values, effectsNeverRan, effectsLost: Math.max(0, values.effectsLost - effectsNeverRan) };
}

/** Format 1 saved a failed reading as zeros. A live process never has zero `memoryBytes`. */
const migrateUsage = (usage: ResourceUsage): ResourceUsage =>
  usage.memoryBytes ? usage : { cpuUs: null, throttledUs: null, memoryBytes: null };

function inferPurpose({ load, faults }: Format1Phase, measuresCost: boolean): PhasePurpose {
  if (faults.length > 0) return 'disruption';
  if (!load.concurrency) return 'latency';
  return measuresCost ? 'cost' : 'capacity';
}

function migrateOldPhase(phase: Format1Phase, arm: ArmRecord, measuresCost: boolean): Phase {
  const purpose = inferPurpose(phase, measuresCost);
  // High host CPU does not invalidate a cost measurement. `hostBusyShare` still shows that it limited the rate.
  const problems = purpose === 'cost' ? [] : phase.problems.map((text) => ({ kind: 'worded' as const, text }));
  return {
    ...phase,
    purpose,
    problems,
    load: migrateLoad(phase.load, arm),
    values: migrateValues(phase),
    usage: mapValues(phase.usage, migrateUsage),
  };
}

/** In an open loop, hardly a call queues below this share of the saturation throughput. */
const LIGHT_LOAD_SHARE = 0.3;

/** Its search had no serial phase and saved no tool shares. Its open-loop trials were `probe` and `confirm`, the short ones first. */
function migrateSearch(arm: ArmRecord): ArmRecord {
  const usable = arm.trials.flatMap(({ phases }) => phases).filter(isUsablePhase);
  const saturation = usable.find(({ name }) => name === 'saturation');
  const tools = mergeToolMetrics(usable.flatMap(({ name, load }) => (name === 'sessions' ? [] : load)));
  const callCounts = Object.entries(tools).map(([name, { latency, failed }]) => [name, Histogram.merge([latency]).count + failed] as const);
  const totalCallCount = sumValues(callCounts.map(([, callCount]) => callCount));
  const shares = Object.fromEntries(callCounts.map(([name, callCount]) => [`share:${name}`, callCount / totalCallCount]));
  function migratePhase(phase: Phase): Phase {
    if (phase === saturation) return { ...phase, values: { ...phase.values, ...shares } };
    if (phase.name !== 'probe' && phase.name !== 'confirm') return phase;
    const isLightLoad =
      saturation && (countCompletedCalls(phase.load) * 1000) / phase.load.durationMs <= LIGHT_LOAD_SHARE * goodputPerSec(saturation.load);
    const roles: Phase['values'] = phase.name === 'probe' ? { isProbe: 1, isLightLoad: Number(isLightLoad === true) } : {};
    return { ...phase, name: 'trial', values: { ...phase.values, ...roles } };
  }
  return { ...arm, trials: arm.trials.map((trial) => ({ ...trial, phases: trial.phases.map(migratePhase) })) };
}

export function migrateFormat1Run(run: RunRecord): RunRecord {
  const scenarios = run.scenarios.map((scenario) => {
    const getTrialsPerProcess = getOwnValue(TRIALS_PER_PROCESS, scenario.name);
    const migrateTrial = (trial: TrialRecord, arm: ArmRecord): TrialRecord => ({
      ...trial,
      round: Math.floor(trial.repeat / (getTrialsPerProcess?.(arm) ?? 1)),
      phases: (trial.phases as unknown as Format1Phase[]).map((phase) => migrateOldPhase(phase, arm, getTrialsPerProcess !== undefined)),
    });
    const arms = scenario.arms.map((arm) => ({
      ...arm,
      tags: { ...arm.tags, ...getOwnValue(TAGS_FROM_ARM_NAME, scenario.name)?.(arm.name) },
      trials: arm.trials.map((trial) => migrateTrial(trial, arm)),
    }));
    return { ...scenario, voided: [], arms: scenario.name === 'scaling' ? arms.map(migrateSearch) : arms };
  });
  return { ...run, objective: { ...run.objective, thresholds: [`p99<${run.objective.p99Ms}ms`] }, scenarios };
}
