// Selects the parts of a search's phases that measured the server, and not other programs on the host.

import { pickByPrefix } from '../core/lists.ts';
import type { MeasurementProblem } from '../core/problem.ts';
import type { Phase } from '../core/records.ts';
import { countCompletedCalls } from '../metrics/calls.ts';
import { aggregateSlices } from '../metrics/windows.ts';

/** After the host is free again, an open loop needs this share of the busy time to work off its backlog. */
const BACKLOG_SHARE = 0.75;
/** The host is sampled at intervals, so it may have been busy this much earlier and later. */
const MARGIN_MS = 250;
const MIN_RETAINED_SHARE = 0.4;
const HOST_PROBLEM_KINDS = ['lag', 'late-start', 'busy-host'];

/** The search saves each busy interval as `values['busy:FROM_MS'] = TO_MS`. */
function removeBusyIntervals(phase: Phase): Phase {
  const { load, values, problems } = phase;
  const intervalsMs = Object.entries(pickByPrefix(values, 'busy:')).map(([from, toMs]) => {
    const backlogMs = load.concurrency ? 0 : BACKLOG_SHARE * (toMs - Number(from));
    return { fromMs: Number(from) - MARGIN_MS, toMs: toMs + MARGIN_MS + backlogMs };
  });
  if (intervalsMs.length === 0) return phase;
  const isUndisturbed = (index: number): boolean =>
    intervalsMs.every(({ fromMs, toMs }) => (index + 1) * load.sliceMs <= fromMs || index * load.sliceMs >= toMs);
  const slices = load.slices.filter((_, index) => isUndisturbed(index));
  const otherValues = Object.fromEntries(Object.entries(values).filter(([name]) => !name.startsWith('busy:')));
  // Where the search's own load can fill the host, cutting the busy intervals would remove the server's worst ones.
  if (values.isHostLimited || slices.length <= MIN_RETAINED_SHARE * load.slices.length || slices.length === 0) {
    const problem: MeasurementProblem = {
      kind: 'worded',
      text: 'the host’s cores were full during the phase.',
    };
    return { ...phase, values: otherValues, problems: problems.length > 0 ? problems : [problem] };
  }
  const calls = aggregateSlices(slices, load.durationMs - (load.slices.length - slices.length) * load.sliceMs);
  const keepsEnd = isUndisturbed(load.slices.length - 1);
  const counts = { ...calls.counts, due: countCompletedCalls(calls) };
  return {
    ...phase,
    load: {
      ...load,
      ...calls,
      counts,
      slices,
      durationMs: Math.max(calls.durationMs, load.sliceMs),
      drainMs: keepsEnd ? load.drainMs : {},
    },
    values: { ...otherValues, removedMs: load.durationMs - calls.durationMs },
    problems: problems.filter(({ kind }) => !HOST_PROBLEM_KINDS.includes(kind)),
  };
}

/** Drops each phase that was repeated, and cuts the busy intervals out of the others. */
export const selectValidPhases = (phases: Phase[]): Phase[] =>
  phases.filter((_, index) => !phases[index + 1]?.values.isRepeat).map(removeBusyIntervals);
