// The process table: from /proc on Linux, and from ps elsewhere.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { sumValues } from '../../core/lists.ts';

const US_PER_TICK = 10_000;
const TCP_LISTEN_STATE = '0A';

export interface ProcessInfo {
  pid: number;
  parent: number;
  group: number;
  /** Detects PID reuse. Zero if unknown. */
  startTicks: number;
  cpuUs: number;
  memoryBytes(): number;
}

/** `read` can throw: a process can exit at any time, and another user's process is not readable. */
function readOrDefault<Value>(fallback: Value, read: () => Value): Value {
  try {
    return read();
  } catch {
    return fallback;
  }
}

const readProcFile = (path: string): string => readOrDefault('', () => readFileSync(`/proc/${path}`, 'latin1'));

function readProcessInfo(pid: number): ProcessInfo[] {
  const stat = readProcFile(`${pid}/stat`);
  const [state, ...rest] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const fields = rest.map(Number);
  // A zombie with other threads still holds its sockets.
  const hasEnded = !stat || (/[ZX]/.test(state ?? '') && (fields[16] ?? 0) <= 1);
  if (hasEnded) return [];
  const [parent = 0, group = 0] = fields;
  // User and system time, its own and that of children it has waited for.
  const cpuUs = sumValues(fields.slice(10, 14)) * US_PER_TICK;
  const memoryBytes = (): number => 1024 * Number(/VmRSS:\s+(\d+)/.exec(readProcFile(`${pid}/status`))?.[1] ?? 0);
  return [{ pid, parent, group, startTicks: fields[18] ?? 0, cpuUs, memoryBytes }];
}

export function listProcessesWithPs(): ProcessInfo[] {
  const rows = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,pgid=,stat=,time=,rss='], { encoding: 'utf8' }).trim().split('\n');
  return rows.flatMap((row) => {
    const [pid, parent, group, state = '', time = '', rssKb] = row.trim().split(/\s+/);
    const seconds = time.split(':').reduce((total, part) => total * 60 + Number(part), 0);
    const numbers = { pid: Number(pid), parent: Number(parent), group: Number(group), cpuUs: seconds * 1e6 };
    return state.startsWith('Z') ? [] : [{ ...numbers, startTicks: 0, memoryBytes: () => Number(rssKb) * 1024 }];
  });
}

const isLinux = process.platform === 'linux';

export const listLiveProcesses = (): ProcessInfo[] =>
  isLinux ? readdirSync('/proc').flatMap((entry) => (/^\d+$/.test(entry) ? readProcessInfo(Number(entry)) : [])) : listProcessesWithPs();

export const isAlive = ({ pid, startTicks }: ProcessInfo): boolean =>
  isLinux ? readProcessInfo(pid)[0]?.startTicks === startTicks : readOrDefault(false, () => process.kill(pid, 0));

/** BSD's `e` option adds the environment to the command, on macOS too. */
export function findPidsByEnvironmentWithPs(entry: string): number[] {
  const rows = execFileSync('ps', ['axeww', '-o', 'pid=,command='], { encoding: 'latin1', maxBuffer: Number.POSITIVE_INFINITY }).split(
    '\n',
  );
  return rows.flatMap((row) => (row.includes(entry) ? Number.parseInt(row, 10) : []));
}

/** The processes that have `entry`, such as `NAME=value`, in their environment. */
export const findPidsByEnvironment = (entry: string, processes: ProcessInfo[]): number[] =>
  isLinux
    ? processes.flatMap(({ pid }) => (readProcFile(`${pid}/environ`).includes(entry) ? pid : []))
    : findPidsByEnvironmentWithPs(entry);

/** Those of `processes` that hold the listening socket. Empty if /proc is unavailable. */
export function findListeningProcesses(port: number, processes: ProcessInfo[]): ProcessInfo[] {
  const portSuffix = `:${port.toString(16).toUpperCase().padStart(4, '0')}`;
  const sockets = `${readProcFile('net/tcp')}${readProcFile('net/tcp6')}`.split('\n').flatMap((row) => {
    const columns = row.includes(portSuffix) ? row.trim().split(/\s+/) : [];
    return columns[1]?.endsWith(portSuffix) && columns[3] === TCP_LISTEN_STATE ? `socket:[${columns[9]}]` : [];
  });
  const listFileDescriptors = (pid: number): string[] =>
    readOrDefault([], () => readdirSync(`/proc/${pid}/fd`)).map((fd) => readOrDefault('', () => readlinkSync(`/proc/${pid}/fd/${fd}`)));
  return processes.filter(({ pid }) => listFileDescriptors(pid).some((target) => sockets.includes(target)));
}
