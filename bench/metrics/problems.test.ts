import { expect, test } from 'vitest';
import { describeProblem } from '../core/problem.ts';
import { classifySocketError } from '../http/socket-failure.ts';
import { createLoadFixture } from '../testing/records.ts';
import { detectProblems } from './problems.ts';

const createLaggingLoad = (lagMs) => ({ generator: { busiestCoreShare: 0.1, lagMs: { p90: lagMs / 10, p99: lagMs } } });
const saturatedGeneratorLoad = { concurrency: 8, generator: { busiestCoreShare: 0.95, lagMs: {} } };
const createHostLoad = (busyShare, ownShare) => ({ host: { scope: 'machine', cores: 2, busyShare, ownShare } });

test.each([
  ['a valid phase', {}, {}, []],
  ['lag over 5 ms', createLaggingLoad(6), {}, ['lag']],
  ['lag that is small relative to the latency', { ...createLaggingLoad(6), latencyMs: 100 }, {}, []],
  ['p99 lag with too few calls for a p99', { ...createLaggingLoad(6), ok: 100 }, {}, []],
  ['lag where calls are only counted', createLaggingLoad(40), { purpose: 'counts' }, []],
  ['high lag where calls are only counted', createLaggingLoad(60), { purpose: 'disruption' }, ['lag']],
  ['a saturated generator in a capacity phase', saturatedGeneratorLoad, { purpose: 'capacity' }, ['busy-generator']],
  ['a saturated generator in a cost phase', saturatedGeneratorLoad, { purpose: 'cost', ...createHostLoad(1) }, []],
  ['a late start', {}, { startedLateMs: 60 }, ['late-start']],
  ['a saturated host in a capacity phase', {}, { purpose: 'capacity', ...createHostLoad(0.95) }, ['busy-host']],
  ['a host below the CPU limit', {}, { purpose: 'capacity', ...createHostLoad(0.85) }, []],
  ['calls over the in-flight limit', { counts: { 'limit:in-flight': 1 } }, { purpose: 'counts' }, ['generator-limit']],
  ['a call with no outcome', { counts: { due: 1001 } }, {}, ['miscount']],
  ['a fault that outlasts the load', {}, { faults: [{ atMs: 0, endMs: 1e6 }] }, ['faults-outlasted-load']],
])('%s', (_name, load, conditions, kinds) => {
  const problems = detectProblems(createLoadFixture(load), { purpose: 'latency', startedLateMs: 0, faults: [], ...conditions });
  expect(problems.map(({ kind }) => kind)).toEqual(kinds);
  for (const problem of problems) expect(describeProblem(problem)).not.toMatch(/n\/a|undefined/);
});

test('the busy-host message distinguishes mcpscale’s CPU usage from that of other processes', () => {
  const describeBusyHost = (ownShare) => describeProblem({ kind: 'busy-host', ...createHostLoad(0.95, ownShare) });
  expect([describeBusyHost(0.9), describeBusyHost(0.3)]).toEqual([
    expect.stringContaining('own load'),
    expect.stringContaining('did not start used 65%'),
  ]);
});

test.each([
  [{ code: 'EMFILE' }, 'open-files'],
  [{ code: 'EADDRNOTAVAIL', address: '127.0.0.1' }, 'local-ports'],
  [{ code: 'ECONNREFUSED' }, undefined],
  [{ errors: [{ code: 'EADDRNOTAVAIL', address: '::1' }, { code: 'ECONNREFUSED' }] }, undefined],
  [{ errors: [{ code: 'ECONNREFUSED' }, { code: 'EADDRNOTAVAIL', address: '127.0.0.1' }] }, 'local-ports'],
])('the socket error %j maps to the generator limit %s', (error, limit) => {
  const failure = classifySocketError(error);
  expect([failure.kind, failure.limit]).toEqual([limit ? 'unsent' : 'network', limit]);
});
