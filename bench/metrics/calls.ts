// The metrics that every analysis computes from records.

import { formatNumber } from '../core/format.ts';
import { Histogram } from '../core/histogram.ts';
import { addCounts, calculateMean, getOwnValue, pickByPrefix, removeDuplicates, sumValues } from '../core/lists.ts';
import type { ArmRecord, Counts, FailureKind, HistogramName, LoadResult, Phase, Tags, TrialRecord } from '../core/records.ts';
import { mergeToolLatency } from '../core/tool-metrics.ts';

/** A load, or a stretch of one. */
export type CallStats = Pick<LoadResult, 'counts' | 'tools' | 'histograms' | 'durationMs' | 'drainMs'>;

export const count = ({ counts }: { counts: Counts }, name: string): number => counts[name] ?? 0;

export const sumCountsByPrefix = ({ counts }: { counts: Counts }, prefix: string): number =>
  sumValues(Object.values(pickByPrefix(counts, prefix)));

export const failedCalls = (counters: { counts: Counts }): number => sumCountsByPrefix(counters, 'failed:');

export const countCompletedCalls = (counters: { counts: Counts }): number => count(counters, 'ok') + failedCalls(counters);

export const failedShare = (counters: { counts: Counts }): number => failedCalls(counters) / countCompletedCalls(counters);

export const countConversations = (load: LoadResult): number =>
  sumCountsByPrefix(load, 'conversation-ok:') + sumCountsByPrefix(load, 'conversation-failed:');

export const getCallsPerConversation = (load: LoadResult): number =>
  countCompletedCalls(load) / (countConversations(load) || countCompletedCalls(load));

/** Returns [failed calls, completed calls]. */
export const failuresOf = (counters: { counts: Counts }): [number, number] => [failedCalls(counters), countCompletedCalls(counters)];

/** Returns [successful, total] conversations, or calls if every conversation is a single call. */
export const completionsOf = (load: LoadResult): [number, number] =>
  countConversations(load) > 0
    ? [sumCountsByPrefix(load, 'conversation-ok:'), countConversations(load)]
    : [count(load, 'ok'), countCompletedCalls(load)];

export const mergeCounts = (parts: { counts: Counts }[]): { counts: Counts } => ({ counts: addCounts(parts.map(({ counts }) => counts)) });

/** The time in which the server completed the calls: `durationMs` plus the time to drain the backlog. */
export const getElapsedMs = ({ durationMs, drainMs }: CallStats, tool?: string): number =>
  durationMs + (tool === undefined ? Math.max(0, ...Object.values(drainMs)) : (getOwnValue(drainMs, tool) ?? 0));

export const goodputPerSec = (load: CallStats): number => (count(load, 'ok') * 1000) / getElapsedMs(load) || 0;

export const getToolGoodputPerSec = (load: CallStats, tool: string): number =>
  (mergeToolLatency([load], tool).count * 1000) / getElapsedMs(load, tool) || 0;

export const mergeHistograms = (loads: CallStats[], name: HistogramName = 'latency'): Histogram =>
  Histogram.merge(loads.map(({ histograms }) => histograms[name]));

/** Counts a failed call as infinite latency, so that it violates any latency objective. */
export const getQuantileWithFailuresMs = (load: CallStats, quantile: number): number =>
  mergeHistograms([load]).getQuantileMs(quantile, failedCalls(load));

export const countCallsByReplica = (counters: { counts: Counts }): Counts => pickByPrefix(counters.counts, 'replica:');

/** The busiest replica's call count divided by the mean. */
export function getImbalanceRatio(counters: { counts: Counts }, replicas: number): number {
  const calls = Object.values(countCallsByReplica(counters));
  return Math.max(...calls) / (sumValues(calls) / replicas);
}

export const isReplica = (service: string): boolean => /^r\d+$/.test(service);

export const sumRequestBytes = (load: LoadResult): number => sumCountsByPrefix(load, 'bytes.request');

export const sumWireBytes = (load: LoadResult): number => sumCountsByPrefix(load, 'bytes.');

export const isUsablePhase = ({ problems }: Phase): boolean => problems.length === 0;

/** The last phase called `name`, falling back to the last phase. */
export const findMainPhase = (phases: Phase[], name = 'main'): Phase | undefined =>
  phases.findLast((phase) => phase.name === name) ?? phases.at(-1);

export const isUsableTrial = ({ phases }: TrialRecord): boolean => findMainPhase(phases)?.problems.length === 0;

