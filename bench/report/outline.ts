import type { AnalysedScenario, RunResults } from '../analysis/results.ts';
import { createSlug, formatCount, formatNumber, formatUtcTime } from '../core/format.ts';
import { removeDuplicates } from '../core/lists.ts';
import { describeProblem } from '../core/problem.ts';
import type { RunRecord } from '../core/records.ts';
import { INTERRUPTED_NOTICE } from '../core/records.ts';
import type { ClaimVerdict } from '../judging/rules.ts';
import { isUsablePhase } from '../metrics/calls.ts';
import { collectBalancerConfigs, getConfigFilePrefix, hasConfigFilePrefix } from './configs.ts';
import { createExecutiveSummary } from './executive-summary.ts';
import { createTermFinder } from './glossary.ts';

const METHODOLOGY = {
  loops:
    'In an open loop, calls arrive on a seeded schedule whether or not earlier ones have returned, and latency is measured from the scheduled start time. Peak rates, CPU per call and the times of single conversations come from a closed loop, where each client waits for its reply.',
  replies:
    'Every reply is parsed and matched to its call. Percentiles cover successful calls, come from merged histograms, and are reported with the failure rate.',
  trials:
    'Configurations run one at a time, in alternating order, and every trial starts new processes. A server whose CPU is measured is first warmed up until its rate is steady. Intervals are 95% confidence intervals over processes, and need at least three processes. CPU per call is a geometric mean, and its differences pair the processes of each round, which cancels drift in host speed. A claim holds only when the entire confidence interval satisfies its threshold.',
  faults:
    'Faults are real signals, shaded from when they began to when the replica recovered. Timelines plot each call at its scheduled start time.',
  marks: 'A phase in which the load generator or the host limited the rate or the latency is excluded.',
};

const RUNTIME_LABELS: Record<string, string> = { local: 'as local processes', docker: 'in Docker', kubernetes: 'in Kubernetes' };

function describeMethodology({ environment, scenarios }: RunRecord): string[] {
  const trials = scenarios.flatMap(({ arms }) => arms.flatMap((arm) => arm.trials));
  const hasFleets = environment.balancer !== 'none';
  const hasFaults = trials.some(({ phases }) => phases.some(({ faults }) => faults.length > 0));
  return [
    METHODOLOGY.loops,
    METHODOLOGY.replies,
    ...(hasFleets && trials.length > 1 ? [METHODOLOGY.trials] : []),
    ...(hasFleets && hasFaults ? [METHODOLOGY.faults] : []),
    ...(hasFleets ? [METHODOLOGY.marks] : []),
  ];
}

function formatSetupLine({ environment, scenarios, machine, startedAt }: RunRecord): string {
  const { runtime, server } = environment;
  const balancer = scenarios.some(({ arms }) => arms.some(({ routing }) => routing !== 'direct')) ? environment.balancer : 'none';
  const deployment =
    runtime === 'none'
      ? ''
      : `, run ${RUNTIME_LABELS[runtime] ?? `on ${runtime}`}${balancer === 'none' ? '' : ` behind ${balancer === 'embedded' ? 'the embedded balancer' : balancer}`}`;
  return `${server === 'reference' ? 'The reference servers' : server}${deployment}. ${machine.cores} cores of ${machine.cpu}, ${startedAt.slice(0, 10)} ${formatUtcTime(Date.parse(startedAt))} UTC.`;
}

function describeLimitations({ environment, machine }: RunRecord): string[] {
  if (environment.runtime === 'none' || environment.runtime === 'kubernetes') return [];
  return [
    `The generator, the balancer and every replica shared ${formatCount(machine.cores, 'core')} and communicated over loopback. Network delay and machine failure are only simulated, and this run cannot show how CPU-bound replicas scale. Ratios between configurations generalize to other machines better than absolute values.`,
  ];
}

