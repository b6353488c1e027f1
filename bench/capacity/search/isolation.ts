// Loads each tool by itself, to find the resource that limits it.

import { sumValues } from '../../core/lists.ts';
import type { LoadResult, Phase } from '../../core/records.ts';
import { mergeToolLatency } from '../../core/tool-metrics.ts';
import type { Conversation, Step, Workload } from '../../workload/types.ts';
import { getStepName } from '../../workload/types.ts';
import { fitReplicaModel } from '../fit.ts';
import { isToolCovered } from '../objectives.ts';
import { CONTROL_STEP } from '../resources.ts';
import { getWorkloadToolShares } from './mix.ts';
import type { Knee, SaturatedKnee } from './ramp.ts';
import { INITIAL_PER_SEC, runRamp } from './ramp.ts';
import type { ModelSampler, PhaseSize } from './saturation.ts';
import { getPhaseDurationMs, MIN_PHASE_MS, sampleServiceTimes, saturateFleet, scaleByVariation } from './saturation.ts';
import type { SerialResult } from './serial.ts';
import type { SearchState } from './state.ts';

const MAX_ISOLATED_TOOLS = 6;
const MIN_BUDGET_MS = 50_000;
/** Once a limit is known, the ramps leave this share of the budget for the phases that measure it. */
const MEASUREMENT_BUDGET_SHARE = 0.28;
const MAX_SPARE_CLIENTS = 12;
/** A tool's ramp stops once it sustains this many times its share of the mix's capacity. It is then no bottleneck. */
const HEADROOM_FACTOR = 5;
const SIZES = {
  saturation: { callCount: 300, budgetShare: 0.025 },
  serviceTimes: { callCount: 300, budgetShare: 0.025 },
  mix: { callCount: 600, budgetShare: 0.05 },
};
const SLOW_MIX_SIZES = {
  saturation: { callCount: 900, budgetShare: 0.04 },
  serviceTimes: { callCount: 900, budgetShare: 0.04 },
  mix: { callCount: 400, budgetShare: 0.02 },
};
/** A tool that uses less than this share of its own limit at the mix's capacity gets the shortest phases. */
const MINOR_UTILIZATION = 0.3;
/** The mix is not saturated if its capacity is above this share of --max-rate. */
const MAX_RATE_SHARE = 0.7;
const INTERFERENCE = { minMs: 600, callsPerClient: 2 };

const CONTROL_ENTRY: Conversation = { steps: [{ list: 'tools', name: CONTROL_STEP }] };

export const measureControlRequests = (state: SearchState): Promise<Phase> =>
  state.runClosedLoop(
    'control',
    { mix: [CONTROL_ENTRY] },
    { concurrency: 1, maxArrivals: 5, durationMs: 1000, capPerSec: state.options.isLive ? 2 * INITIAL_PER_SEC : undefined },
  );

/** Sends control requests while the workload saturates the server. They are delayed only if its limit applies to the whole process. */
export async function measureInterference(state: SearchState, knee: SaturatedKnee, workload: Workload): Promise<void> {
  const latencyMs = (1000 * knee.concurrency) / knee.perSec;
  const durationMs = Math.round(Math.max(INTERFERENCE.minMs, INTERFERENCE.callsPerClient * latencyMs));
  const controlEntry = { ...CONTROL_ENTRY, weight: sumValues(workload.mix.map(({ weight = 1 }) => weight)) };
  if (state.remainingMs > 2 * durationMs)
    await state.runClosedLoop(
      'interference',
      { ...workload, mix: [...workload.mix, controlEntry] },
      { concurrency: knee.admits ?? knee.concurrency + 1, durationMs, warmupMs: Math.ceil(latencyMs / 2) },
    );
}

/** Isolation needs several tools, each of which can be called by itself, and the time to ramp each of them. */
export const canIsolateTools = ({ options: { workload }, history }: SearchState): boolean =>
  history.budgetMs >= MIN_BUDGET_MS &&
  workload.mix.every(({ steps }) => steps.length === 1) &&
  Object.keys(getWorkloadToolShares(workload)).length > 1;

interface IsolatedTool {
  state: SearchState;
  share: number;
  serviceMs: number;
  reachedPerSec: number;
  knee?: Knee;
}

/** The mix rate at which the tool runs at the highest throughput that it has reached. */
const getMixPerSec = ({ reachedPerSec, share }: IsolatedTool): number => reachedPerSec / share;

const isSaturated = (tool: IsolatedTool): tool is IsolatedTool & { knee: SaturatedKnee } => tool.knee?.kind === 'saturated';