/** All phases called `name`, including excluded ones. */
export const getPhasesIncludingExcluded = (arm: ArmRecord | undefined, name = 'main'): Phase[] =>
  arm?.trials.flatMap(({ phases }) => phases.filter((phase) => phase.name === name)) ?? [];

export const getBytesPerConversation = (load: LoadResult): number => sumWireBytes(load) / countConversations(load);

export const phasesOf = (arm: ArmRecord | undefined, name = 'main'): Phase[] => getPhasesIncludingExcluded(arm, name).filter(isUsablePhase);

export const getLoadResults = (arm: ArmRecord | undefined, name = 'main'): LoadResult[] => phasesOf(arm, name).map(({ load }) => load);

/** The mean over an arm's usable trials. NaN if it has none. */
export const meanOf = (arm: ArmRecord | undefined, getValue: (load: LoadResult, phase: Phase) => number, name = 'main'): number =>
  calculateMean(phasesOf(arm, name).map((phase) => getValue(phase.load, phase)));

export const quantileOf = (arm: ArmRecord | undefined, quantile: number, name = 'main', histogram: HistogramName = 'latency'): number =>
  mergeHistograms(getLoadResults(arm, name), histogram).getQuantileMs(quantile);

/** Such as "12 timeout, 3 network", over all trials. */
export function formatFailuresByKind(arm: ArmRecord | undefined, phase: string): string {
  const loads = getLoadResults(arm, phase);
  const kinds = Object.entries(pickByPrefix(mergeCounts(loads).counts, 'failed:')).map(([kind, calls]) => `${formatNumber(calls)} ${kind}`);
  return kinds.join(', ') || (loads.length > 0 ? 'none' : '–');
}

export const getPhaseNames = <Name extends string>(arms: ArmRecord<Tags, Name>[]): Name[] =>
  removeDuplicates(arms.flatMap(({ trials }) => trials.flatMap(({ phases }) => phases.map(({ name }) => name))));

/** An arm without its trials. */
export type ArmLabel<Factors extends Tags = Tags> = Omit<ArmRecord<Factors>, 'trials'>;

type ArmFilter<Arm extends ArmLabel> = Partial<Arm['tags'] & Pick<ArmLabel, 'protocol' | 'routing' | 'replicas'>>;

/** Arms, or rows, with these factors. `protocol`, `routing` and `replicas` count as factors. */
export const armsWith = <Arm extends ArmLabel>(arms: Arm[], factorFilter: ArmFilter<Arm>): Arm[] =>
  arms.filter(({ tags, protocol, routing, replicas }) => {
    const armFactors: Partial<Tags> = { protocol, routing, replicas, ...tags };
    return Object.entries(factorFilter).every(([key, value]) => armFactors[key] === value);
  });

export const armWith = <Arm extends ArmLabel>(arms: Arm[], factorFilter: ArmFilter<Arm>): Arm | undefined =>
  armsWith(arms, factorFilter)[0];

/** Each arm that has run, with the metrics that `measure` returns for it. */
export const rowsOf = <Arm extends ArmRecord, RowMetrics>(
  arms: Arm[],
  measure: (arm: Arm) => RowMetrics,
): (Omit<Arm, 'trials'> & RowMetrics)[] =>
  arms
    .filter(({ trials }) => trials.length > 0)
    .map((arm) => {
      const { trials: _trials, ...label } = arm;
      return { ...label, ...measure(arm) };
    });

/** Such as "65 of 100 calls failed (timeout: no reply within 10 s)". It quotes the first failure of the commonest kind. */
export function describeFailures(loads: LoadResult[]): string {
  const total = mergeCounts(loads);
  const [kind] = Object.entries(pickByPrefix(total.counts, 'failed:')).sort(([, a], [, b]) => b - a)[0] ?? [];
  const message = loads.map(({ firstFailures }) => firstFailures[kind as FailureKind]?.message).find(Boolean);
  return `${formatNumber(failedCalls(total))} of ${formatNumber(countCompletedCalls(total))} calls failed${kind ? ` (${[kind, message?.trim()].filter(Boolean).join(': ')})` : ''}`;
}

export const hasRateLimitedCalls = (counters: { counts: Counts }): boolean => count(counters, 'status:429') > 0;

/** The longest Retry-After that was given in seconds, or zero. */
export const getRetryAfterSeconds = ({ counts }: { counts: Counts }): number =>
  Math.max(0, ...Object.keys(pickByPrefix(counts, 'retry-after:')).map((seconds) => Number(seconds) || 0));
