// Computes the replica count for a target rate. Used by both the CLI and the report's planner panel.
import type { Protocol } from '../core/records.ts';
import {
  type CapacityCurve,
  createCapacityCurve,
  estimateBusiestReplicaShare,
  filterFleetsByLayout,
  findFirstShortfall,
  type RoutingLayout,
} from './curve.ts';
import { concludeCapacity, findInvalidCapacity } from './estimate.ts';
import { findUnreachableObjective, type UnreachableObjective } from './light-load.ts';
import type { ConfidenceBound } from './model.ts';
import { type Objective, parseObjectives } from './objectives.ts';
import type { CapacityPredictor } from './predict.ts';
import { createPredictor, type MeasuredFleet, type PlanningData, type ReplicaProfile } from './profile.ts';
import { evaluateTrial, isPassingVerdict } from './trials.ts';

const UNUSABLE_BASES = ['invalid', 'host-limited', 'unconfirmed'] as const;
export const MAX_REPLICAS = 2 ** 17;
const HOURS_PER_MONTH = 730;
export const ROUTING_LABELS = {
  'round-robin': 'round-robin',
  'least-conn': 'least connections',
  'two-choices': 'two random choices',
  sticky: 'sticky',
};

export interface PlanRequest {
  ratePerSec: number;
  /** Replicas that may be down. */
  spare: number;
  /** The fleet is spread evenly over this many zones, and one of them may be down. */
  zones?: number;
  /** Restricts the plans to this routing policy. */
  routing?: RoutingLayout['routing'];
  clients?: number;
  pricePerReplicaHour?: number;
}

/** The source of replica counts beyond the measured fleet sizes. */
export type PlanBasis =
  | { kind: 'model' }
  /** No limit was found, so each replica's capacity is taken as the highest rate tested. */
  | { kind: 'at-least' }
  | { kind: 'shortfall'; fleet: MeasuredFleet }
  /** The model only interpolates between the trials, so each replica's capacity is taken as the confirmed rate. */
  | { kind: 'confirmed' }
  | { kind: 'model-missed' | 'no-model' | 'rate-limit' }
  /** The run has no capacity to divide by. */
  | { kind: (typeof UNUSABLE_BASES)[number] };

export interface FleetSizing {
  /** Replicas to deploy, including spares, based on the lower bound of capacity. */
  replicas: number;
  range: [number, number];
  /** Replicas that remain when the spares or one zone are down. */
  serving: number;
  /** Lower bound on the capacity of the `serving` replicas. */
  capacityPerSec: number;
  loadPerReplicaPerSec: number;
  loadWithSparesDownPerSec: number;
  memoryBytes?: number;
  monthlyCost?: number;
}

export type Plan = RoutingLayout & {
  name: string;
  protocol: Protocol;
  subject: string;
  basis: PlanBasis['kind'];
  extrapolated: boolean;
} & (
    | ({ status: 'planned' } & FleetSizing)
    | { status: 'none-will-do'; replicas: null; obstacle?: UnreachableObjective }
    /** `mostPerSec` is the highest rate that the measurements support. */
    | { status: 'not-measured'; replicas: null; mostPerSec: number }
  );

function listRoutingLayouts({ isInterchangeable, protocol, fleets }: ReplicaProfile): RoutingLayout[] {
  const wasSkewed = fleets.some(({ routing, clients }) => routing === 'round-robin' && clients === 'skewed');
  const balanced: RoutingLayout[] = [
    { routing: 'round-robin', clients: 'even' },
    ...(wasSkewed ? [{ routing: 'round-robin', clients: 'skewed' } as const] : []),
    { routing: 'least-conn', clients: 'even' },
    ...(fleets.some(({ routing }) => routing === 'two-choices') ? [{ routing: 'two-choices', clients: 'even' } as const] : []),
  ];
  const sticky: RoutingLayout[] = [
    { routing: 'sticky', clients: 'even' },
    { routing: 'sticky', clients: 'skewed' },
  ];
  // Sessions in a shared store exist so that routing need not be sticky.
  return [...(isInterchangeable ? balanced : []), ...(isInterchangeable && protocol === 'session' ? [] : sticky)];
}

