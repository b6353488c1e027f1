// Predicts a fleet's capacity from the replica model.
import { drawSimulationSamples, SIMULATED_CALL_COUNT, type SimulationSamples } from './draws.ts';
import { BOUND_SIGNS, type ConfidenceBound, type ReplicaModel, type Routing } from './model.ts';
import { isToolCovered, type Objective } from './objectives.ts';
import { MAX_SIMULATED_REPLICAS, type SimulatedFleet, simulateLatencies } from './simulate.ts';

export const BISECTION_STEPS = 8;
/** Above this utilization, a queue takes longer to reach steady state than any simulation or trial lasts. */
const MAX_UTILIZATION = 0.985;
/** Relative error from simulation noise and the bisection's resolution. */
export const SIMULATION_ERROR = 0.015;

export interface CapacityPrediction {
  perReplicaPerSec: number;
  /** Undefined if the replica saturates before any objective fails. */
  limitedBy?: Objective;
}

/** Returns the latencies of the simulated calls that `objective` applies to. */
export function filterLatenciesByObjective(
  objective: Objective,
  { tools }: ReplicaModel,
  { tool }: SimulationSamples,
  latenciesMs: Float32Array,
  from = 0,
): Float32Array {
  const isCovered = tools.map(({ name }) => isToolCovered(objective, name));
  return objective.tool === undefined ? latenciesMs : latenciesMs.filter((_, call) => isCovered[tool[from + call] as number]);
}

/** Caches simulation results for one model and one set of objectives. */
export class CapacityPredictor {
  readonly #draws = new Map<ConfidenceBound, SimulationSamples>();
  readonly #predictions = new Map<string, CapacityPrediction>();

  constructor(
    private readonly model: ReplicaModel,
    private readonly objectives: Objective[],
    private readonly callCount = SIMULATED_CALL_COUNT,
  ) {}

  /** Simulates fleet sizes that are powers of two, and interpolates linearly in log2(replicas) between them. */
  perReplicaPerSec(routing: Routing, replicas: number, confidenceBound: ConfidenceBound): number {
    const power = Math.log2(Math.min(replicas, MAX_SIMULATED_REPLICAS[routing]));
    const [smaller, larger] = [Math.floor(power), Math.ceil(power)].map(
      (exponent) => this.predictCapacity({ routing, replicas: 2 ** exponent }, confidenceBound).perReplicaPerSec,
    );
    return (smaller as number) + ((larger as number) - (smaller as number)) * (power % 1);
  }

  predictCapacity(fleet: SimulatedFleet, confidenceBound: ConfidenceBound): CapacityPrediction {
    const key = `${confidenceBound} ${fleet.replicas === 1 ? 1 : `${fleet.replicas} ${fleet.routing}`}`;
    const prediction = this.#predictions.get(key) ?? this.#bisectCapacity(fleet, confidenceBound);
    this.#predictions.set(key, prediction);
    return prediction;
  }

  /** The bisection's midpoints do not depend on the objectives, so relaxing them never lowers the result. */
  #bisectCapacity(fleet: SimulatedFleet, confidenceBound: ConfidenceBound): CapacityPrediction {
    const draws = this.#draws.get(confidenceBound) ?? drawSimulationSamples(this.model, confidenceBound, this.callCount);
    this.#draws.set(confidenceBound, draws);
    let [passedPerSec, failedPerSec] = [0, MAX_UTILIZATION * draws.maxPerSec];
    let limitedBy: Objective | undefined;
    for (let step = 0; step < BISECTION_STEPS; step++) {
      const ratePerSec = (passedPerSec + failedPerSec) / 2;
      const latenciesMs = simulateLatencies(draws, fleet, ratePerSec);
      const violated = this.objectives.find((objective) => this.#isViolated(objective, draws, latenciesMs));
      if (violated) [failedPerSec, limitedBy] = [ratePerSec, violated];
      else passedPerSec = ratePerSec;
    }
    return { perReplicaPerSec: passedPerSec * (1 + BOUND_SIGNS[confidenceBound] * SIMULATION_ERROR), limitedBy };
  }

  #isViolated(objective: Objective, { tool }: SimulationSamples, latenciesMs: Float32Array): boolean {
    const isCovered = Uint8Array.from(this.model.tools, ({ name }) => Number(isToolCovered(objective, name)));
    const limitMs = objective.limitMs ?? Number.MAX_VALUE;
    let [calls, violationCount] = [0, 0];
    for (let call = 0; call < tool.length; call++) {
      const increment = isCovered[tool[call] as number] as number;
      calls += increment;
      if ((latenciesMs[call] as number) > limitMs) violationCount += increment;
    }
    return violationCount > objective.allowedShare * calls;
  }
}
