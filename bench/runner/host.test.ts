import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createTempDirectory } from '../testing/servers.ts';
import { startHostMonitor } from './host.ts';

vi.mock('node:os', async (importOriginal) => ({
  ...(await importOriginal()),
  cpus: () => [0, 1, 2, 3].map((core) => ({ times: { idle: idleMs[core] } })),
}));

let idleMs = [];

/** Monitors one simulated second on four cores, in which only core 2 is busy. `files` is called before and after it. */
function monitorOneSecond(files, fleetHost = 'our-cores', runUsage = { generatorCores: 0 }) {
  const root = createTempDirectory();
  const writeSnapshot = (seconds) => {
    idleMs = [1000, 1000, 0, 1000].map((ms) => ms * seconds);
    vi.spyOn(performance, 'now').mockReturnValue(1000 * seconds);
    for (const [path, text] of Object.entries(files(seconds))) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), text);
    }
  };
  onTestFinished(() => vi.restoreAllMocks());
  writeSnapshot(1);
  const readHostLoad = startHostMonitor(fleetHost, root);
  writeSnapshot(2);
  return readHostLoad(runUsage);
}

test.each([
  ['the whole machine', () => ({}), { scope: 'machine', cores: 4, busyShare: 0.25 }],
  ['an affinity', () => ({ 'proc/self/status': 'Cpus_allowed_list:\t2-3\n' }), { scope: 'affinity', cores: 2, busyShare: 0.5 }],
  [
    'a quota on a parent, in cgroup v2',
    (seconds) => ({
      'proc/self/cgroup': '0::/ci/job\n',
      'sys/fs/cgroup/ci/job/cpu.max': 'max 100000\n',
      'sys/fs/cgroup/ci/cpu.max': '50000 100000\n',
      'sys/fs/cgroup/ci/cpu.stat': `usage_usec ${seconds * 475_000}\n`,
    }),
    { scope: 'quota', cores: 0.5, busyShare: 0.95 },
  ],
  [
    'a quota in cgroup v1',
    (seconds) => ({
      'proc/self/cgroup': '3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n',
      'sys/fs/cgroup/cpu/cpu.cfs_quota_us': '100000\n',
      'sys/fs/cgroup/cpu/cpu.cfs_period_us': '100000\n',
      'sys/fs/cgroup/cpu/cpuacct.usage': `${seconds * 1e9}\n`,
    }),
    { scope: 'quota', cores: 1, busyShare: 1 },
  ],
])('%s', (_name, files, expected) => {
  expect(monitorOneSecond(files)).toMatchObject(expected);
});

test('a saturated Docker virtual machine is reported even if the host has idle cores', () => {
  const load = monitorOneSecond(() => ({}), { vmCores: 1 }, { generatorCores: 0, fleetCores: 0.95 });
  expect(load).toEqual({ scope: 'vm', cores: 1, busyShare: 0.95, ownShare: 0.95 });
});
