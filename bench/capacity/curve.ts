// Capacity as a function of replica count for one routing policy: simulated, and bounded by the measured fleets.
import { createRange } from '../core/lists.ts';
import { estimateCapacityFromTrials, getBracketUpperLimit, getFleetBracket } from './estimate.ts';
import type { ConfidenceBound, Routing } from './model.ts';
import type { Objective } from './objectives.ts';
import type { CapacityPredictor } from './predict.ts';
import type { ClientMix, MeasuredFleet, ReplicaProfile } from './profile.ts';

/** With skewed clients, this share of them makes half of the calls. */
const HEAVY_SHARE = 5 / 96;
const MIN_CLIENT_COUNT = 96;
const CLIENTS_PER_REPLICA = 12;
/** The busiest replica is sized for a load that random client placement exceeds with this probability. */
const EXCEEDANCE_PROBABILITY = 0.1;
/** A measured capacity significantly below this fraction of the lower-bound prediction indicates a shared bottleneck. */
const SHORTFALL_RATIO = 0.9;

export interface RoutingLayout {
  routing: Routing;
  clients: ClientMix;
}

/** Estimates the maximum number of heavy clients on one replica under uniform random placement. */
function estimateMaxHeavyClients(heavyClientCount: number, replicas: number): number {
  const mean = heavyClientCount / replicas;
  // Normal approximation to the binomial, with the sqrt(2 ln n) bound on the maximum of n samples.
  if (mean > 200) return Math.min(heavyClientCount, mean + Math.sqrt(2 * mean * Math.log(replicas / EXCEEDANCE_PROBABILITY)));
  let probability = (1 - 1 / replicas) ** heavyClientCount;
  let tailProbability = 1 - probability;
  let maxCount = 0;
  for (; maxCount < heavyClientCount && replicas * tailProbability > EXCEEDANCE_PROBABILITY; maxCount++) {
    probability *= (heavyClientCount - maxCount) / (maxCount + 1) / (replicas - 1);
    tailProbability -= probability;
  }
  return maxCount;
}

/** Sticky routing assigns clients round-robin and never rebalances them, so the busiest replica must meet the objective. */
export function estimateBusiestReplicaShare(replicas: number, mix: ClientMix, clients?: number): number {
  if (replicas === 1) return 1;
  if (mix === 'even') return clients ? Math.ceil(clients / replicas) / clients : 1 / replicas;
  const heavyClientCount = Math.max(1, Math.round(HEAVY_SHARE * (clients || Math.max(MIN_CLIENT_COUNT, CLIENTS_PER_REPLICA * replicas))));
  return estimateMaxHeavyClients(heavyClientCount, replicas) / heavyClientCount / 2 + 1 / replicas / 2;
}

export function predictFleetCapacity(
  predictor: CapacityPredictor,
  { routing, clients }: RoutingLayout,
  replicas: number,
  confidenceBound: ConfidenceBound,
  clientCount?: number,
): number {
  const perReplicaPerSec = predictor.perReplicaPerSec(routing, replicas, confidenceBound);
  return routing === 'sticky'
    ? perReplicaPerSec / estimateBusiestReplicaShare(replicas, clients, clientCount)
    : perReplicaPerSec * replicas;
}

/** Single-replica fleets are always included, since routing does not affect them. */
export const filterFleetsByLayout = ({ fleets }: ReplicaProfile, { routing, clients }: RoutingLayout): MeasuredFleet[] =>
  fleets
    .filter((fleet) => fleet.trials.length > 0 && (fleet.replicas === 1 || (fleet.routing === routing && fleet.clients === clients)))
    .sort((a, b) => a.replicas - b.replicas);

/** Returns the smallest measured fleet that is below the prediction. Skewed clients are excluded, since their placement is random. */
export function findFirstShortfall(
  subject: ReplicaProfile,
  objectives: Objective[],
  predictor: CapacityPredictor,
): MeasuredFleet | undefined {
  const isBelowPrediction = (fleet: MeasuredFleet): boolean => {
    const capacity = estimateCapacityFromTrials(fleet, objectives);
    const maxPerSec = capacity.bound === 'measured' ? capacity.range[1] : capacity.bound === 'unknown' ? capacity.atMostPerSec : undefined;
    return maxPerSec !== undefined && maxPerSec < SHORTFALL_RATIO * predictFleetCapacity(predictor, fleet, fleet.replicas, 'cautious');
  };
  const measuredFleets = subject.fleets.filter(({ replicas, clients }) => replicas > 1 && clients === 'even');
  return measuredFleets.sort((a, b) => a.replicas - b.replicas).find(isBelowPrediction);
}

/** Capacity in calls per second, or zero if unknown. It never decreases when the objectives are relaxed. */
export type CapacityCurve = (replicas: number, confidenceBound: ConfidenceBound) => number;

/** Uses the model below `modelledBelow` replicas, and linear interpolation between measured fleets from that size up. */
export function createCapacityCurve(
  subject: ReplicaProfile,
  layout: RoutingLayout,
  objectives: Objective[],
  predictor: CapacityPredictor | undefined,
  modelledBelow: number,
  clientCount?: number,
): CapacityCurve {
  const measured = filterFleetsByLayout(subject, layout).map((fleet) => ({
    replicas: fleet.replicas,
    bracket: getFleetBracket(fleet, objectives),
  }));

  function interpolateCapacity(replicas: number, confidenceBound: ConfidenceBound): number {
    const points = measured.map(({ replicas: size, bracket }) => ({
      size,
      perSec: confidenceBound === 'cautious' ? bracket.passedPerSec : bracket.likelyPassedPerSec,
    }));
    const lines = createRange(points.length).map((index) => {
      const [from, to] = [points[index], points[index + 1] ?? points[index]] as [(typeof points)[number], (typeof points)[number]];
      if (replicas < from.size) return 0;
      return replicas >= to.size ? from.perSec : from.perSec + ((to.perSec - from.perSec) * (replicas - from.size)) / (to.size - from.size);
    });
    return Math.max(0, ...lines);
  }

  return (replicas, confidenceBound) => {
    if (!predictor || replicas >= modelledBelow) return interpolateCapacity(replicas, confidenceBound);
    // Clamp the prediction between the measured capacities of smaller and larger fleets.
    const maxPerSec = Math.min(
      ...measured.flatMap((fleet) => (fleet.replicas >= replicas ? getBracketUpperLimit(fleet.bracket, confidenceBound) : [])),
    );
    const minPerSec = Math.max(0, ...measured.flatMap((fleet) => (fleet.replicas <= replicas ? fleet.bracket.passedPerSec : [])));
    return Math.max(minPerSec, Math.min(maxPerSec, predictFleetCapacity(predictor, layout, replicas, confidenceBound, clientCount)));
  };
}
