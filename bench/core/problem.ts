// Conditions under which a measurement reflects the load generator or the host rather than the server.
import { formatCount, formatNumber, formatPercent } from './format.ts';

export type GeneratorLimit = 'in-flight' | 'open-files' | 'local-ports' | 'memory';

/** The busiest set of cores that the run depends on. */
export interface HostLoad {
  scope: 'machine' | 'affinity' | 'quota' | 'vm';
  cores: number;
  busyShare: number;
  /** The share of those cores used by the run's own processes, if known. */
  ownShare?: number;
}

export type MeasurementProblem =
  | { kind: 'lag'; rank: 'p90' | 'p99'; lagMs: number; limitMs: number }
  | { kind: 'busy-generator'; coreShare: number }
  | { kind: 'late-start'; lateMs: number }
  | { kind: 'generator-limit'; limit: GeneratorLimit; calls: number }
  | { kind: 'busy-host'; host: HostLoad }
  | { kind: 'miscount'; due: number; ended: number }
  | { kind: 'faults-outlasted-load' }
  | { kind: 'failing-before-fault'; failedShare: number }
  | { kind: 'command-failed'; exitCode: number }
  | { kind: 'cut-short' }
  /** Saved as text, with no figures. */
  | { kind: 'worded'; text: string };

export const MAX_IN_FLIGHT = 10_000;
/** Above this CPU share, the message advises stopping other processes. */
const OTHER_PROCESS_SHARE_THRESHOLD = 0.2;

const LIMIT_MESSAGES: Record<GeneratorLimit, string> = {
  'in-flight': `a generator already had ${formatNumber(MAX_IN_FLIGHT)} calls in flight, which is its limit. Add --workers, or lower --rate or --timeout.`,
  'open-files': 'a generator ran out of file descriptors. Raise the hard limit (ulimit -Hn), add --workers, or lower --clients.',
  'local-ports': 'this machine ran out of local ports. Widen net.ipv4.ip_local_port_range, or let the server keep connections alive.',
  memory: 'the kernel had no memory left for the generator’s sockets. Raise net.ipv4.tcp_mem, or lower --clients.',
};

const SCOPE_MESSAGES: Record<HostLoad['scope'], { describeScope: (cores: string) => string; remedy: string }> = {
  machine: { describeScope: (cores) => `this machine (${cores})`, remedy: 'use more cores' },
  affinity: { describeScope: (cores) => `the CPU set that this run may use (${cores})`, remedy: 'allow it more cores (taskset or cpuset)' },
  quota: { describeScope: (cores) => `this run’s CPU quota (${cores})`, remedy: 'raise the quota of its cgroup or container' },
  vm: { describeScope: (cores) => `Docker’s virtual machine (${cores})`, remedy: 'allocate more cores to the VM' },
};

function describeBusyHost({ scope, cores, busyShare, ownShare }: HostLoad): string {
  const { describeScope, remedy } = SCOPE_MESSAGES[scope];
  const observation = `${describeScope(formatCount(cores, 'core'))} was at ${formatPercent(busyShare)} CPU utilization, so host CPU limited the result.`;
  if (ownShare === undefined) return `${observation} Stop other processes, lower the load, or ${remedy}.`;
  const othersShare = busyShare - ownShare;
  if (othersShare > OTHER_PROCESS_SHARE_THRESHOLD)
    return `${observation} Processes that this run did not start used ${formatPercent(othersShare)}: stop them, or ${remedy}.`;
  return `${observation} The cause was this run’s own load: lower it, or ${remedy}.`;
}

/** Returns a message with the observation, its consequence and the remedy. */
export function describeProblem(problem: MeasurementProblem): string {
  switch (problem.kind) {
    case 'lag':
      return (
        `the generator’s ${problem.rank} send lag was ${formatNumber(problem.lagMs)} ms (limit ${formatNumber(problem.limitMs)} ms), ` +
        'so this trial measured the generator. Lower --rate, add --workers or give it a dedicated core.'
      );
    case 'busy-generator':
      return `the generator used ${formatPercent(problem.coreShare)} of a core, so it limited the rate. Add --workers.`;
    case 'late-start':
      return `a generator started ${formatNumber(problem.lateMs)} ms late, so the load did not follow the schedule. Repeat the run.`;
    case 'generator-limit':
      return `${formatCount(problem.calls, 'call')} never reached the server, because ${LIMIT_MESSAGES[problem.limit]}`;
    case 'busy-host':
      return describeBusyHost(problem.host);
    case 'miscount':
      return `mcpscale scheduled ${formatCount(problem.due, 'call')} but recorded ${formatNumber(problem.ended)}. This is a bug: please report it.`;
    case 'faults-outlasted-load':
      return 'the faults outlasted the load, so part of their cost is missing. Raise --duration.';
    case 'failing-before-fault':
      return `${formatPercent(problem.failedShare)} of calls failed before the first fault, so its cost cannot be measured. Fix those calls, or lower --rate.`;
    case 'command-failed':
      return `the --during command exited with code ${problem.exitCode}, so the action under test may not have occurred.`;
    case 'cut-short':
      return 'the run was interrupted, so its in-flight calls and its last second of data are missing.';
    case 'worded':
      return problem.text;
  }
}

export const isCausedByOwnLoad = (problem: MeasurementProblem): boolean =>
  problem.kind === 'busy-host'
    ? problem.host.busyShare - (problem.host.ownShare ?? 0) <= OTHER_PROCESS_SHARE_THRESHOLD
    : problem.kind === 'busy-generator' || problem.kind === 'generator-limit';
