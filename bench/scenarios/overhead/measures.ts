import type { ArmRecord, LoadResult, Phase, Protocol } from '../../core/records.ts';
import {
  armsWith,
  armWith,
  count,
  failuresOf,
  getCallsPerConversation,
  goodputPerSec,
  rowsOf,
  sumRequestBytes,
  sumWireBytes,
} from '../../metrics/calls.ts';
import { cpuSamples, estimateBytesPerCall, getPeakGoodputPerSec } from '../../metrics/cost.ts';
import { derive, type Measured } from '../../metrics/measured.ts';
import { MAX_CPU_UTILIZATION } from '../../metrics/problems.ts';
import { estimateConstant, meanOver, pairedChange, quantileOver, samplesOf, shareOver, typical } from '../../metrics/samples.ts';
import type { OverheadFactors, OverheadPhaseName } from './arms.ts';

type RecordedArm = ArmRecord<OverheadFactors, OverheadPhaseName> | undefined;

/** autocannon's peak rate divided by mcpscale's, on the same process. Undefined if autocannon was itself CPU-bound. */
function computeAutocannonRatio(load: LoadResult, { values: { autocannonPerSec, autocannonCoreShare = 0 } }: Phase): number | undefined {
  return autocannonPerSec === undefined || autocannonCoreShare > MAX_CPU_UTILIZATION ? undefined : autocannonPerSec / goodputPerSec(load);
}

function computeCallCost(arm: RecordedArm) {
  const getBytesPerCall = (name: string): Measured => estimateBytesPerCall(arm, 'peak', (load) => count(load, `bytes.${name}`));
  return {
    cpuUs: typical(cpuSamples(arm, 'peak')),
    peakPerSec: typical(samplesOf(arm, 'peak', getPeakGoodputPerSec)),
    failedAtPeak: shareOver(arm, 'peak', failuresOf),
    autocannonRatio: meanOver(arm, 'peak', computeAutocannonRatio),
    lightPerSec: meanOver(arm, 'main', (load) => load.ratePerSec),
    p50Ms: quantileOver(arm, 'main', 0.5),
    p99Ms: quantileOver(arm, 'main', 0.99),
    bytes: estimateBytesPerCall(arm, 'peak', sumWireBytes),
    requestHead: getBytesPerCall('requestHead'),
    requestBody: getBytesPerCall('requestBody'),
    replyHead: getBytesPerCall('replyHead'),
    replyBody: getBytesPerCall('replyBody'),
  };
}

/** The extra cost of a conversation that starts with a handshake. There is one handshake, regardless of the step count. */
function computeHandshakeCost(session: RecordedArm) {
  const steps = estimateConstant(session, 'handshake', getCallsPerConversation);
  const extraUs = pairedChange(cpuSamples(session, 'peak'), cpuSamples(session, 'handshake')).absolute;
  const bytes = {
    steps,
    first: estimateBytesPerCall(session, 'handshake', sumWireBytes),
    later: estimateBytesPerCall(session, 'peak', sumWireBytes),
  };
  return {
    cpuUs: derive({ steps, extraUs }, (values) => values.steps * values.extraUs),
    bytes: derive(bytes, (values) => values.steps * (values.first - values.later)),
  };
}

export function computeOverheadMeasures(arms: ArmRecord<OverheadFactors, OverheadPhaseName>[]) {
  const mainArms = armsWith(arms, { sweep: 'none' });
  const findArm = (server: OverheadFactors['server'], protocol: Protocol): RecordedArm => armWith(mainArms, { server, protocol });
  const computeCpuChange = (before: RecordedArm, after: RecordedArm) => pairedChange(cpuSamples(before, 'peak'), cpuSamples(after, 'peak'));
  const stateless = findArm('sdk', 'stateless');
  // A user's server may speak 2025 with no sessions.
  const baseline = findArm('sdk', 'session') ?? findArm('sdk', 'sessionless');
  const bytes = { before: computeCallCost(baseline).bytes, after: computeCallCost(stateless).bytes };
  const logged = {
    before: estimateBytesPerCall(baseline, 'traced', sumRequestBytes),
    after: estimateBytesPerCall(stateless, 'traced', sumRequestBytes),
  };
  return {
    rows: rowsOf(mainArms, computeCallCost),
    sweeps: rowsOf(
      arms.filter((arm) => !mainArms.includes(arm)),
      computeCallCost,
    ),
    extraCpu: computeCpuChange(baseline, stateless),
    protocolCpu: computeCpuChange(findArm('bare', 'session'), findArm('bare', 'stateless')),
    sessionlessCpu: computeCpuChange(findArm('sdk', 'session'), findArm('sdk', 'sessionless')),
    extraBytes: derive(bytes, ({ before, after }) => after - before),
    handshake: computeHandshakeCost(baseline),
    logged: { ...logged, rich: estimateBytesPerCall(stateless, 'rich _meta', sumRequestBytes) },
    logGrowth: derive(logged, ({ before, after }) => after / before - 1),
  };
}

export type OverheadMeasures = ReturnType<typeof computeOverheadMeasures>;
