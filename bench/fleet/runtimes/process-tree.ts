import { findPidsByEnvironment, isAlive, listLiveProcesses, type ProcessInfo } from './process-table.ts';

/** Every process of a service inherits this variable, even one that has left its group and its parent. */
export const SERVICE_MARKER_VARIABLE = 'MCPSCALE_SERVICE';

export interface ProcessTreeRoot {
  processGroup: number;
  mark?: string;
}

function sendSignal(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // The process has already exited.
  }
}

/** All processes that one command started. `timeout`, `setsid` and daemons leave the process group, so the group alone is not enough. */
export class ProcessTree {
  #known: ProcessInfo[] = [];

  constructor(private readonly root: ProcessTreeRoot) {}

  listMembers(): ProcessInfo[] {
    const { processGroup, mark } = this.root;
    const all = listLiveProcesses();
    const markedPids = mark === undefined ? [] : findPidsByEnvironment(`${SERVICE_MARKER_VARIABLE}=${mark}`, all);
    const isMember = (info: ProcessInfo): boolean =>
      info.group === processGroup ||
      this.#known.some(({ pid, startTicks }) => pid === info.pid && startTicks === info.startTicks) ||
      markedPids.includes(info.pid);
    const members = new Set(all.filter(isMember));
    // Set iteration also visits entries added during the loop, so this reaches every descendant.
    for (const { pid } of members) for (const child of all) if (child.parent === pid) members.add(child);
    this.#known = [...members];
    return this.#known;
  }

  get hasExited(): boolean {
    return !this.#known.some(isAlive) && this.listMembers().length === 0;
  }

  signal(name: NodeJS.Signals): void {
    // Listed first, since a child whose parent has died can no longer be traced to it.
    const outsideGroup = this.listMembers().filter(({ group }) => group !== this.root.processGroup);
    sendSignal(-this.root.processGroup, name);
    for (const { pid } of outsideGroup) sendSignal(pid, name);
  }
}
