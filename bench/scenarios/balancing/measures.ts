import { getBisectionSamples } from '../../capacity/bisected.ts';
import type { Routing } from '../../capacity/model.ts';
import { Histogram } from '../../core/histogram.ts';
import type { ArmRecord, LoadResult, RunInfo } from '../../core/records.ts';
import { failuresOf, getQuantileWithFailuresMs } from '../../metrics/calls.ts';
import { derive } from '../../metrics/measured.ts';
import { pairedChange, type Samples, samplesOf, shareOver, typical } from '../../metrics/samples.ts';
import { BALANCING_POLICIES, type BalancingFactors, type BalancingPhaseName, getBalancingObjectives } from './arms.ts';

type RecordedArm = ArmRecord<BalancingFactors, BalancingPhaseName>;

const selectCommonLoadPhases = (arm: RecordedArm, routing: Routing): RecordedArm => ({
  ...arm,
  trials: arm.trials.map((trial) => ({ ...trial, phases: trial.phases.filter(({ name }) => name === routing).slice(0, 1) })),
});

/** The p90 of the tool with the lowest median. For the long-tailed reference tool this is also a fast call, since 95% are fast. */
function getFastestToolP90Ms(load: LoadResult): number {
  const tools = Object.values(load.tools).flatMap(({ latency }) => (latency.buckets.length > 0 ? Histogram.merge([latency]) : []));
  return tools.sort((a, b) => a.getQuantileMs(0.5) - b.getQuantileMs(0.5))[0]?.getQuantileMs(0.9) ?? Number.NaN;
}

function computeRoutingMetrics(arm: RecordedArm, routing: Routing, run: RunInfo) {
  const commonLoadArm = selectCommonLoadPhases(arm, routing);
  const collectSamples = (read: (load: LoadResult) => number): Samples => samplesOf(commonLoadArm, routing, read);
  return {
    routing,
    ratePerSec: typical(collectSamples((load) => load.ratePerSec ?? Number.NaN)),
    failed: shareOver(commonLoadArm, routing, failuresOf),
    p50Ms: typical(collectSamples((load) => getQuantileWithFailuresMs(load, 0.5))),
    p99Ms: typical(collectSamples((load) => getQuantileWithFailuresMs(load, 0.99))),
    quickP90Ms: collectSamples(getFastestToolP90Ms),
    capacityPerSec: getBisectionSamples(arm, routing, getBalancingObjectives(arm.tags, run.objective)),
  };
}

function computeFleetMetrics(arm: RecordedArm, run: RunInfo) {
  const routings = BALANCING_POLICIES.map((routing) => computeRoutingMetrics(arm, routing, run));
  const [roundRobin, leastConn] = routings as [(typeof routings)[number], (typeof routings)[number]];
  const latencyChange = pairedChange(roundRobin.quickP90Ms, leastConn.quickP90Ms).relative;
  const { trials: _trials, ...label } = arm;
  return {
    ...label,
    objectives: getBalancingObjectives(arm.tags, run.objective),
    routings: routings.map((routing) => ({
      ...routing,
      quickP90Ms: typical(routing.quickP90Ms),
      capacityPerSec: typical(routing.capacityPerSec),
    })),
    capacityGain: pairedChange(roundRobin.capacityPerSec, leastConn.capacityPerSec).relative,
    latencyCut: derive({ waitCut: latencyChange }, (values) => -values.waitCut),
  };
}

export function computeBalancingMeasures(arms: RecordedArm[], run: RunInfo) {
  const fleets = arms.filter(({ trials }) => trials.length > 0).map((arm) => computeFleetMetrics(arm, run));
  // One replica has nothing to balance.
  const primaryFleets = fleets.filter(({ tags, replicas }) => replicas > 1 && tags.balancer === fleets[0]?.tags.balancer);
  return {
    fleets,
    capacityGains: primaryFleets.map(({ capacityGain }) => capacityGain),
    latencyCuts: primaryFleets.map(({ latencyCut }) => latencyCut),
  };
}

export type BalancingMeasures = ReturnType<typeof computeBalancingMeasures>;
