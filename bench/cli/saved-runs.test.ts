// Saved runs load completely, and their analysis reports only what the records support.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { analyseRun } from '../analysis/results.ts';
import { compareRuns } from '../compare/saved-runs.ts';
import { createSlug } from '../core/format.ts';
import { resolvePackagePath } from '../core/paths.ts';
import { summarizePhase } from '../metrics/summary.ts';
import { SCENARIOS } from '../scenarios/index.ts';
import { runCli } from '../testing/drive.ts';
import { createTempDirectory } from '../testing/servers.ts';
import { ANALYSERS, openRun } from './analysers.ts';

const FORMAT_1 = resolvePackagePath('bench', 'testing', 'format-1', 'reference');

/** The records of one scenario, with `change` applied to each arm. */
function loadModifiedRun(name, change = () => {}) {
  const { run } = openRun(FORMAT_1);
  const scenario = run.scenarios.find((entry) => entry.name === name);
  const getArmPhases = (arm) => arm.trials.flatMap(({ phases }) => phases);
  for (const arm of scenario.arms) change(arm, getArmPhases(arm));
  return { ...run, scenarios: [scenario] };
}

const getClaimVerdict = (run, id) => analyseRun(run, ANALYSERS).claims.find((claim) => claim.id === id).verdict;

test('every scenario of format 1 loads completely', () => {
  const { run, scenarios } = openRun(FORMAT_1);
  expect([run.formatVersion, scenarios.length]).toEqual([1, 15]);
  for (const { name, arms, findings, charts, error } of scenarios) {
    const lines = readFileSync(join(FORMAT_1, 'records', `${name}.ndjson`), 'utf8').split('\n').length - 1;
    expect([arms.flatMap(({ trials }) => trials).length, findings.length > 0, charts.length > 0, error]).toEqual([
      lines,
      true,
      true,
      undefined,
    ]);
  }
});

test('a load of format 1 yields the metrics that its original release printed', () => {
  const {
    formatVersion: _version,
    thresholds: _thresholds,
    dir,
    ...printed
  } = JSON.parse(readFileSync(resolvePackagePath('bench/testing/format-1/load.json')));
  const [phase] = openRun(resolvePackagePath('bench/testing/format-1', dir)).run.scenarios[0].arms[0].trials[0].phases;
  const roundToFourDigits = (summary) =>
    JSON.parse(JSON.stringify(summary, (_, value) => (typeof value === 'number' ? Number(value.toPrecision(4)) : value)));
  expect(roundToFourDigits(summarizePhase(phase, dir))).toMatchObject(roundToFourDigits(printed));
});

test('in format 1, trials that shared a process are one sample, and calls that failed are not lost effects', () => {
  const measureScenario = (name) => ANALYSERS.get(name).measure(loadModifiedRun(name).scenarios[0].arms);
  expect(measureScenario('overhead').extraCpu.absolute).toEqual({ value: expect.any(Number), n: 2 });
  expect(measureScenario('failover').plain).toMatchObject({ failed: { count: 23, n: 2396 }, effectsLost: { value: 0 } });
});

test('with no trials, no scenario has a finding, a verdict or an error', () => {
  const { run } = openRun(FORMAT_1);
  const emptied = run.scenarios.map((scenario) => ({ ...scenario, arms: scenario.arms.map((arm) => ({ ...arm, trials: [] })) }));
  const { scenarios, claims } = analyseRun({ ...run, scenarios: emptied }, ANALYSERS);
  expect(scenarios.flatMap(({ findings, error }) => [...findings, ...(error ? [error] : [])])).toEqual([]);
  expect(claims.filter(({ verdict, value }) => verdict !== 'not-measured' || value !== null)).toEqual([]);
});

test('the state scenario alone leaves the no-shared-store claim unmeasured', () => {
  expect(getClaimVerdict(loadModifiedRun('state'), 'no-shared-store')).toBe('not-measured');
});

test('a single replica leaves the round-robin claims unmeasured', () => {
  const singleReplicaRun = loadModifiedRun('affinity', (arm) => Object.assign(arm, { replicas: 1 }));
  expect(new Set(analyseRun(singleReplicaRun, ANALYSERS).claims.map(({ verdict }) => verdict))).toEqual(new Set(['not-measured']));
});

test.each([
  ['calls were refused', ({ load }) => Object.assign(load.counts, { 'failed:http-error': load.counts.ok })],
  ['CPU could not be read', ({ usage }) => Object.assign(usage, { r1: { cpuUs: null } })],
])('saturation phases in which %s yield no cost per call', (_name, corruptPhase) => {
  const run = loadModifiedRun('overhead', (_arm, phases) => phases.forEach(corruptPhase));
  expect(getClaimVerdict(run, 'marginal-cpu')).toBe('not-measured');
});

test('the rounds of one soak are not compared as if they were trials', () => {
  const soak = { name: 'soak', run: loadModifiedRun('soak') };
  expect(new Set(compareRuns([soak, soak], ANALYSERS, 0.05).map(({ verdict }) => verdict))).toEqual(new Set(['undecided']));
});