function getScenarioNotes({ leftOut, voided, arms, error }: Omit<AnalysedScenario, 'best'>): string[] {
  const excludedPhases = arms.flatMap(({ name, trials }) =>
    trials.flatMap(({ phases }) => phases.filter((phase) => !isUsablePhase(phase)).map((phase) => ({ name, phase }))),
  );
  const reasons = removeDuplicates(leftOut.map(({ reason }) => reason));
  const firstExcluded = excludedPhases[0];
  const forceKilledArms = arms.filter(({ trials }) =>
    trials.some(({ phases }) => phases.some(({ faults }) => faults.some((fault) => fault.forced))),
  );
  return [
    ...(error ? [`Analysis of this section failed (${error}). Its records are saved, and other sections are unaffected.`] : []),
    ...voided.map(({ arm, repeat, reason }) => `Trial ${repeat + 1} of "${arm}" is invalid: ${reason}`),
    ...reasons.map(
      (reason) => `Skipped (${reason}): ${leftOut.flatMap((entry) => (entry.reason === reason ? entry.arm : [])).join('; ')}.`,
    ),
    ...forceKilledArms.map(({ name }) => `In "${name}" a replica did not exit on SIGTERM and was killed after the grace period.`),
    ...(firstExcluded
      ? [
          `Excluded from rates and latencies: ${formatCount(excludedPhases.length, 'phase')} in ${removeDuplicates(excludedPhases.map(({ name }) => name)).join('; ')}. In the first, ${firstExcluded.phase.problems.slice(0, 1).map(describeProblem)}`,
        ]
      : []),
  ];
}

/** Refuted claims come first. */
const VERDICT_GROUPS: [ClaimVerdict, string][] = [
  ['does-not-hold', 'These do not hold'],
  ['holds-only-if', 'These hold conditionally'],
  ['holds', 'These hold'],
  ['too-close', 'Inconclusive'],
];

function groupClaimsByVerdict({ claims, scenarios }: RunResults) {
  const findSectionName = (names: string[]): string => names.find((name) => scenarios.some((scenario) => scenario.name === name)) ?? '';
  const linkedClaims = claims.map((claim) => ({
    ...claim,
    scenario: findSectionName(claim.scenarios),
    anchor: createSlug(findSectionName(claim.scenarios)),
  }));
  return VERDICT_GROUPS.map(([verdict, heading]) => ({
    verdict,
    heading,
    claims: linkedClaims.filter((claim) => claim.verdict === verdict),
  })).filter((group) => group.claims.length > 0);
}

const describeDataWrap = ({ rowCount, usedRowCount }: NonNullable<RunRecord['dataWrap']>): string =>
  `The data file wrapped: ${formatNumber(usedRowCount)} arrivals used its ${formatCount(rowCount, 'row')}. A caching server has lower latency for repeated rows. To avoid repeats, add rows.`;

export function createReportOutline(results: RunResults) {
  const { run, scenarios } = results;
  const summary = createExecutiveSummary(results);
  const configs = collectBalancerConfigs(results);
  const findNewTerms = createTermFinder();
  return {
    ...summary,
    terms: findNewTerms([
      summary.advice ?? '',
      ...summary.gates.map(({ name }) => name),
      ...summary.blocks.flatMap(({ points }) => points.map(({ text }) => text)),
    ]),
    setup: formatSetupLine(run),
    notices: [
      ...(run.interrupted ? [`${INTERRUPTED_NOTICE} It shows what had been measured until then.`] : []),
      ...(run.dataWrap ? [describeDataWrap(run.dataWrap)] : []),
    ],
    claimGroups: groupClaimsByVerdict(results),
    scenarios: scenarios.map(({ best, ...scenario }) => ({
      ...scenario,
      anchor: createSlug(scenario.name),
      notes: getScenarioNotes(scenario),
      terms: findNewTerms([...scenario.findings.map(({ text }) => text), ...scenario.arms.map(({ name }) => name)]),
      best: best && {
        ...best,
        row: best.row ?? best.arm,
        config: configs.flatMap(({ files, anchor, kind }) =>
          files
            .filter((file) => hasConfigFilePrefix(file, getConfigFilePrefix(scenario.name, best)))
            .map((file) => ({ file, anchor, kind })),
        )[0],
      },
    })),
    configs,
    method: [...describeLimitations(run), ...describeMethodology(run)],
    facts: Object.entries({
      Command: run.command,
      Seed: run.seed,
      Machine: `${run.machine.cores} cores of ${run.machine.cpu}, ${formatNumber(run.machine.memoryBytes / 2 ** 30)} GiB, ${run.machine.os}`,
      ...(run.environment.cpusPerReplica && { 'CPU limit per replica': run.environment.cpusPerReplica }),
      Versions: Object.entries(run.versions)
        .map((entry) => entry.join(' '))
        .join(', '),
    }).map(([name, value]) => ({ name, value: String(value) })),
  };
}
