// CPU and bytes per call, from phases whose purpose is `cost`.

import { sumValues } from '../core/lists.ts';
import type { ArmRecord, LoadResult, Phase, Tags } from '../core/records.ts';
import { count, countCompletedCalls, failedShare, goodputPerSec } from './calls.ts';
import { createUnknownEstimate, type Measured, type UnknownEstimate } from './measured.ts';
import { MAX_CPU_UTILIZATION } from './problems.ts';
import { estimateConstant, type Samples, samplesOf } from './samples.ts';

/** Rejected calls also use CPU and bytes, so a higher failure ratio distorts the cost of a successful call. */
const MAX_FAILURE_RATIO = 0.01;

type OptionalArm<Name extends string> = ArmRecord<Tags, Name> | undefined;

const requireLowFailureRatio = (load: LoadResult, value: number): number | UnknownEstimate =>
  failedShare(load) <= MAX_FAILURE_RATIO ? value : createUnknownEstimate('calls-failed');

/** Includes the replicas and their dependencies, such as Redis or the token issuer. */
function getCpuUsPerCall(load: LoadResult, { usage }: Phase): number | UnknownEstimate {
  const cpuReadings = Object.entries(usage).flatMap(([name, { cpuUs }]) => (name === 'balancer' ? [] : [cpuUs]));
  const cpuUs = sumValues(cpuReadings.map((cpuReading) => cpuReading ?? 0));
  // A cpuUs of 0 means less than one kernel clock tick.
  return cpuReadings.includes(null) || cpuUs === 0
    ? createUnknownEstimate('no-reading')
    : requireLowFailureRatio(load, cpuUs / count(load, 'ok'));
}

export const cpuSamples = <Name extends string>(arm: OptionalArm<Name>, phase: NoInfer<Name>): Samples =>
  samplesOf(arm, phase, getCpuUsPerCall);

/** On a saturated host, a cost phase still has valid CPU and byte counts, but the host limits its rate. */
export const getPeakGoodputPerSec = (load: LoadResult, { hostBusyShare }: Phase): number | UnknownEstimate =>
  Math.max(hostBusyShare, load.generator.busiestCoreShare) > MAX_CPU_UTILIZATION ? createUnknownEstimate('marked') : goodputPerSec(load);

export const estimateBytesPerCall = <Name extends string>(
  arm: OptionalArm<Name>,
  phase: NoInfer<Name>,
  getBytes: (load: LoadResult) => number,
): Measured => estimateConstant(arm, phase, (load) => requireLowFailureRatio(load, getBytes(load) / countCompletedCalls(load)));
