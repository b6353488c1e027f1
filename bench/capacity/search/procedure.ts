// Runs the capacity search as the procedure of a trial.

import { setTimeout as sleep } from 'node:timers/promises';
import { formatCount, formatDuration, formatNumber } from '../../core/format.ts';
import { getOwnValue } from '../../core/lists.ts';
import { describeProblem } from '../../core/problem.ts';
import type { Objectives, Phase } from '../../core/records.ts';
import { failedCalls, goodputPerSec, mergeHistograms } from '../../metrics/calls.ts';
import type { ProbedTarget, ProgressReporter, TrialContext, TrialPlan } from '../../runner/experiment.ts';
import { BusyHostSampler } from '../../runner/host.ts';
import type { SearchPhase } from '../fit.ts';
import { SEARCH_PHASE_LABELS } from '../fit.ts';
import { getBaseToolName, parseObjectives } from '../objectives.ts';
import { getIsolatedTool } from '../resources.ts';
import { selectValidPhases } from '../valid-phases.ts';
import type { SearchDriver, SearchOptions } from './driver.ts';
import { getWorkloadToolShares, numberRepeatedTools } from './mix.ts';
import { searchServerCapacity } from './server-search.ts';

/** Long, so that a search sees how slow calls are and does not cut them off. */
export const SEARCH_TIMEOUT_MS = 30_000;
/** Each phase opens their sessions anew, so they are few. */
const SEARCH_CLIENT_COUNT = 20;
const RESTART_GRACE_MS = 1000;
const LOW_LOAD_PHASES: SearchPhase[] = ['alone', 'slow tools', 'first use', 'repeat', 'control', 'checkpoint', 'recovery'];

export const ONE_REPLICA: SearchOptions['fleet'] = { routing: 'round-robin', clients: 'even', replicas: 1 };

export const createSearchDriver = ({ measure, signal }: TrialContext<SearchPhase>, host?: BusyHostSampler): SearchDriver => ({
  measure: (name, load, values = {}) =>
    measure(name, load, {
      purpose: LOW_LOAD_PHASES.includes(name) ? 'latency' : 'capacity',
      skipsUsage: name !== 'saturation',
      async sample(originEpochMs) {
        const busyIntervals = host?.getBusyIntervalsMs(originEpochMs) ?? [];
        return { ...values, ...Object.fromEntries(busyIntervals.map(([fromMs, toMs]) => [`busy:${fromMs}`, toMs])) };
      },
    }),
  sleep: (durationMs) => sleep(durationMs, undefined, { signal }),
  nowMs: () => performance.now(),
  isHostBusy: host && (() => host.isBusy),
});

export interface SearchRequest extends Pick<SearchOptions, 'workload' | 'deadlineMs' | 'maxPerSec'> {
  objective: Objectives;
  timeoutMs: number;
  generatorCount?: number;
  /** Ends with a trial at the advised rate. */
  confirms?: boolean;
}

/** The search on one replica, or on whatever stands behind a URL. */
export function createSearchTrial(arm: string, target: ProbedTarget, request: SearchRequest, reporter: ProgressReporter): TrialPlan {
  const { objective, timeoutMs, generatorCount = 1, confirms = false } = request;
  const { trialCallsMs, listing = {}, baselines: preflightBaselines = {} } = target.preflight ?? {};
  const workload = numberRepeatedTools(request.workload);
  const baselines = Object.keys(getWorkloadToolShares(workload)).flatMap((name) => {
    const baseline = getOwnValue(preflightBaselines, getBaseToolName(name));
    return baseline ? [[name, baseline]] : [];
  });
  const readOnlyTools = Object.keys(listing).filter((name) => listing[name]?.isReadOnly);
  const options = { ...request, workload, objectives: parseObjectives(objective), fleet: ONE_REPLICA, trialCallsMs, readOnlyTools };
  const clients = Math.max(SEARCH_CLIENT_COUNT, generatorCount);
  return {
    arm,
    target,
    load: { workload, baselines: Object.fromEntries(baselines), concurrency: 1, durationMs: 1000, timeoutMs, clients },
    async procedure(trial) {
      const { fleet } = trial;
      reporter.status(`searching, with a timeout of ${formatDuration(timeoutMs)} for each call (--timeout changes it)`);
      using host = new BusyHostSampler();
      const baseDriver = createSearchDriver(trial, host);
      const driver: SearchDriver = {
        ...baseDriver,
        async measure(...parameters) {
          const phase = await baseDriver.measure(...parameters);
          reporter.line(describePhase(phase));
          return phase;
        },
        hasDataWrapped: () => trial.getUsedRowCount() > (workload.rows?.length ?? Number.POSITIVE_INFINITY),
        restart: fleet && (() => fleet.replace(fleet.replica(0), RESTART_GRACE_MS)),
      };
      await searchServerCapacity(driver, { ...options, isLive: !fleet }, confirms);
    },
  };
}

/** A phase of a search, in one line. */
function describePhase(phase: Phase): string {
  const { name, load, values } = phase;
  const {
    problems,
    values: { removedMs },
  } = selectValidPhases([phase])[0] as Phase;
  const tool = getIsolatedTool(phase);
  const label = `${SEARCH_PHASE_LABELS[name as SearchPhase]}${tool ? ` of ${tool}` : ''}${values.isRepeat ? ', repeated' : ''}`;
  const pace = load.concurrency ? formatCount(load.concurrency, 'client') : 'open loop';
  const { p50, p99 } = mergeHistograms([load]).getPercentiles();
  const figures = [
    `${formatNumber(goodputPerSec(load))} calls/s`,
    p50 !== null && `p50 ${formatDuration(p50)}`,
    p99 !== null && `p99 ${formatDuration(p99)}`,
    failedCalls(load) > 0 && `${formatNumber(failedCalls(load))} failed`,
  ];
  return [
    `${label}, ${pace}, ${formatDuration(load.durationMs)}: ${figures.filter(Boolean).join(', ')}`,
    ...(removedMs ? [`${formatDuration(removedMs)} are excluded, because the host was busy`] : []),
    ...problems.map(describeProblem),
  ].join('; ');
}
