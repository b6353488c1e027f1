import { spawn } from 'node:child_process';
import { expect, onTestFinished, test } from 'vitest';
import { findPidsByEnvironmentWithPs } from './process-table.ts';

test('ps finds a process by its environment, as it must where there is no /proc', async () => {
  const entry = `MCPSCALE_SERVICE=${crypto.randomUUID()}`;
  const child = spawn(process.execPath, ['-e', 'setTimeout(() => {}, 20000)'], {
    env: Object.fromEntries([entry.split('=')]),
    detached: true,
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  await expect.poll(() => findPidsByEnvironmentWithPs(entry)).toEqual([child.pid]);
});