/** Always advances the tool that has proven the least, so that a tool with no limit is not ramped up in vain. */
async function rampTools(tools: IsolatedTool[], serialLoads: LoadResult[]): Promise<void> {
  const ramps = new Map(tools.map((tool) => [tool, runRamp(tool.state, tool.state.options.workload, serialLoads)]));
  for (;;) {
    const [tool] = tools.filter(({ knee }) => !knee).sort((a, b) => getMixPerSec(a) - getMixPerSec(b));
    const limitPerSec = Math.min(...tools.filter(({ knee }) => knee).map(getMixPerSec));
    if (!tool || getMixPerSec(tool) > HEADROOM_FACTOR * limitPerSec) return;
    if (
      tools.some(isSaturated) &&
      tool.reachedPerSec > 0 &&
      tool.state.remainingMs < MEASUREMENT_BUDGET_SHARE * tool.state.history.budgetMs &&
      getMixPerSec(tool) > limitPerSec
    )
      return;
    const step = await (ramps.get(tool) as ReturnType<typeof runRamp>).next();
    if (step.done) [tool.knee, tool.reachedPerSec] = [step.value, step.value.perSec];
    else tool.reachedPerSec = step.value;
    if (tool.knee?.kind === 'unsaturated' && tool.knee.wasRejected) return;
  }
}

async function sampleToolServiceTimes({ state }: IsolatedTool, getDurationMs: (perSec: number) => number): Promise<void> {
  const model = fitReplicaModel(state.phases, 1);
  if (model) await sampleServiceTimes(state, model, state.options.workload, getDurationMs);
}

export interface LimitResult {
  /** The mix's knee. */
  knee: Knee;
  /** Present if the mix was saturated. */
  sampler?: ModelSampler;
}

/** Saturates each tool that has a limit, and then the whole mix. */
export async function isolateTools(state: SearchState, { fastWorkload, serialLoads }: SerialResult): Promise<LimitResult> {
  const { workload, objectives, maxPerSec = Number.POSITIVE_INFINITY } = state.options;
  const shares = getWorkloadToolShares(workload);
  const tools = [...Map.groupBy(fastWorkload.mix, ({ steps }) => getStepName(steps[0] as Step))]
    .map(
      ([name, mix]): IsolatedTool => ({
        state: state.isolateTool(name, mix),
        share: shares[name] as number,
        serviceMs: mergeToolLatency(serialLoads, name).getMeanMs() || 1000,
        reachedPerSec: 0,
      }),
    )
    .sort((a, b) => b.share * b.serviceMs - a.share * a.serviceMs)
    .slice(0, MAX_ISOLATED_TOOLS);
  await rampTools(tools, serialLoads);
  const limited = tools.filter(isSaturated).sort((a, b) => getMixPerSec(a) - getMixPerSec(b));
  const [busiest] = limited;
  const perSec = Math.min(...tools.map(getMixPerSec));
  const wasRejected = tools.some(({ knee }) => knee?.kind === 'unsaturated' && knee.wasRejected);
  if (!busiest || wasRejected || getMixPerSec(busiest) > Math.min(MAX_RATE_SHARE * maxPerSec, HEADROOM_FACTOR * perSec))
    return { knee: { kind: 'unsaturated', perSec: Math.min(perSec, maxPerSec), wasRejected } };

  const hasSlowTools = fastWorkload.mix.length < workload.mix.length;
  // With slow tools in the mix, only these phases measure the concurrency limit.
  const sizes = hasSlowTools ? SLOW_MIX_SIZES : SIZES;
  for (const tool of limited) {
    const isMinor = getMixPerSec(busiest) < MINOR_UTILIZATION * getMixPerSec(tool);
    const getDurationMs = (size: PhaseSize, toolPerSec: number): number =>
      isMinor ? MIN_PHASE_MS : getPhaseDurationMs(state, scaleByVariation(size, tool.state), toolPerSec);
    await saturateFleet(tool.state, tool.knee, tool.state.options.workload, getDurationMs(sizes.saturation, tool.knee.perSec));
    await sampleToolServiceTimes(tool, (toolPerSec) => getDurationMs(sizes.serviceTimes, toolPerSec));
    await measureInterference(tool.state, tool.knee, tool.state.options.workload);
  }
  const inFlightCount = (getMixPerSec(busiest) * sumValues(tools.map(({ share, serviceMs }) => share * serviceMs))) / 1000;
  // A run of calls to the other tools must not leave the bottleneck idle.
  const spareClientCount = Math.min(MAX_SPARE_CLIENTS, getMixPerSec(busiest) / 4);
  const knee = {
    ...busiest.knee,
    perSec: getMixPerSec(busiest),
    concurrency: Math.ceil(busiest.knee.concurrency + inFlightCount + spareClientCount),
  };
  if (!(await saturateFleet(state, knee, fastWorkload, getPhaseDurationMs(state, sizes.mix, knee.perSec)))) return { knee };

  const getToolsWithObjective = (): IsolatedTool[] =>
    limited.filter((tool) =>
      objectives.some((objective) => objective.limitMs && isToolCovered(objective, tool.state.isolatedTool as string)),
    );
  const sampler: ModelSampler = {
    // A mix with slow tools takes long to fill and to drain, and the busiest tool shows the same limit.
    saturate: (durationMs, model) =>
      hasSlowTools
        ? saturateFleet(busiest.state, busiest.knee, busiest.state.options.workload, durationMs)
        : saturateFleet(state, knee, fastWorkload, durationMs, model),
    sampleServiceTimes: (getDurationMs) => sampleToolServiceTimes(getToolsWithObjective()[0] ?? busiest, getDurationMs),
  };
  return { knee, sampler };
}
