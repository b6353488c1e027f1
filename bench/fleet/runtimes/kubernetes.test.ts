import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { runCli } from '../../testing/drive.ts';

test('--dry-run prints manifests with a deadline and no credential, and the context is never assumed', async () => {
  const flags = ['run', 'failover', '--runtime', 'kubernetes', '--generators', '3', '-H', 'Authorization: Bearer hunter2hunter2'];
  const { stdout } = await runCli([...flags, '--dry-run']);
  const objects = parseAllDocuments(stdout).map((document) => document.toJS());
  expect(objects.filter(({ kind }) => kind === 'Deployment')).toHaveLength(4);
  expect(objects.find(({ kind }) => kind === 'Job').spec).toMatchObject({
    completionMode: 'Indexed',
    completions: 3,
    activeDeadlineSeconds: 900,
  });
  const containers = objects.flatMap(({ spec }) => spec?.template?.spec.containers ?? []);
  const restricted = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  };
  expect(containers).toMatchObject(new Array(5).fill({ securityContext: restricted }));
  expect(stdout).not.toContain('hunter2');
  expect(await runCli(flags)).toMatchObject({ code: 2, stderr: expect.stringContaining('--context') });
});
