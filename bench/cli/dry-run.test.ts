import { expect, test } from 'vitest';
import { runCli } from '../testing/drive.ts';

test.for([
  ['rolling-restart', false],
  ['failover', true],
])('in Kubernetes, the pods of %s share a process namespace: %s', async ([scenario, isShared]) => {
  const flags = ['--runtime', 'kubernetes', '--dry-run', '--image', 'mine:1', '--tool', 'a', '--json'];
  const { manifests } = (await runCli(['run', scenario, ...flags])).json;
  expect(manifests.find((text) => text.includes('mine:1')).includes('shareProcessNamespace')).toBe(isShared);
});
