// Measures CPU utilization of the cores available to the run, which may be a subset of the machine's.
import { existsSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { dirname, join } from 'node:path';
import { getEpochMs } from '../core/clock.ts';
import { createRange, sumValues } from '../core/lists.ts';
import type { HostLoad } from '../core/problem.ts';
import type { Runtime } from '../fleet/runtime.ts';
import { MAX_CPU_UTILIZATION } from '../metrics/problems.ts';

const readFileOrEmpty = (path: string): string => (existsSync(path) ? readFileSync(path, 'utf8') : '');

/** A set of cores. `readBusyMs` returns a monotonic counter of CPU time, summed over the cores. */
interface CpuMeter extends Pick<HostLoad, 'scope' | 'cores'> {
  readBusyMs(): number;
}

function readAllowedCores(root: string): number[] | undefined {
  const coreRanges = /^Cpus_allowed_list:\s*(.+)$/m.exec(readFileOrEmpty(join(root, 'proc/self/status')))?.[1]?.split(',');
  return coreRanges?.flatMap((coreRange) => {
    const [first = 0, last = first] = coreRange.split('-').map(Number);
    return createRange(last - first + 1).map((offset) => first + offset);
  });
}

function createCoreMeter(allowed?: number[]): CpuMeter {
  const readCpuTimes = () => cpus().flatMap(({ times: cpuTimes }, core) => (!allowed || allowed.includes(core) ? [cpuTimes] : []));
  const cores = readCpuTimes().length;
  // Count all non-idle time, which includes softirq and steal time.
  const readBusyMs = (): number => cores * performance.now() - sumValues(readCpuTimes().map(({ idle }) => idle));
  return { scope: cores < cpus().length ? 'affinity' : 'machine', cores, readBusyMs };
}

function createQuotaMeter(directory: string): CpuMeter[] {
  const readCgroupFile = (file: string): string => readFileOrEmpty(join(directory, file));
  const [quotaUs = 0, periodUs = 0] = (
    readCgroupFile('cpu.max') || `${readCgroupFile('cpu.cfs_quota_us')} ${readCgroupFile('cpu.cfs_period_us')}`
  )
    .split(/\s+/)
    .map(Number);
  if (!(quotaUs > 0 && periodUs > 0)) return [];
  const readCpuStat = (name: string): number => Number(new RegExp(`^${name} (\\d+)`, 'm').exec(readCgroupFile('cpu.stat'))?.[1] ?? 0);
  // Without cgroup CPU accounting, count one full quota for each throttled period.
  const readBusyMs = (): number =>
    readCpuStat('usage_usec') / 1000 || Number(readCgroupFile('cpuacct.usage')) / 1e6 || (readCpuStat('nr_throttled') * quotaUs) / 1000;
  return [{ scope: 'quota', cores: quotaUs / periodUs, readBusyMs }];
}

/** Returns a meter for each CPU quota on this process's cgroup or its ancestors, in cgroup v1 or v2. */
function createCgroupQuotaMeters(root: string): CpuMeter[] {
  const lines = readFileOrEmpty(join(root, 'proc/self/cgroup')).matchAll(/^\d+:(|(?:.*,)?cpu(?:,.*)?):(\/.*)$/gm);
  const listAncestors = (path: string): string[] => (path === '/' ? [path] : [path, ...listAncestors(dirname(path))]);
  return [...lines].flatMap(([, controllers, path = '/']) =>
    listAncestors(path).flatMap((group) => createQuotaMeter(join(root, 'sys/fs/cgroup', controllers ? 'cpu' : '', group))),
  );
}

/** CPU usage of the run's own processes, in cores. `fleetCores` is undefined if it was not measured. */
export interface RunCpuUsage {
  generatorCores: number;
  fleetCores?: number;
}

/** Returns a function that reports the most utilized core set since this call. `root` is the parent of /proc and /sys. */
export function startHostMonitor(fleetHost: Runtime['host'] = 'our-cores', root = '/'): (runUsage: RunCpuUsage) => HostLoad {
  const processMeters = [createCoreMeter(readAllowedCores(root)), ...createCgroupQuotaMeters(root)];
  const meters = [...processMeters, ...(fleetHost === 'all-cores' ? [createCoreMeter()] : [])].map((meter) => ({
    meter,
    beforeMs: meter.readBusyMs(),
  }));
  const startMs = performance.now();
  return ({ generatorCores, fleetCores }) => {
    const elapsedMs = performance.now() - startMs;
    const loads = meters.map(({ meter, beforeMs }): HostLoad => {
      const { scope, cores } = meter;
      const busyShare = Math.min(1, Math.max(0, (meter.readBusyMs() - beforeMs) / elapsedMs / cores)) || 0;
      const ownShare = fleetCores === undefined ? undefined : Math.min(busyShare, (generatorCores + fleetCores) / cores);
      return { scope, cores, busyShare, ownShare };
    });
    if (typeof fleetHost === 'object' && fleetCores !== undefined) {
      const share = fleetCores / fleetHost.vmCores;
      loads.push({ scope: 'vm', cores: fleetHost.vmCores, busyShare: share, ownShare: share });
    }
    return loads.reduce((busiest, load) => (load.busyShare > busiest.busyShare ? load : busiest));
  };
}

const SAMPLE_INTERVAL_MS = 250;

/** Samples the host in the background, to tell when its cores were full. */
export class BusyHostSampler {
  readonly #intervals: { fromEpochMs: number; toEpochMs: number; sampleCount: number }[] = [];
  readonly #timer = setInterval(() => this.#takeSample(), SAMPLE_INTERVAL_MS).unref();
  #readHost = startHostMonitor();
  #sampledAtEpochMs = getEpochMs();

  /** Whether the cores were full during the latest sample. */
  get isBusy(): boolean {
    return this.#intervals.at(-1)?.toEpochMs === this.#sampledAtEpochMs;
  }

  /** The busy intervals that end after `originEpochMs`, relative to it. A single busy sample counts only if it is the latest. */
  getBusyIntervalsMs(originEpochMs: number): [number, number][] {
    return this.#intervals
      .filter(({ toEpochMs, sampleCount }) => toEpochMs > originEpochMs && (sampleCount > 1 || toEpochMs === this.#sampledAtEpochMs))
      .map(({ fromEpochMs, toEpochMs }) => [Math.round(fromEpochMs - originEpochMs), Math.round(toEpochMs - originEpochMs)]);
  }

  #takeSample(): void {
    const toEpochMs = getEpochMs();
    if (this.#readHost({ generatorCores: 0 }).busyShare > MAX_CPU_UTILIZATION) {
      const previous = this.isBusy ? this.#intervals.pop() : undefined;
      this.#intervals.push({
        fromEpochMs: previous?.fromEpochMs ?? this.#sampledAtEpochMs,
        toEpochMs,
        sampleCount: (previous?.sampleCount ?? 0) + 1,
      });
    }
    this.#readHost = startHostMonitor();
    this.#sampledAtEpochMs = toEpochMs;
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
  }
}
