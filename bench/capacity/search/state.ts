import { isCausedByOwnLoad } from '../../core/problem.ts';
import type { Phase } from '../../core/records.ts';
import type { LoadOverrides, TrafficOptions } from '../../generator/spec.ts';
import {
  count,
  countCompletedCalls,
  getRetryAfterSeconds,
  hasRateLimitedCalls,
  isUsablePhase,
  mergeHistograms,
} from '../../metrics/calls.ts';
import type { Conversation, Workload } from '../../workload/types.ts';
import type { SearchPhase } from '../fit.ts';
import { isSheddingLoad } from '../fit.ts';
import type { FittedProfile, MeasuredFleet } from '../profile.ts';
import { fitReplicaProfile, summarizeFleet } from '../profile.ts';
import { selectToolPhases } from '../resources.ts';
import { createRateTrial, evaluateObjective, evaluateTrial, isPassingVerdict } from '../trials.ts';
import { selectValidPhases } from '../valid-phases.ts';
import type { SearchDriver, SearchOptions } from './driver.ts';
import { getCallsPerArrival } from './mix.ts';

/** A phase ends at this many failures, beyond those that the objectives allow. */
const MAX_FAILURE_COUNT = 20;
const BACKOFF_MS = { afterShedding: 500, afterRateLimit: 2000, max: 30_000 };
const MAX_REPEAT_COUNT = 4;
/** Two sampling intervals of the host, so that one lies wholly after the phase. */
const HOST_POLL_MS = 520;
const MAX_HOST_WAIT_MS = 15_000;
/** Later trials stay below a share of a rate that failed. The share falls with the factor by which the latency exceeded its limit. */
const STEP_DOWN = { maxShare: 0.96, maxShareAfterClearMiss: 0.92, minShare: 0.88, exponent: 0.25 };

export type ClosedLoopOptions = Partial<TrafficOptions> & {
  concurrency: number;
  durationMs: number;
  maxArrivals?: number;
  /** In calls per second, below --max-rate. */
  capPerSec?: number;
  values?: Record<string, number>;
};

export interface SearchHistory {
  /** The valid phases, in order. */
  phases: Phase[];
  /** Set once a repeat has shown that the search's own load fills the host. */
  isHostLimited: boolean;
  /** Time before the deadline that is kept for later stages. */
  reservedMs: number;
  budgetMs: number;
  /** Sends the closed loop that served the most calls again. */
  repeatBusiestLoad?(): Promise<Phase>;
  /** Runs after each phase, and may end the search by throwing. */
  afterPhase?(phase: Phase): Promise<void>;
}

/** The phases and the remaining time of one search. It repeats disturbed phases, and backs off when the server rejects calls. */
export class SearchState {
  #fitted: { phaseCount: number; profile: FittedProfile } | undefined;

  constructor(
    readonly driver: SearchDriver,
    readonly options: SearchOptions,
    readonly history: SearchHistory = { phases: [], isHostLimited: false, reservedMs: 0, budgetMs: options.deadlineMs - driver.nowMs() },
    /** Set for the part of a search that loads one tool by itself. */
    readonly isolatedTool?: string,
  ) {}

  isolateTool(name: string, mix: Conversation[]): SearchState {
    return new SearchState(this.driver, { ...this.options, workload: { ...this.options.workload, mix } }, this.history, name);
  }

  get phases(): Phase[] {
    return this.isolatedTool === undefined ? this.history.phases : selectToolPhases(this.history.phases, this.isolatedTool);
  }

  /** Less the time for which the slowest call may outlast a phase. */
  get remainingMs(): number {
    const unsaturated = this.history.phases.filter(({ name, load }) => !load.concurrency || name === 'alone' || name === 'slow tools');
    const slowestMs = mergeHistograms(unsaturated.map(({ load }) => load)).getQuantileMs(1) || 0;
    return this.options.deadlineMs - this.history.reservedMs - this.driver.nowMs() - slowestMs;
  }

  get fleet(): MeasuredFleet {
    return summarizeFleet(this.phases, this.options.fleet);
  }

  /** The highest rate that a further trial may have. */
  get ceilingPerSec(): number {
    const { objectives, maxPerSec = Number.POSITIVE_INFINITY } = this.options;
    const ceilings = this.phases.flatMap((phase) => {
      if (!phase.values.callsPerSec || !isUsablePhase(phase)) return [];
      const trial = createRateTrial(phase.load);
      const { verdict, missed } = evaluateTrial(trial, objectives);
      if (isPassingVerdict(verdict)) return [];
      // A model that matches has already accounted for a narrow miss in one of the trials that calibrated it.
      if (verdict === 'failed narrowly' && phase.name === 'trial' && this.fitProfile().check?.isMatch) return [];
      const latencyShare = missed?.limitMs ? missed.limitMs / evaluateObjective(trial, missed).quantileMs : 1;
      const maxShare = verdict === 'failed' ? STEP_DOWN.maxShareAfterClearMiss : STEP_DOWN.maxShare;
      return (
        Math.min(phase.values.callsPerSec, trial.ratePerSec) *
        Math.min(maxShare, Math.max(STEP_DOWN.minShare, latencyShare ** STEP_DOWN.exponent))
      );
    });
    return Math.min(maxPerSec, ...ceilings);
  }

