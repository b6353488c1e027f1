import { Histogram } from '../core/histogram.ts';
import { mapValues, pickByPrefix } from '../core/lists.ts';
import { describeProblem } from '../core/problem.ts';
import type { HistogramName } from '../core/records.ts';
import { FORMAT_VERSION, type LoadResult, type Phase, type TrialRecord } from '../core/records.ts';
import {
  count,
  countCallsByReplica,
  countCompletedCalls,
  countConversations,
  findMainPhase,
  getElapsedMs,
  getToolGoodputPerSec,
  goodputPerSec,
  mergeHistograms,
  sumCountsByPrefix,
} from './calls.ts';

const summarizeSteps = (load: LoadResult) =>
  mapValues(load.tools, ({ latency, failed }, name) => {
    const histogram = Histogram.merge([latency]);
    return { ok: histogram.count, failed, goodputPerSec: getToolGoodputPerSec(load, name), latencyMs: histogram.getPercentiles() };
  });

/** What `load --json` prints, and each entry of a run's `trials`. */
export function summarizePhase({ load, faults, usage, hostBusyShare, values, problems }: Phase, runDirectory: string) {
  const getOptionalPercentiles = (name: HistogramName) =>
    load.histograms[name]?.buckets.length ? mergeHistograms([load], name).getPercentiles() : undefined;
  const { cpuUs, ...generator } = load.generator;
  return {
    formatVersion: FORMAT_VERSION,
    dir: runDirectory,
    protocol: load.protocolVersion,
    durationMs: load.durationMs,
    elapsedMs: getElapsedMs(load),
    calls: {
      scheduled: count(load, 'due'),
      ok: count(load, 'ok'),
      failed: pickByPrefix(load.counts, 'failed:'),
      byStatus: pickByPrefix(load.counts, 'status:'),
      byCode: pickByPrefix(load.counts, 'code:'),
    },
    conversations:
      countConversations(load) > 0
        ? { started: countConversations(load), completed: sumCountsByPrefix(load, 'conversation-ok:') }
        : undefined,
    clients: { count: load.clients, affected: count(load, 'clients.affected') },
    sessions: {
      opened: count(load, 'sessions.opened'),
      lost: count(load, 'sessions.lost'),
      notEnded: sumCountsByPrefix(load, 'delete-failed:'),
    },
    streams:
      count(load, 'streams.held') > 0
        ? { ...pickByPrefix(load.counts, 'streams.'), notifications: count(load, 'notifications') }
        : undefined,
    retries: count(load, 'retries'),
    faults,
    goodputPerSec: goodputPerSec(load),
    latencyMs: mergeHistograms([load]).getPercentiles(),
    fromSendMs: load.fromSendMs,
    firstEventMs: getOptionalPercentiles('firstEvent'),
    handshakeMs: getOptionalPercentiles('handshake'),
    bytes: pickByPrefix(load.counts, 'bytes.'),
    tools: summarizeSteps(load),
    replicas: countCallsByReplica(load),
    failedByReplica: pickByPrefix(load.counts, 'replica-failed:'),
    firstFailures: load.firstFailures,
    traces: load.traces,
    generator: { cpuUsPerCall: cpuUs / countCompletedCalls(load), ...generator },
    usage,
    hostBusyShare,
    values,
    problems: problems.map(describeProblem),
  };
}

export type PhaseSummary = ReturnType<typeof summarizePhase>;

/** The summary of a trial's main phase, plus a summary of every phase in `phases`. */
export const summarizeTrial = ({ phases }: TrialRecord, runDirectory: string) => ({
  ...(phases.length > 0 && summarizePhase(findMainPhase(phases) as Phase, runDirectory)),
  phases: phases.map((phase) => ({ name: phase.name, ...summarizePhase(phase, runDirectory) })),
});
