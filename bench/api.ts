// What a scenario in a user's own file may import from 'mcpscale'.
export type { Analyse, Section, Section as Analysis } from './analysis/analysis.ts';
export { bars, byPercentile, timeline } from './analysis/charts.ts';
export type { Claim } from './analysis/claims.ts';
export type { Chart, Table } from './analysis/content.ts';
export { finding, table } from './analysis/findings.ts';
export type { ArmRecord, LoadResult, Phase } from './core/records.ts';
export { at, type Fault, freeze, impair, inTurn, kill, rollingRestart, scaleIn, scaleOut } from './fleet/faults.ts';
export type { Topology } from './fleet/topology.ts';
export { allOf, anyOf, atLeast, atMost, forEach, noneFail, orOnlyIf, shareAtLeast, shareAtMost } from './judging/rules.ts';
export {
  armsWith,
  armWith,
  completionsOf,
  count,
  failedCalls,
  failedShare,
  failuresOf,
  goodputPerSec,
  meanOf,
  phasesOf,
  quantileOf,
  rowsOf,
} from './metrics/calls.ts';
export { cpuSamples } from './metrics/cost.ts';
export { disruptionOf } from './metrics/disruption.ts';
export { derive, type Measured } from './metrics/measured.ts';
export { meanOver, pairedChange, quantileOver, samplesOf, shareOver, totalOver, typical } from './metrics/samples.ts';
export { type Arm, defineScenario, type Scenario, type Settings, type Trial } from './scenarios/scenario.ts';
export { stateless, sticky } from './scenarios/shared.ts';
export { conversation, type Step, type Workload } from './workload/types.ts';