test('an error in one analysis affects only that section', () => {
  const broken = { ...ANALYSERS.get('failover'), measure: () => expect.fail('no luck') };
  const { scenarios, claims } = analyseRun(openRun(FORMAT_1).run, new Map([...ANALYSERS, ['failover', broken]]));
  expect(scenarios.flatMap(({ name, error }) => (error ? [[name, error]] : []))).toEqual([['failover', 'no luck']]);
  expect(['failover', 'restart'].map((id) => claims.find((claim) => claim.id === id).verdict)).toEqual(['not-measured', 'does-not-hold']);
});

test('a user’s claim is evaluated and saved with its values, independently of the scenario file', async () => {
  const cwd = createTempDirectory();
  const source = `import { conversation, failuresOf, finding, shareAtMost, shareOver, stateless } from ${JSON.stringify(resolvePackagePath('dist', 'api.js'))};
    export default { question: '?',
      arms: () => [{ name: 'one', topology: stateless(1), load: { workload: conversation({ tool: 'echo' }), concurrency: 1, maxArrivals: 100, durationMs: 9000 } }],
      measure: ([arm]) => ({ failed: shareOver(arm, 'main', failuresOf) }),
      claims: [{ id: 'restart', statement: 'Few fail', rule: shareAtMost(0.05, 'calls that fail', ({ failed }) => failed) }],
      view: ({ failed }) => ({ findings: [finding({ failed }, (it) => it.failed.share)] }) };`;
  writeFileSync(join(cwd, 'mine.mjs'), source);
  const { json } = await runCli(['run', 'mine.mjs', '--runtime', 'local', '--out', 'o', '--json'], { cwd });
  expect(json.scenarios[0].findings).toMatchObject([{ text: '0% (0 of 100)', figures: { failed: { count: 0, n: 100 } } }]);
  for (const { claims } of [json, openRun(join(cwd, 'o'))]) {
    expect(claims.filter(({ verdict }) => verdict !== 'not-measured')).toMatchObject([{ id: 'mine/restart', verdict: 'holds', value: 0 }]);
  }
});

test('a plan from format 1 never recommends a fleet that the same run measured as too small', async () => {
  const { plans } = (await runCli(['plan', FORMAT_1, '--rate', '260', '--json'])).json;
  expect(plans.find(({ routing, clients }) => routing === 'sticky' && clients === 'skewed').replicas).toBeGreaterThan(2);
});

const roundFigures = (value) =>
  JSON.parse(JSON.stringify(value, (_, item) => (typeof item === 'number' ? Number(item.toPrecision(4)) : item)));

const readFormat2Output = (name) => JSON.parse(readFileSync(resolvePackagePath('bench/testing/format-2', `${name}.json`)));

const openFormat2Run = (name) => openRun(resolvePackagePath('bench/testing/format-2', name));

test('a load of format 2 gives the figures that its own release printed', () => {
  const { thresholds, firstFailures: _messages, ...printed } = readFormat2Output('load');
  const { run, gates } = openFormat2Run('load');
  const summary = summarizePhase(run.scenarios[0].arms[0].trials[0].phases[0], printed.dir);
  expect(Object.values(printed.tools).map(({ failed }) => failed > 0)).toContain(true);
  expect(roundFigures([summary, gates])).toMatchObject(roundFigures([printed, thresholds]));
});

test('a killed run of format 2 opens from its journal', () => {
  const { load } = openFormat2Run('killed').run.scenarios[0].arms[0].trials[0].phases[0];
  const failedCount = load.tools.search.failed + load.tools.lookup.failed;
  expect([load.counts.ok + failedCount, failedCount > 0]).toEqual([load.counts.due, true]);
});

test('a capacity of format 2 gives the capacity and the plans that its own release printed', async () => {
  const { capacityPerSec, range } = readFormat2Output('capacity');
  expect(roundFigures(openFormat2Run('capacity').scenarios[0].findings[0].figures.capacityPerSec)).toMatchObject(
    roundFigures({ value: capacityPerSec, interval: range }),
  );
  const { json } = await runCli(['plan', resolvePackagePath('bench/testing/format-2/capacity'), '--rate', '900', '--json']);
  const listCounts = ({ plans }) => plans.map(({ replicas }) => replicas);
  expect(listCounts(json)).toEqual(listCounts(readFormat2Output('plan')));
});

test('a renamed arm is matched with its earlier self', () => {
  const settings = { full: true, isReference: true, objective: {} };
  for (const { name, arms } of openRun(resolvePackagePath('results', 'reference')).scenarios) {
    const currentIds = SCENARIOS.get(name)
      .arms({ ...settings, balancers: ['nginx', 'haproxy'] })
      .map((arm) => arm.id ?? createSlug(arm.name));
    expect(arms.map(({ id }) => id).filter((id) => !currentIds.includes(id))).toEqual([]);
  }
});
