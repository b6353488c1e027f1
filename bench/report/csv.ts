import { stringify } from 'csv-stringify/sync';
import { toSingleLine } from '../core/format.ts';
import type { LoadResult, RunRecord } from '../core/records.ts';
import { countToolFailures, mergeToolLatency } from '../core/tool-metrics.ts';
import { count, failedCalls } from '../metrics/calls.ts';
import { summarizePhase } from '../metrics/summary.ts';

const CSV_OPTIONS = { header: true, escape_formulas: true, cast: { string: toSingleLine } };

/** One row for each phase of each trial. */
export function renderCsv({ scenarios }: RunRecord): string {
  const rows = scenarios.flatMap(({ name: scenario, arms }) =>
    arms.flatMap(({ name: arm, protocol, routing, replicas, trials }) =>
      trials.flatMap(({ repeat, phases }) =>
        phases.map((phase) => {
          const { calls, sessions, retries, goodputPerSec, latencyMs, durationMs, problems } = summarizePhase(phase, '');
          return {
            ...{ scenario, arm, protocol, routing, replicas, trial: repeat + 1, phase: phase.name, durationMs },
            ...{ scheduled: calls.scheduled, ok: calls.ok, failed: failedCalls(phase.load), goodputPerSec },
            ...Object.fromEntries(Object.entries(latencyMs).map(([rank, value]) => [`${rank}Ms`, value])),
            ...{ sessionsOpened: sessions.opened, sessionsLost: sessions.lost, retries, problems: problems.join(' ') },
          };
        }),
      ),
    ),
  );
  return stringify(rows, CSV_OPTIONS);
}

/** One row for each tool in each time slice. A slice with no tools gets one row for all. */
export function renderSliceCsv({ scenarios }: RunRecord): string {
  const createSliceRows = ({ slices, sliceMs }: LoadResult) =>
    slices.flatMap((slice, index) => {
      const timeColumns = {
        time: slice.epochMs === null ? '' : new Date(slice.epochMs).toISOString(),
        fromMs: index * sliceMs,
        sliceMs,
        offeredPerSec: slice.offeredPerSec ?? '',
      };
      const tools = Object.keys(slice.tools);
      if (tools.length === 0)
        return [{ ...timeColumns, tool: '', ok: count(slice, 'ok'), failed: failedCalls(slice), p50Ms: slice.p50Ms, p99Ms: slice.p99Ms }];
      return tools.map((tool) => {
        const latency = mergeToolLatency([slice], tool);
        const { p50: p50Ms, p99: p99Ms } = latency.getPercentiles();
        return { ...timeColumns, tool, ok: latency.count, failed: countToolFailures([slice], tool), p50Ms, p99Ms };
      });
    });
  const rows = scenarios.flatMap(({ name: scenario, arms }) =>
    arms.flatMap(({ name: arm, trials }) =>
      trials.flatMap(({ repeat, phases }) =>
        phases.flatMap(({ name: phase, load }) =>
          createSliceRows(load).map((row) => ({ scenario, arm, trial: repeat + 1, phase, ...row })),
        ),
      ),
    ),
  );
  return stringify(rows, CSV_OPTIONS);
}
