// A serializable profile of one replica type, built from a run. It is the only input of `plan` and the report's planner panel.
import { Histogram } from '../core/histogram.ts';
import { calculateMean, getOwnValue, removeDuplicates, sumValues } from '../core/lists.ts';
import type { ArmRecord, Objectives, Phase, Protocol, RunInfo, RunRecord } from '../core/records.ts';
import { mergeToolMetrics } from '../core/tool-metrics.ts';
import type { Diagnosis } from '../diagnose/diagnosis.ts';
import {
  countCallsByReplica,
  countCompletedCalls,
  describeFailures,
  failedCalls,
  getElapsedMs,
  hasRateLimitedCalls,
  isReplica,
  isUsablePhase,
  mergeCounts,
} from '../metrics/calls.ts';
import type { Confirmation } from './confirmation.ts';
import { findConfirmation } from './confirmation.ts';
import { diagnoseSearch, findRateLimitPerSec } from './diagnoses.ts';
import type { SearchPhase } from './fit.ts';
import { fitReplicaModel, getLoadsByPhaseName, getPhaseToolShares, isSheddingLoad } from './fit.ts';
import type { ServiceTimes } from './light-load.ts';
import type { ReplicaModel, Routing } from './model.ts';
import { type Objective, parseObjectives } from './objectives.ts';
import { fitPause } from './pauses.ts';
import { CapacityPredictor } from './predict.ts';
import { calibrateByReplay } from './replay.ts';
import { fitResourceModel, getIsolatedTool, selectMixPhases, selectToolPhases } from './resources.ts';
import { createRateTrial, type RateTrial } from './trials.ts';
import { selectValidPhases } from './valid-phases.ts';
import { calibrateModel, type ModelValidation, validateModel } from './validation.ts';

/** Above this host CPU utilization, contention between replicas adds latency. It does not apply to a single replica. */
const HOST_CONTENTION_SHARE = 0.75;
/** Above this utilization, a trial's variance is too high to validate the model. */
const MAX_VALIDATION_UTILIZATION = 0.92;

const MAX_CALIBRATING_TRIALS = 6;
/** With one slot, a slow call stops the server just as a pause does. */
const MIN_PAUSE_SLOTS = 1.6;
/** Saved as `values.searchVersion` by the search of one server, whose phases the fleet search lacks. */
export const SERVER_SEARCH_VERSION = 2;
/** If one of these is invalid, the search may have ended below the server's limit. */
const LIMIT_PHASES: string[] = ['alone', 'ramp', 'queue limit', 'saturation', 'own times', 'trial', 'confirmation'] satisfies SearchPhase[];

export type ClientMix = 'even' | 'skewed';

export interface MeasuredFleet {
  routing: Routing;
  clients: ClientMix;
  replicas: number;
  trials: RateTrial[];
  /** Closed-loop saturation throughput. Undefined if saturation was not reached. */
  saturatedPerSec?: number;
  /** True if the generator or the host saturated before the replicas. */
  isGeneratorOrHostLimited: boolean;
}

export interface FittedProfile {
  serviceTimes: ServiceTimes[];
  model?: ReplicaModel;
  /** Undefined if no trial was long enough to validate the model. */
  check?: ModelValidation;
  /** Set by the search of one server: whether the calibrated model reproduces its trials, even if `check` failed. */
  isCalibrated?: boolean;
}

export interface ReplicaProfile extends FittedProfile {
  /** Such as "stateless" or "sessions in Redis". */
  name: string;
  protocol: Protocol;
  /** Whether any replica can serve any call. */
  isInterchangeable: boolean;
  diagnoses: Diagnosis[];
  confirmation?: Confirmation;
  /** The most frequent failure in the last trials, or in any phase if there was no trial, such as "12 of 400 calls failed (timeout)". */
  failureText?: string;
  fleets: MeasuredFleet[];
  replicaBytes?: number;
  bytesPerClient?: number;
  /** For a URL target: the number of distinct replicas observed, or zero if no response identified its replica. */
  replicasBehindUrl?: number;
}

export interface PlanningData {
  /** The objectives of the run's capacity search. */
  objectives: Objectives;
  subjects: ReplicaProfile[];
}

export const hasHostContention = (phases: Phase[], replicas: number): boolean =>
  replicas > 1 && phases.some(({ name, hostBusyShare }) => name === 'saturation' && hostBusyShare > HOST_CONTENTION_SHARE);

export function summarizeFleet(phases: Phase[], fleetConfig: Pick<MeasuredFleet, 'routing' | 'clients' | 'replicas'>): MeasuredFleet {
  const isContended = hasHostContention(phases, fleetConfig.replicas);
  const saturated = isContended ? [] : getLoadsByPhaseName(selectMixPhases(phases), 'saturation').filter((load) => !isSheddingLoad(load));
  const saturatedPerSec = (1000 * countCompletedCalls(mergeCounts(saturated))) / sumValues(saturated.map((load) => getElapsedMs(load)));
  return {
    ...fleetConfig,
    trials: isContended ? [] : getLoadsByPhaseName(phases, 'trial', 'confirmation').map(createRateTrial),
    saturatedPerSec: findRateLimitPerSec(phases) ?? (saturatedPerSec || undefined),
    isGeneratorOrHostLimited: isContended || phases.some((phase) => LIMIT_PHASES.includes(phase.name) && !isUsablePhase(phase)),
  };
}

