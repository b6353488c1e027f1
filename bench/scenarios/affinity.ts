import type { Section } from '../analysis/analysis.ts';
import { bars } from '../analysis/charts.ts';
import type { Claim } from '../analysis/claims.ts';
import type { Finding } from '../analysis/content.ts';
import { finding, formatCell, formatProportionCell, table } from '../analysis/findings.ts';
import { capitalizeText, formatList, formatPercent } from '../core/format.ts';
import { removeDuplicates } from '../core/lists.ts';
import type { ArmRecord, Protocol, RunInfo, Tags } from '../core/records.ts';
import { ROUTING_HEADER } from '../fleet/balancers/balancer.ts';
import { recordRequests } from '../generator/cross-check.ts';
import { replayRequest } from '../generator/replay.ts';
import { allOf, atMost, shareAtLeast, shareAtMost } from '../judging/rules.ts';
import { armsWith, armWith, completionsOf, failuresOf, getImbalanceRatio, getPhasesIncludingExcluded, rowsOf } from '../metrics/calls.ts';
import { createExactEstimate, derive, isKnown, type Measured, scaleEstimate } from '../metrics/measured.ts';
import { meanOver, requireMultipleReplicas, shareOver } from '../metrics/samples.ts';
import type { Workload } from '../workload/types.ts';
import { type Arm, defineScenario, type Settings, type Trial } from './scenario.ts';
import { applyBareServer, echoWorkload, getArrivalRate, getBareServerNotes, getReplicaCount } from './shared.ts';

type PhaseName = 'main' | 'many';
type RecordedArm = ArmRecord<Tags, PhaseName>;

const ROUTINGS = ['round-robin', 'least-conn', 'session-hash', 'id-prefix', 'id-rewrite', 'cookie', 'header'] as const;
/** Enough arrivals to show a 99.9% completion rate. A slow server stops at `durationMs` instead. */
const LARGE_SAMPLE_LOAD = { concurrency: 8, maxArrivals: 3100, durationMs: 10_000 };

/** In entries of the mix: three calls, and a new client's handshake. */
const CONVERSATION_COST = 4;

/** A single call becomes three, since it takes a conversation to show what routing does to a session. */
const expandToConversations = (workload: Workload, pauseMs: number): Workload => ({
  ...workload,
  mix: workload.mix.map(({ steps, ...rest }) => ({
    ...rest,
    steps: steps.length > 1 ? steps : [0, pauseMs, pauseMs].map((thinkMs) => ({ ...steps[0], thinkMs })),
  })),
});

/** Sends one logged request straight to each replica. */
async function replayOnAllReplicas({ localSpec, fleet }: Trial<PhaseName>): Promise<Record<string, number>> {
  const [loggedRequest] = localSpec ? await recordRequests(localSpec, 1) : [];
  if (!localSpec || !loggedRequest) return {};
  const replies = await Promise.all(
    fleet.replicas.map(({ slot }, round) =>
      replayRequest({ ...localSpec.target, http2: false, url: fleet.urlOf(slot) }, loggedRequest, round),
    ),
  );
  return { replaysOk: replies.filter(({ failure }) => !failure).length };
}

function createArms(settings: Settings): Arm<Tags, PhaseName>[] {
  const { workload = echoWorkload, isReference, durationMs = 2000 } = settings;
  const ratePerSec = getArrivalRate(settings, isReference ? 80 : 40, CONVERSATION_COST);
  // Each conversation is a new client's, so that a lucky session cannot make up for the others.
  const newClients = { arrivalsPerClient: 1, lazySessions: true, clientHeader: ROUTING_HEADER };
  const routingArms = (['session', 'sessionless', 'stateless'] as const).flatMap((protocol) =>
    ROUTINGS.map(
      (routing): Arm<Tags, PhaseName> => ({
        name: `${protocol === 'session' ? 'sessions' : protocol}, ${routing}`,
        topology: applyBareServer({ protocol, routing, replicas: getReplicaCount(settings) }),
        load: { workload: expandToConversations(workload, 30), ratePerSec, durationMs, ...newClients },
        repeats: [protocol === 'sessionless' || (protocol === 'stateless' && routing.startsWith('id-')) ? 0 : 1, 1],
        purpose: 'counts',
        referenceOnly: routing === 'id-prefix',
        async procedure(trial) {
          await trial.measure('main', {}, { sample: () => replayOnAllReplicas(trial) });
          const isClaimArm = protocol === 'stateless' && routing === 'round-robin';
          if (isClaimArm)
            await trial.measure('many', { ...LARGE_SAMPLE_LOAD, workload: expandToConversations(workload, 0) }, { skipsUsage: true });
        },
      }),
    ),
  );
  // By default the clients of a cookie arm store cookies. The official clients do not.
  const cookielessArms = routingArms
    .filter(({ topology }) => topology.protocol === 'session' && topology.routing === 'cookie')
    .map((arm) => ({
      ...arm,
      name: `${arm.name} that clients do not keep`,
      load: { ...arm.load, cookies: false },
      tags: { dropsCookies: true },
    }));
  return [...routingArms, ...cookielessArms];
}