  fitProfile(): FittedProfile {
    const { phases } = this;
    if (this.#fitted?.phaseCount !== phases.length)
      this.#fitted = { phaseCount: phases.length, profile: fitReplicaProfile(phases, this.fleet, this.options.objectives) };
    return this.#fitted.profile;
  }

  async runClosedLoop(name: SearchPhase, workload: Workload, { capPerSec, values, ...load }: ClosedLoopOptions): Promise<Phase> {
    const send = (phaseName: SearchPhase): Promise<Phase> =>
      this.#send(phaseName, { ...load, workload, clients: load.concurrency }, capPerSec, values);
    const mostServedCount = Math.max(0, ...this.history.phases.map((phase) => (phase.load.concurrency ? count(phase.load, 'ok') : 0)));
    const phase = await send(name);
    if (count(phase.load, 'ok') > mostServedCount) this.history.repeatBusiestLoad = () => send('warm-up');
    return phase;
  }

  runOpenLoop(name: SearchPhase, callsPerSec: number, durationMs: number, warmupMs: number, values = {}): Promise<Phase> {
    const { workload } = this.options;
    const load = { workload, ratePerSec: callsPerSec / getCallsPerArrival(workload), durationMs, warmupMs };
    return this.#send(name, load, undefined, { ...values, callsPerSec });
  }

  async #send(
    name: SearchPhase,
    load: LoadOverrides<TrafficOptions> & { workload: Workload; durationMs: number },
    capPerSec = Number.POSITIVE_INFINITY,
    phaseValues: Record<string, number> = {},
  ): Promise<Phase> {
    const { objectives, maxPerSec = Number.POSITIVE_INFINITY } = this.options;
    const limitPerSec = Math.min(maxPerSec, capPerSec);
    const previous = this.phases.at(-1)?.load;
    const expectedPerMs =
      (phaseValues.callsPerSec ?? 0) / 1000 || (previous ? countCompletedCalls(previous) / Math.max(1, previous.durationMs) : 0);
    const allowedFailureCount = expectedPerMs * load.durationMs * Math.min(...objectives.map(({ allowedShare }) => allowedShare));
    const limitedLoad = {
      maxPerSec: Number.isFinite(limitPerSec) ? limitPerSec / getCallsPerArrival(load.workload) : undefined,
      stopAfterFailures: Math.ceil(MAX_FAILURE_COUNT + 4 * allowedFailureCount),
      recordsSilence: true,
      ...load,
    };
    const values = {
      ...phaseValues,
      ...(this.history.isHostLimited && { isHostLimited: 1 }),
      ...(this.isolatedTool !== undefined && { [`isolated:${this.isolatedTool}`]: 1 }),
    };
    const measure = async (isRepeat: boolean): Promise<Phase> =>
      selectValidPhases([await this.driver.measure(name, limitedLoad, isRepeat ? { ...values, isRepeat: 1 } : values)])[0] as Phase;
    let phase = await measure(false);
    for (let repeatCount = 0; await this.#shouldRepeat(phase, repeatCount, load.durationMs); repeatCount++) phase = await measure(true);
    this.history.phases.push(phase);
    if (isSheddingLoad(phase.load) || hasRateLimitedCalls(phase.load)) await this.#backOff(phase);
    await this.history.afterPhase?.(phase);
    return phase;
  }

  /** Waits while other programs fill the host. A problem that persists on an idle host is the search's own load. */
  async #shouldRepeat(phase: Phase, repeatCount: number, durationMs: number): Promise<boolean> {
    const { history, driver } = this;
    // The repeat of a first use would be a cache hit.
    if (isUsablePhase(phase) || phase.name === 'warm-up' || phase.name === 'first use') return false;
    const hasTime = (): boolean => this.remainingMs + history.reservedMs / 2 > durationMs + HOST_POLL_MS;
    let pollCount = 0;
    if (driver.isHostBusy)
      do await driver.sleep(HOST_POLL_MS);
      while (driver.isHostBusy() && ++pollCount < MAX_HOST_WAIT_MS / HOST_POLL_MS && hasTime());
    if (pollCount > 0) return hasTime();
    // Replicas that fill the host's cores do so every time.
    if (this.options.fleet.replicas > 1 && !phase.problems.every(({ kind }) => kind === 'lag' || kind === 'late-start')) return false;
    const mayRepeat = repeatCount < (history.isHostLimited || phase.problems.some(isCausedByOwnLoad) ? 1 : MAX_REPEAT_COUNT);
    history.isHostLimited ||= !mayRepeat;
    return mayRepeat && hasTime();
  }

  async #backOff({ load }: Phase): Promise<void> {
    const retryAfterMs = 1000 * getRetryAfterSeconds(load);
    const delayMs = Math.max(retryAfterMs, hasRateLimitedCalls(load) ? BACKOFF_MS.afterRateLimit : BACKOFF_MS.afterShedding);
    await this.driver.sleep(Math.max(0, Math.min(delayMs, BACKOFF_MS.max, this.remainingMs)));
  }
}
