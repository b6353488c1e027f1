import type { Section } from '../analysis/analysis.ts';
import { bars } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import { finding, formatCell, formatIntervalCell, mergeFindings, table } from '../analysis/findings.ts';
import { capitalizeText } from '../core/format.ts';
import type { ArmRecord, LoadResult, Phase } from '../core/records.ts';
import type { Topology } from '../fleet/topology.ts';
import { allOf, atMost, orOnlyIf, type Rule } from '../judging/rules.ts';
import { armWith, count, countCompletedCalls, failuresOf, mergeCounts, rowsOf } from '../metrics/calls.ts';
import { cpuSamples } from '../metrics/cost.ts';
import { getSlicesInRange } from '../metrics/disruption.ts';
import { pairedChange, shareOver, typical } from '../metrics/samples.ts';
import type { ArmLoad } from '../runner/experiment.ts';
import { conversation } from '../workload/types.ts';
import { type Arm, defineScenario, type Settings, type Trial } from './scenario.ts';
import { echoWorkload, issueToken } from './shared.ts';

const AUTH_METHODS = {
  'no auth': {},
  RS256: { auth: 'jwt', tokenAlgorithm: 'RS256' },
  ES256: { auth: 'jwt', tokenAlgorithm: 'ES256' },
  'cache of verified tokens': { auth: 'cached-jwt', tokenAlgorithm: 'RS256' },
  introspection: { auth: 'introspection', tokenAlgorithm: 'RS256' },
} satisfies Record<string, Pick<Topology, 'auth'> & Pick<ArmLoad, 'tokenAlgorithm'>>;

type Method = keyof typeof AUTH_METHODS;
type Factors = { method: Method };
type PhaseName = 'peak' | 'expiry';
type RecordedArm = ArmRecord<Factors, PhaseName>;

/** 1% of a 20 ms tool. */
const MAX_EXTRA_CPU_US = 200;

async function measureTokenExpiry({ fleet, measure }: Trial<PhaseName>, alg: string): Promise<void> {
  const { header, expiresAtEpochMs } = await issueToken(fleet, { alg, ttl: '1' });
  const workload = conversation({ tool: 'echo', headers: { authorization: header } });
  const sampleValues = async (originEpochMs: number) => ({ expiresAtMs: expiresAtEpochMs - originEpochMs });
  const durationMs = Math.max(0, expiresAtEpochMs - Date.now()) + 500;
  await measure(
    'expiry',
    { workload, tokenAlgorithm: undefined, ratePerSec: 200, durationMs, sliceMs: 20 },
    { sample: sampleValues, purpose: 'counts' },
  );
}

const createArms = ({ durationMs = 700 }: Settings): Arm<Factors, PhaseName>[] =>
  (Object.keys(AUTH_METHODS) as Method[]).map((method) => {
    const { auth, tokenAlgorithm }: Pick<Topology, 'auth'> & Pick<ArmLoad, 'tokenAlgorithm'> = AUTH_METHODS[method];
    return {
      name: method,
      topology: { protocol: 'stateless', routing: 'direct', replicas: 1, auth },
      load: { workload: echoWorkload, concurrency: 16, durationMs, tokenAlgorithm },
      tags: { method },
      purpose: 'cost',
      mainPhase: 'peak',
      warmupCalls: 6000,
      warmsUntilSteady: true,
      repeats: [3, 8],
      async procedure(trial) {
        await trial.measure('peak');
        if (tokenAlgorithm && trial.repeat === 0) await measureTokenExpiry(trial, tokenAlgorithm);
      },
    };
  });

function countAcceptedAfterExpiry(load: LoadResult, { values }: Phase): [number, number] {
  const afterExpiry = mergeCounts(getSlicesInRange(load, values.expiresAtMs ?? 0, load.durationMs));
  return [count(afterExpiry, 'ok'), countCompletedCalls(afterExpiry)];
}

function computeMeasures(armRecords: RecordedArm[]) {
  const getCpuSamples = (method: Method) => cpuSamples(armWith(armRecords, { method }), 'peak');
  const computeExtraUs = (method: Method) => pairedChange(getCpuSamples('no auth'), getCpuSamples(method)).absolute;
  return {
    rows: rowsOf(armRecords, (arm) => ({
      cpuUs: typical(getCpuSamples(arm.tags.method)),
      extraUs: computeExtraUs(arm.tags.method),
      refused: shareOver(arm, 'peak', failuresOf),
      acceptedLate: shareOver(arm, 'expiry', countAcceptedAfterExpiry),
    })),
    extraUs: {
      RS256: computeExtraUs('RS256'),
      ES256: computeExtraUs('ES256'),
      'a cache of verified tokens': computeExtraUs('cache of verified tokens'),
      introspection: computeExtraUs('introspection'),
    },
  };
}

type Measures = ReturnType<typeof computeMeasures>;

const createCpuLimitRule = (method: keyof Measures['extraUs']): Rule<Measures> =>
  atMost(MAX_EXTRA_CPU_US, 'µs', `the extra CPU per call with ${method}`, ({ extraUs }) => extraUs[method]);

const localValidationRule = allOf(
  createCpuLimitRule('RS256'),
  createCpuLimitRule('ES256'),
  createCpuLimitRule('a cache of verified tokens'),
);

const claims: Claim<Measures>[] = [
  {
    id: 'token-check',
    statement: 'Validating the token on every call is cheap',
    rule: orOnlyIf(
      allOf(createCpuLimitRule('introspection'), localValidationRule),
      'tokens are signed, so that the issuer is not queried on each call',
      localValidationRule,
    ),
  },
];

function buildSection({ rows }: Measures): Section {
  const authRows = rows.filter(({ tags }) => tags.method !== 'no auth');
  return {
    findings: authRows.flatMap(({ name, extraUs, acceptedLate, refused }) => [
      mergeFindings(
        finding({ extraUs }, (shown) => `${capitalizeText(name)}, CPU per call against no auth: ${shown.extraUs.change('µs')}.`),
        finding({ acceptedLate }, (shown) => `${shown.acceptedLate.ofTotal} calls were accepted after their token expired.`),
      ),
      finding(
        { refused },
        (shown) => shown.refused.value > 0 && `${capitalizeText(name)}: ${shown.refused.share} of calls with a valid token failed.`,
      ),
    ]),
    tables: [
      table('CPU per call of the replica and the issuer, with 95% intervals', rows, {
        'CPU (µs)': ({ cpuUs }) => formatIntervalCell(cpuUs),
        'more than with no auth (µs)': (row) => (authRows.includes(row) ? formatIntervalCell(row.extraUs) : ''),
        'accepted after expiry': ({ acceptedLate }) => formatCell(acceptedLate, ({ ofTotal }) => ofTotal),
      }),
    ],
    charts: [bars('CPU per call, by token validation method', 'µs, with 95% intervals', rows, ({ cpuUs }) => cpuUs)],
  };
}

export default defineScenario({
  question: 'What does checking a token on every call cost, and does an expired one fail at once?',
  options: ['duration'],
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: buildSection,
});