/** Estimates service times without a model, from the phases with concurrency 1. */
function getLightLoadServiceTimes(phases: Phase[]): ServiceTimes[] {
  const sequentialCalls = mergeToolMetrics(
    getLoadsByPhaseName(phases, 'alone', 'ramp', 'own times').filter(
      (load) => load.concurrency === 1 && !(isSheddingLoad(load) && load !== phases[0]?.load),
    ),
  );
  // Calls that a rate limit rejected would succeed at a lower rate.
  const isRateLimited = phases.some(({ load }) => hasRateLimitedCalls(load));
  const concurrentCalls = mergeToolMetrics(getLoadsByPhaseName(phases, 'slow tools'));
  return Object.entries(getPhaseToolShares(phases)).flatMap(([name, share]): ServiceTimes[] => {
    const calls = getOwnValue(sequentialCalls, name) ?? getOwnValue(concurrentCalls, name);
    return calls
      ? [{ name, share, ...calls, failed: isRateLimited ? 0 : calls.failed, mayHaveQueued: !getOwnValue(sequentialCalls, name) }]
      : [];
  });
}

/** By chance, 1 call in n + 1 exceeds the maximum of n baseline calls. Far more do if load slows a tool that uses no slot. */
function isSlowerThan({ latency }: Pick<ServiceTimes, 'latency'>, baseline: ServiceTimes): boolean {
  const [times, baselineTimes] = [Histogram.merge([latency]), Histogram.merge([baseline.latency])];
  return times.countAbove(baselineTimes.getQuantileMs(1)) / times.count > 3 / (baselineTimes.count + 1);
}

function getServiceTimes(model: ReplicaModel, lightLoadTimes: ServiceTimes[]): ServiceTimes[] {
  return model.tools.map((tool) => {
    const baseline = lightLoadTimes.find(({ name }) => name === tool.name);
    return { ...tool, mayHaveQueued: baseline && ((tool.usesSlot && baseline.mayHaveQueued) || isSlowerThan(tool, baseline)) };
  });
}

const isServerSearch = (phases: Phase[]): boolean => phases.some(({ values }) => values.searchVersion === SERVER_SEARCH_VERSION);

function fitServerProfile(phases: Phase[], objectives: Objective[]): FittedProfile {
  const lightLoadTimes = getLightLoadServiceTimes(phases);
  const isolatedTools = removeDuplicates(phases.flatMap((phase) => getIsolatedTool(phase) ?? []));
  const singleToolPhases =
    Object.keys(getPhaseToolShares(phases)).length === 1 ? [phases] : isolatedTools.map((name) => selectToolPhases(phases, name));
  const pauses = singleToolPhases.map((toolPhases) => {
    const isSerial = (fitReplicaModel(toolPhases, 1)?.slots ?? Number.POSITIVE_INFINITY) < MIN_PAUSE_SLOTS;
    return isSerial ? undefined : fitPause(getLoadsByPhaseName(toolPhases, 'ramp', 'saturation', 'own times', 'trial', 'confirmation'));
  });
  const pause = pauses.find(Boolean);
  const model = isolatedTools.length > 0 ? fitResourceModel(phases, pause) : fitReplicaModel(phases, 1, pause);
  if (!model || findRateLimitPerSec(phases) !== undefined) return { serviceTimes: lightLoadTimes, isCalibrated: false };
  const trials = getLoadsByPhaseName(phases, 'trial', 'confirmation').slice(-MAX_CALIBRATING_TRIALS);
  return { serviceTimes: getServiceTimes(model, lightLoadTimes), ...calibrateByReplay(model, trials, objectives) };
}

/** Derives service times, a queueing model and its validation from one fleet's valid phases. */
export function fitReplicaProfile(phases: Phase[], fleet: MeasuredFleet, objectives: Objective[]): FittedProfile {
  if (isServerSearch(phases)) return fitServerProfile(phases, objectives);
  const model = fleet.saturatedPerSec === undefined ? undefined : fitReplicaModel(phases, fleet.replicas);
  const lightLoadTimes = getLightLoadServiceTimes(phases);
  if (!model) return { serviceTimes: lightLoadTimes };
  const serviceTimes = getServiceTimes(model, lightLoadTimes);
  const testable = fleet.trials.filter(({ ratePerSec }) => ratePerSec <= MAX_VALIDATION_UTILIZATION * model.maxPerSec * fleet.replicas);
  // Probes are too short to test the model, so a search that has them is tested by its longest trials.
  const longestMs = Math.max(...testable.map(({ durationMs }) => durationMs));
  const validationTrials = !phases.some(({ values }) => values.isProbe)
    ? testable
    : testable.filter(({ durationMs }) => durationMs === longestMs);
  const check = validateModel(model, fleet, validationTrials, objectives);
  return { serviceTimes, check, model: check?.isMatch ? calibrateModel(model, fleet, testable.slice(-MAX_CALIBRATING_TRIALS)) : model };
}

