// Compares first uses of arguments with their repeats.

import { mapValues } from '../../core/lists.ts';
import type { Phase } from '../../core/records.ts';
import { mergeToolLatency } from '../../core/tool-metrics.ts';
import { isCacheHit } from '../../diagnose/cache.ts';
import { MAX_PROBE_ATTEMPTS } from '../../mcp/probe-retry.ts';
import { findVariables } from '../../workload/template.ts';
import type { Conversation, Step, Workload } from '../../workload/types.ts';
import { getStepName } from '../../workload/types.ts';
import { findSlowFirstCalls } from '../diagnoses.ts';
import type { SearchPhase } from '../fit.ts';
import type { SearchOptions } from './driver.ts';
import { removeThinkTime } from './mix.ts';
import { INITIAL_PER_SEC } from './ramp.ts';
import type { SearchState } from './state.ts';

const PROBE = { maxCallCount: 4, durationMs: 1000 };
/** The preflight takes its rows from the end of the data file. */
const RESERVED_ROW_COUNT = MAX_PROBE_ATTEMPTS;
/** A slow entry makes too few calls to use up a data file of this size. */
const LARGE_ROW_COUNT = 1000;
const MAX_PROBED_ENTRIES = 6;

const usesData = (entry: Conversation): boolean => findVariables(entry.steps).some(({ name }) => name.startsWith('data.'));

function runProbe(state: SearchState, name: SearchPhase, workload: Workload, callCount: number, values = {}): Promise<Phase> {
  const capPerSec = state.options.isLive ? 2 * INITIAL_PER_SEC : undefined;
  return state.runClosedLoop(name, removeThinkTime(workload), {
    concurrency: 1,
    maxArrivals: callCount,
    durationMs: 60_000,
    capPerSec,
    values,
  });
}

/** Sends new rows and then the same rows. If those are faster, other new rows tell a cache from a cold start. */
export async function probeDataCaching(state: SearchState): Promise<void> {
  const { workload, trialCallsMs = [] } = state.options;
  const { rows = [], mix } = workload;
  const entries = mix.filter(usesData).slice(0, MAX_PROBED_ENTRIES);
  for (const [entryIndex, entry] of entries.entries()) {
    const affordableCount = Math.floor(PROBE.durationMs / (trialCallsMs[mix.indexOf(entry)] ?? 1));
    const unusedRowCount = Math.floor((rows.length - RESERVED_ROW_COUNT) / entries.length);
    const callCount = Math.min(PROBE.maxCallCount, Math.max(1, affordableCount), Math.floor(unusedRowCount / 2));
    if (callCount < 1 || (affordableCount === 0 && rows.length >= LARGE_ROW_COUNT)) continue;
    const selectRows = (group: number): Workload => {
      // Later phases take rows from both ends, so the middle ones are the last to be used again.
      const from = entryIndex * unusedRowCount + Math.floor(unusedRowCount / 2) + (group - 1) * callCount;
      return { ...workload, mix: [entry], rows: rows.slice(from, from + callCount) };
    };
    const values = { rowCount: rows.length, probeIndex: entryIndex };
    const first = await runProbe(state, 'first use', selectRows(0), callCount, values);
    const repeat = await runProbe(state, 'repeat', selectRows(0), callCount, values);
    const getMedianMs = ({ load }: Phase, tool: string): number => mergeToolLatency([load], tool).getQuantileMs(0.5);
    if (Object.keys(first.load.tools).some((tool) => isCacheHit(getMedianMs(first, tool), getMedianMs(repeat, tool))))
      await runProbe(state, 'first use', selectRows(1), callCount, values);
  }
}

function hasConstantArguments({ steps }: Conversation, { rows = [], mix }: Workload): boolean {
  const hasFewRows = rows.length < RESERVED_ROW_COUNT + 2 * Math.min(MAX_PROBED_ENTRIES, mix.filter(usesData).length);
  const isConstant = findVariables(steps).every(({ name }) => name === 'client' || (hasFewRows && name.startsWith('data.')));
  return steps.length === 1 && isConstant && Object.keys(steps[0]?.args ?? {}).length > 0;
}

/** The preflight latency of each tool that always gets the same arguments, as phase values. */
export function getFirstCallValues({ workload, trialCallsMs = [] }: SearchOptions): Record<string, number> {
  const entries = workload.mix.flatMap((entry, index) =>
    hasConstantArguments(entry, workload) ? [[`firstCallMs:${getStepName(entry.steps[0] as Step)}`, trialCallsMs[index] ?? 0]] : [],
  );
  return Object.fromEntries(entries);
}

/** Trailing spaces change a cache key, and keep most queries valid. */
function varyArguments(args: Record<string, unknown>, offset: number): Record<string, unknown> {
  const hasString = Object.values(args).some((value) => typeof value === 'string');
  return mapValues(args, (value) => {
    if (typeof value === 'string') return value + ' '.repeat(offset);
    return typeof value === 'number' && !hasString ? value + offset : value;
  });
}

/** Where a first call was much slower than its repeats, calls the tool with other arguments, if it is read-only. */
export async function probeConstantArguments(state: SearchState): Promise<void> {
  const { workload, readOnlyTools = [] } = state.options;
  for (const tool of findSlowFirstCalls(state.phases).map((suspect) => suspect.tool)) {
    const step = workload.mix.flatMap(({ steps }) => steps).find((candidate) => getStepName(candidate) === tool);
    if (!step?.tool || !readOnlyTools.includes(step.tool)) continue;
    // The offsets differ between runs, because the cache behind a URL outlasts a run.
    const firstOffset = 1 + (Math.round((state.options.trialCallsMs?.[0] as number) * 1000) % 97);
    for (const offset of [firstOffset, firstOffset + 1])
      await runProbe(state, 'first use', { ...workload, mix: [{ steps: [{ ...step, args: varyArguments(step.args ?? {}, offset) }] }] }, 1);
  }
}
