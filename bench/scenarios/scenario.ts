import type { ScenarioAnalyser } from '../analysis/analysis.ts';
import type { Objectives, PhasePurpose, Tags } from '../core/records.ts';
import type { SPREADING_POLICIES } from '../fleet/balancers/balancer.ts';
import type { BalancerName } from '../fleet/balancers/index.ts';
import type { Fault } from '../fleet/faults.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Topology } from '../fleet/topology.ts';
import type { TrafficOptions } from '../generator/spec.ts';
import type { ArmLoad, TrialContext } from '../runner/experiment.ts';
import type { Workload } from '../workload/types.ts';

/** What the command line says. A scenario has its own default for whatever is missing. */
export interface Settings {
  full: boolean;
  objective: Objectives;
  replicas?: number[];
  ratePerSec?: number;
  durationMs?: number;
  /** Set by --timeout, or from the trial call to a user's server. */
  timeoutMs?: number;
  givenTimeoutMs?: number;
  /** How long each entry of the user's workload took in its trial call. */
  trialCallsMs?: number[];
  /** For each capacity search. */
  budgetMs?: number;
  /** Arrivals per second that one replica of the user's server serves with room to spare. */
  safeRatePerSec?: number;
  onSessionLost?: TrafficOptions['onSessionLost'];
  /** Replaces round-robin in every fleet. */
  routing?: (typeof SPREADING_POLICIES)[number];
  /** Those that work here, or the one that --balancer names. */
  balancers?: BalancerName[];
  /** The user's own calls, which replace the scenario's. */
  workload?: Workload;
  isReference: boolean;
}

export interface Arm<Factors extends Tags = Tags, PhaseName extends string = string> {
  name: string;
  /** Matches the arm across saved runs. By default it follows from the name, so give the old one when the name changes. */
  id?: string;
  topology: Topology;
  load: ArmLoad;
  /** They run side by side. The load goes on until they have ended. */
  faults?: Fault[];
  /** Its factors: what sets it apart from the other arms, for `measure` to select by. */
  tags?: Factors;
  /** What its phases are for. By default that follows from the load and the faults. */
  purpose?: PhasePurpose;
  /** Calls per replica before anything is measured. */
  warmupCalls?: number;
  /** Trials by default, and with --full. An arm with none by default runs only with --full. */
  repeats?: [byDefault: number, full: number];
  /** Goes on warming the fleet with the arm's own calls until its rate stops rising. */
  warmsUntilSteady?: boolean;
  /** It needs the reference server's settings, so it cannot run on a user's. */
  referenceOnly?: boolean;
  /** It is set up as an operator would, so the user's thresholds apply to its main phase. */
  isGated?: boolean;
  /** Replaces the single measurement of `load` and `faults`. */
  procedure?(trial: Trial<PhaseName>): Promise<unknown>;
  /** The phase that the progress line tells of. By default the one named `main`, or else the last. */
  mainPhase?: PhaseName;
}

/** A started, warm fleet with its generators. */
export interface Trial<PhaseName extends string = string> extends TrialContext<PhaseName> {
  fleet: Fleet;
  settings: Settings;
}

/**
 * A command-line option that a scenario uses. `fleet-sizes` is --replicas as a list. `thresholds` gate its arms, and `objectives` are
 * thresholds that it searches for. `balancers` compares all that work here. `grace` is --grace and --pre-stop.
 */
export type ScenarioOption =
  | 'replicas'
  | 'fleet-sizes'
  | 'rate'
  | 'duration'
  | 'thresholds'
  | 'objectives'
  | 'budget'
  | 'routing'
  | 'balancers'
  | 'grace'
  | 'on-session-lost';

/** One question: what to run, what to measure, what to conclude and what to show. docs/architecture.md has an example. */
export interface Scenario<Factors extends Tags = Tags, PhaseName extends string = string, Measures = unknown>
  extends ScenarioAnalyser<Factors, PhaseName, Measures> {
  question: string;
  arms(settings: Settings): Arm<Factors, PhaseName>[];
  /** Whether it also runs with --server or --image, and with the workload flags. */
  takesOwnServer?: boolean;
  /** Any other option is refused. Without this list, all are accepted with a warning. */
  options?: ScenarioOption[];
  /** It has a fixed default rate, which a user's server may be too slow for. See `getArrivalRate`. */
  hasDefaultRate?: boolean;
  /** Its arms differ in routing, so --routing picks among them and changes none. */
  comparesRoutings?: boolean;

  /** Whether `run` with no names runs it. */
  runsByDefault?: boolean;
}

/** Gives a scenario its types. */
export const defineScenario = <Factors extends Tags, PhaseName extends string, Measures>(
  scenario: Scenario<Factors, PhaseName, Measures>,
): Scenario<Factors, PhaseName, Measures> => scenario;