/** Returns a predictor only if the model passed validation. */
export const createPredictor = (
  { model, check }: Pick<ReplicaProfile, 'model' | 'check'>,
  objectives: Objective[],
): CapacityPredictor | undefined => (model && check?.isMatch ? new CapacityPredictor(model, objectives) : undefined);

const computeMeanIfFinite = (values: (number | null | undefined)[]): number | undefined =>
  values.length > 0 && values.every(Number.isFinite) ? calculateMean(values as number[]) : undefined;

const getModelRouting = ({ routing }: ArmRecord): Routing =>
  routing === 'sticky' || routing === 'least-conn' || routing === 'two-choices' ? routing : 'round-robin';

const getValidPhases = ({ trials }: ArmRecord): Phase[] => trials.flatMap(({ phases }) => selectValidPhases(phases));

export const summarizeArmFleet = (arm: ArmRecord, phases = getValidPhases(arm)): MeasuredFleet =>
  summarizeFleet(phases, {
    routing: getModelRouting(arm),
    clients: arm.tags.clients === 'skewed' ? 'skewed' : 'even',
    replicas: arm.replicas,
  });

export const getProfileName = ({ protocol, tags }: ArmRecord): string =>
  `${protocol === 'session' ? 'sessions' : protocol}${tags.redis ? ' in Redis' : ''}`;

/** Builds one profile per replica type in `allArms`. Each model is fitted to the smallest fleet of its type. */
export function buildReplicaProfiles(
  allArms: ArmRecord[],
  objectives: Objective[],
  { isUrl = false, hasDataWrapped = false } = {},
): ReplicaProfile[] {
  const measuredArms = allArms.filter(({ trials }) => trials.length > 0);
  return removeDuplicates(measuredArms.map(getProfileName)).map((name) => {
    const arms = measuredArms.filter((arm) => getProfileName(arm) === name);
    const smallest = arms.reduce((smallestSoFar, arm) => (arm.replicas < smallestSoFar.replicas ? arm : smallestSoFar));
    const phases = getValidPhases(smallest);
    const fleets = arms.map((arm) => summarizeArmFleet(arm));
    const fitted = fitReplicaProfile(phases, fleets[arms.indexOf(smallest)] as MeasuredFleet, objectives);
    const trialLoads = getLoadsByPhaseName(phases, 'trial', 'confirmation');
    const failedLoads = (trialLoads.length > 0 ? trialLoads.slice(-2) : phases.map(({ load }) => load)).filter(
      (load) => failedCalls(load) > 0,
    );
    const saturatedUsage = phases.flatMap((phase) => (phase.name === 'saturation' ? Object.entries(phase.usage) : []));
    return {
      name,
      protocol: smallest.protocol,
      isInterchangeable: smallest.protocol !== 'session' || smallest.tags.redis === true,
      ...fitted,
      diagnoses: diagnoseSearch(phases, fitted.isCalibrated ? fitted.model : undefined, hasDataWrapped),
      confirmation: findConfirmation(phases, objectives),
      failureText: failedLoads.length > 0 ? describeFailures(failedLoads) : undefined,
      fleets,
      replicaBytes: computeMeanIfFinite(saturatedUsage.flatMap(([service, { memoryBytes }]) => (isReplica(service) ? [memoryBytes] : []))),
      bytesPerClient: computeMeanIfFinite(phases.flatMap((phase) => (phase.name === 'sessions' ? [phase.values.bytesPerClient] : []))),
      replicasBehindUrl: isUrl ? Object.keys(countCallsByReplica(mergeCounts(phases.map(({ load }) => load)))).length : undefined,
    };
  });
}

/** What `plan` and the report's panel work from. Undefined for a run with no capacity search. */
export function findPlanning(run: RunRecord): (PlanningData & { scenario: string }) | undefined {
  const searched = run.scenarios.find(
    ({ name, arms }) => ['capacity', 'scaling'].includes(name) && arms.some(({ trials }) => trials.length > 0),
  );
  return searched && { ...buildPlanningData(searched.arms, run), scenario: searched.name };
}

export const buildPlanningData = (arms: ArmRecord[], { objective, environment, dataWrap }: RunInfo): PlanningData => ({
  objectives: objective,
  subjects: buildReplicaProfiles(arms, parseObjectives(objective), {
    isUrl: environment.runtime === 'none',
    hasDataWrapped: dataWrap !== undefined,
  }),
});