export function formatLayoutName({ name }: Pick<ReplicaProfile, 'name'>, { routing, clients }: RoutingLayout): string {
  const isImplied = routing === 'round-robin' && name.endsWith('Redis');
  return [name, !isImplied && ROUTING_LABELS[routing], clients === 'skewed' && 'skewed clients'].filter(Boolean).join(', ');
}

/** Binary search over a fixed range, so a higher `ratePerSec` never yields fewer replicas. */
function findMinReplicas(
  curve: CapacityCurve,
  ratePerSec: number,
  confidenceBound: ConfidenceBound,
  maxReplicas: number,
): number | undefined {
  if (curve(maxReplicas, confidenceBound) < ratePerSec) return undefined;
  let [insufficient, sufficient] = [0, maxReplicas];
  while (sufficient - insufficient > 1) {
    const middle = (insufficient + sufficient) >> 1;
    if (curve(middle, confidenceBound) >= ratePerSec) sufficient = middle;
    else insufficient = middle;
  }
  return sufficient;
}

const addSpareReplicas = (serving: number, { spare, zones }: PlanRequest): number =>
  zones ? zones * Math.ceil(serving / (zones - 1)) : serving + spare;

function computeSizing(subject: ReplicaProfile, curve: CapacityCurve, request: PlanRequest, maxReplicas: number): FleetSizing | undefined {
  const { ratePerSec, spare, zones, clients, pricePerReplicaHour } = request;
  const needed = findMinReplicas(curve, ratePerSec, 'cautious', maxReplicas);
  if (needed === undefined) return undefined;
  const replicas = addSpareReplicas(needed, request);
  const serving = zones ? replicas - replicas / zones : replicas - spare;
  const { replicaBytes, protocol, bytesPerClient = protocol === 'session' ? undefined : 0 } = subject;
  return {
    replicas,
    range: [addSpareReplicas(Math.min(needed, findMinReplicas(curve, ratePerSec, 'hopeful', maxReplicas) ?? needed), request), replicas],
    serving,
    capacityPerSec: curve(Math.min(serving, maxReplicas), 'cautious'),
    loadPerReplicaPerSec: ratePerSec / replicas,
    loadWithSparesDownPerSec: ratePerSec / serving,
    memoryBytes:
      clients === undefined || replicaBytes === undefined || bytesPerClient === undefined
        ? undefined
        : replicas * replicaBytes + clients * bytesPerClient,
    monthlyCost: pricePerReplicaHour === undefined ? undefined : replicas * pricePerReplicaHour * HOURS_PER_MONTH,
  };
}

/** Uses the run's `searchObjectives`, so that the basis does not depend on the objectives of a plan. */
export function getPlanBasis(
  subject: ReplicaProfile,
  searchObjectives: Objective[],
  predictor = createPredictor(subject, searchObjectives),
): PlanBasis {
  const [only, ...others] = subject.fleets;
  const capacity = only?.replicas === 1 && others.length === 0 ? concludeCapacity(subject, only, searchObjectives) : undefined;
  if (findInvalidCapacity(subject.diagnoses)) return { kind: 'invalid' };
  if (capacity && capacity.bound !== 'measured' && only?.isGeneratorOrHostLimited) return { kind: 'host-limited' };
  if (subject.isCalibrated !== undefined && !subject.confirmation) return { kind: 'unconfirmed' };
  if (subject.diagnoses.some(({ id }) => id === 'rate-limit')) return { kind: 'rate-limit' };
  if (predictor) {
    const fleet = findFirstShortfall(subject, searchObjectives, predictor);
    return fleet ? { kind: 'shortfall', fleet } : { kind: 'model' };
  }
  if (subject.isCalibrated) return { kind: 'confirmed' };
  if (subject.check) return { kind: 'model-missed' };
  return { kind: capacity?.bound === 'at-least' ? 'at-least' : 'no-model' };
}

