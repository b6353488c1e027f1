import { expect, test } from 'vitest';
import { openRun } from '../cli/analysers.ts';
import { resolvePackagePath } from '../core/paths.ts';
import { collectBalancerConfigs } from './configs.ts';

test('no config that a report offers has the timeouts of the experiment', () => {
  const results = openRun(resolvePackagePath('results', 'reference'));
  const listShortTimeouts = (texts) =>
    texts.join('\n').match(/^ *(timeout server|proxy_read_timeout|default-server check inter) \d{1,4}ms/gm) ?? [];
  expect(listShortTimeouts(Object.values(results.run.configs)).length).toBeGreaterThan(0);
  expect(listShortTimeouts(collectBalancerConfigs(results).map(({ text }) => text))).toEqual([]);
});