function computeRoutingMetrics(arm: RecordedArm | undefined) {
  const replayed = meanOver(arm, 'main', (_, { values }) => values.replaysOk);
  const refused = derive({ replayed }, (values) => (arm?.replicas ?? 0) - values.replayed);
  return {
    completed: requireMultipleReplicas(
      arm,
      shareOver(arm, getPhasesIncludingExcluded(arm, 'many').length > 0 ? 'many' : 'main', completionsOf),
    ),
    failed: shareOver(arm, 'main', failuresOf),
    imbalance: meanOver(arm, 'main', (load) => getImbalanceRatio(load, arm?.replicas ?? 1)),
    replayed,
    replaysRefused: requireMultipleReplicas(arm, isKnown(refused) ? createExactEstimate(refused.value) : refused),
  };
}

const computeMeasures = (armRecords: RecordedArm[]) => ({
  rows: rowsOf(armRecords, computeRoutingMetrics),
  stateless: computeRoutingMetrics(armWith(armRecords, { protocol: 'stateless', routing: 'round-robin' })),
  unpinnedSessions: computeRoutingMetrics(armWith(armRecords, { protocol: 'session', routing: 'round-robin' })),
  stickySessions: computeRoutingMetrics(armWith(armRecords, { protocol: 'session', routing: 'cookie' })),
});

type Measures = ReturnType<typeof computeMeasures>;

const claims: Claim<Measures>[] = [
  {
    id: 'replay',
    statement: 'One logged request is enough to replay a call on any replica',
    rule: atMost(0, '', 'the number of replicas that refuse a logged stateless request', ({ stateless }) => stateless.replaysRefused),
  },
  {
    id: 'round-robin',
    statement: 'Stateless calls work behind plain round-robin',
    rule: shareAtLeast(0.999, 'stateless conversations that complete behind it', ({ stateless }) => stateless.completed),
  },
  {
    id: 'round-robin-sessions',
    statement: 'Sessions need sticky routing',
    rule: allOf(
      shareAtMost(0.9, 'conversations on sessions that complete behind round-robin', ({ unpinnedSessions }) => unpinnedSessions.completed),
      shareAtLeast(0.9, 'conversations on sessions that complete with sticky routing', ({ stickySessions }) => stickySessions.completed),
    ),
  },
];

function describeProtocolRouting(protocol: Protocol, rows: Measures['rows']): Finding | undefined {
  const byRouting: Record<string, Measured> = Object.fromEntries(
    rows
      .filter((row) => isKnown(row.completed))
      .map((row) => [row.tags.dropsCookies ? 'a cookie that clients do not keep' : row.routing, row.completed]),
  );
  return finding(byRouting, (shares) => {
    const passedRoutings = Object.entries(shares).flatMap(([routing, { value }]) => (value === 1 ? routing : []));
    const failedRoutings = Object.entries(shares).flatMap(([routing, { value }]) =>
      value < 1 ? `${routing} (${formatPercent(value)} completed)` : [],
    );
    const parts = [
      passedRoutings.length > 0 && `all completed under ${formatList(passedRoutings)}`,
      failedRoutings.length > 0 && `failed under ${formatList(failedRoutings)}`,
    ].filter(Boolean);
    return parts.length > 0 && `${capitalizeText(protocol)} conversations ${parts.join(', and ')}.`;
  });
}

const buildSection = ({ rows, stateless, stickySessions }: Measures, _arms: RecordedArm[], run: RunInfo): Section => ({
  findings: [
    ...removeDuplicates(rows.map(({ protocol }) => protocol)).map((protocol) =>
      describeProtocolRouting(protocol, armsWith(rows, { protocol })),
    ),
    finding(
      { replayed: stateless.replayed },
      (shown) => `A replay of a logged stateless request succeeded on ${shown.replayed} of ${rows[0]?.replicas} replicas.`,
    ),
    finding(
      { replayed: stickySessions.replayed },
      (shown) => `A replay of a session's request succeeded on ${shown.replayed} of ${rows[0]?.replicas}.`,
    ),
  ],
  remarks: getBareServerNotes(run),
  tables: [
    table('Each protocol under each routing', rows, {
      'conversations completed': ({ completed }) => formatProportionCell(completed),
      'calls failed': ({ failed }) => formatCell(failed, (share) => share.percent),
      'busiest ÷ mean': (row) => row.imbalance,
    }),
  ],
  charts: [bars('Whole conversations that completed', '% of conversations', rows, ({ completed }) => scaleEstimate(completed, 100))],
});

export default defineScenario({
  question: 'Which routing does each protocol need, and how even is it?',
  takesOwnServer: true,
  comparesRoutings: true,
  options: ['replicas', 'rate', 'duration', 'routing'],
  hasDefaultRate: true,
  arms: createArms,
  measure: computeMeasures,
  claims,
  view: buildSection,
});