/** Returns a planner for `objectives`. Simulation results are cached across requests. */
export function createPlanner(planning: PlanningData, objectives: Objective[]): (request: PlanRequest) => Plan[] {
  const searchObjectives = parseObjectives(planning.objectives);
  const hasSameObjectives = JSON.stringify(searchObjectives) === JSON.stringify(objectives);
  const subjects = planning.subjects.map((subject) => {
    const predictor = createPredictor(subject, objectives);
    const basis = getPlanBasis(subject, searchObjectives, hasSameObjectives ? predictor : undefined);
    const obstacle = basis.kind === 'invalid' ? undefined : findUnreachableObjective(objectives, subject.serviceTimes);
    const searchPredictor = hasSameObjectives ? predictor : createPredictor(subject, searchObjectives);
    return { subject, predictor, basis, obstacle, applyConfirmation: createConfirmationBound(subject, objectives, searchPredictor) };
  });

  function createPlan(
    { subject, basis, predictor, obstacle, applyConfirmation }: (typeof subjects)[number],
    layout: RoutingLayout,
    request: PlanRequest,
  ): Plan {
    const commonFields = {
      name: formatLayoutName(subject, layout),
      protocol: subject.protocol,
      subject: subject.name,
      ...layout,
      basis: basis.kind,
      extrapolated: false,
    };
    if (obstacle) return { ...commonFields, status: 'none-will-do', replicas: null, obstacle };
    if (UNUSABLE_BASES.some((kind) => kind === basis.kind))
      return { ...commonFields, status: 'not-measured', replicas: null, mostPerSec: 0 };
    const largestMeasured = filterFleetsByLayout(subject, layout).at(-1)?.replicas ?? 0;
    const modelledBelow = basis.kind === 'shortfall' ? basis.fleet.replicas : Number.POSITIVE_INFINITY;
    const baseCurve = applyConfirmation(createCapacityCurve(subject, layout, objectives, predictor, modelledBelow, request.clients));
    const isLinear = basis.kind === 'at-least' || basis.kind === 'confirmed';
    const curve = isLinear ? scaleLinearly(baseCurve, layout, request.clients) : baseCurve;
    const extrapolates = basis.kind === 'model' || isLinear;
    const maxReplicas = extrapolates ? MAX_REPLICAS : Math.max(1, largestMeasured, basis.kind === 'shortfall' ? modelledBelow - 1 : 0);
    const sizing = computeSizing(subject, curve, request, maxReplicas);
    if (sizing) return { ...commonFields, status: 'planned', ...sizing, extrapolated: sizing.serving > largestMeasured };
    const isInfeasible = basis.kind === 'model' && curve(maxReplicas, 'hopeful') < request.ratePerSec;
    if (isInfeasible) return { ...commonFields, status: 'none-will-do', replicas: null };
    return { ...commonFields, status: 'not-measured', replicas: null, mostPerSec: curve(maxReplicas, 'cautious') };
  }

  return (request) =>
    subjects.flatMap((entry) =>
      listRoutingLayouts(entry.subject)
        .filter(({ routing }) => routing === (request.routing ?? routing))
        .map((layout) => createPlan(entry, layout, request)),
    );
}

/** Moves a curve so that its lower bound for one replica is the confirmed rate. `searchPredictor` is for the run's own objectives. */
function createConfirmationBound(
  { confirmation }: ReplicaProfile,
  objectives: Objective[],
  searchPredictor: CapacityPredictor | undefined,
): (curve: CapacityCurve) => CapacityCurve {
  if (!confirmation) return (curve) => curve;
  const confirmedPerSec = isPassingVerdict(evaluateTrial(confirmation.trial, objectives).verdict) ? confirmation.perSec : 0;
  const factor = searchPredictor ? Math.min(1, confirmation.perSec / searchPredictor.perReplicaPerSec('sticky', 1, 'cautious')) : 1;
  return (curve) => (replicas, bound) => {
    const perSec = curve(replicas, bound);
    if (bound !== 'cautious') return Math.max(confirmedPerSec, perSec);
    return Math.max(confirmedPerSec, searchPredictor ? factor * perSec : Math.min(perSec, confirmation.perSec));
  };
}

function scaleLinearly(baseCurve: CapacityCurve, { routing, clients }: RoutingLayout, clientCount?: number): CapacityCurve {
  return (replicas, confidenceBound) =>
    baseCurve(1, confidenceBound) / (routing === 'sticky' ? estimateBusiestReplicaShare(replicas, clients, clientCount) : 1 / replicas);
}
