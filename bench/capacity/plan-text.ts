// Text for capacities and plans, shared by the terminal and the report.

import type { Table } from '../analysis/content.ts';
import { formatCount, formatDuration, formatList, formatNumber, formatPercent } from '../core/format.ts';
import { removeDuplicates } from '../core/lists.ts';
import { describeDiagnosis } from '../diagnose/diagnosis.ts';
import { findInvalidCapacity, findUnconfirmedObjectives } from './estimate.ts';
import { describeUnreachableObjective } from './light-load.ts';
import type { ReplicaModel } from './model.ts';
import { formatObjectiveMetric, getMinSampleCount, type Objective } from './objectives.ts';
import { type FleetSizing, MAX_REPLICAS, type Plan, type PlanRequest } from './planner.ts';
import type { FittedProfile, ReplicaProfile } from './profile.ts';

export const formatObjectives = (objectives: Objective[]): string => formatList(objectives.map(({ text }) => text));

/** If all plans are for one replica type, the sentence includes the first plan's replica count. */
export function describePlanRequest({ ratePerSec, spare, zones }: PlanRequest, objectives: Objective[], plans: Plan[]): string {
  const outageText = zones ? `one of ${zones} zones down` : spare > 0 ? `${formatCount(spare, 'replica')} down` : 'no replica down';
  const requestText = `For ${formatNumber(ratePerSec)} calls/s at ${formatObjectives(objectives)}, with ${outageText}`;
  const [first] = plans;
  if (first?.status !== 'planned' || plans.some(({ subject }) => subject !== first.subject)) return `${requestText}:`;
  return `${requestText}, deploy ${formatCount(first.replicas, 'replica')} in total (${first.name}).`;
}

export function describeModel({ tools, slots, maxPerSec, admits, otherResources = [], pause }: ReplicaModel): string {
  const getQuotedToolNames = (usesSlot: boolean): string[] => tools.flatMap((tool) => (tool.usesSlot === usesSlot ? `"${tool.name}"` : []));
  return [
    `The queueing model of the replica has a concurrency limit of about ${formatCount(Math.max(1, Math.round(slots)), 'call')} and saturates at ${formatNumber(maxPerSec)} calls/s.`,
    getQuotedToolNames(false).length > 0 &&
      `That limit applies to ${formatList(getQuotedToolNames(true))}, but not to ${formatList(getQuotedToolNames(false))}.`,
    ...otherResources.map((resource) =>
      resource.isShared
        ? `Every call also passes through a shared limit of about ${formatCount(Math.max(1, Math.round(resource.slots)), 'call')}.`
        : `A separate limit of about ${formatCount(Math.max(1, Math.round(resource.slots)), 'call')} applies to ${formatList(Object.keys(resource.holdShares).map((name) => `"${name}"`))}.`,
    ),
    pause && `The whole process pauses for about ${formatDuration(pause.durationMs)} every ${formatDuration(pause.everyMs)}.`,
    admits && `It rejects calls when ${formatNumber(admits)} are in flight.`,
  ]
    .filter(Boolean)
    .join(' ');
}

/** Describes the result of validating the model against a measured trial. */
export function describeModelValidation({ model, check, isCalibrated }: FittedProfile): string {
  if (!model) return 'No queueing model was fitted, because no queue built up. The results come from open-loop trials only.';
  if (!check) return 'No trial was long enough to validate the model, so it is not used for other fleet sizes.';
  const formatLatency = (ms: number | null): string => (ms === null ? 'unbounded, because calls failed' : formatDuration(ms));
  const { ratePerSec, objective, observedMs, predictedMs, isMatch } = check;
  const latencyText = `${formatObjectiveMetric(objective)} was ${formatLatency(observedMs)}, and the model predicts ${formatLatency(predictedMs)}`;
  const comparisonText = `at ${formatNumber(ratePerSec)} calls/s, ${objective.limitMs === undefined ? 'the number of failed calls was not as predicted' : latencyText}`;
  if (isMatch) return `The model passed validation: ${comparisonText}.`;
  if (isCalibrated)
    return `The model failed validation: ${comparisonText}. Its queueing delay was fitted to the trials, and it only interpolates between them.`;
  return `The model failed validation: ${comparisonText}. The results use open-loop trials only.`;
}

function describeUrlReplicas({ replicasBehindUrl: replicaCount }: ReplicaProfile): string[] {
  if (replicaCount === undefined) return [];
  const unit =
    replicaCount > 1
      ? `${replicaCount} replicas responded at the URL, and the plan counts them as one replica: multiply each count by ${replicaCount}.`
      : 'The plan counts the URL as one replica. If several serve it, multiply each count by their number.';
  return [`${unit} A shared database or balancer is assumed not to be a bottleneck.`];
}

const describeProtocol = ({ protocol }: ReplicaProfile): string[] =>
  protocol === 'sessionless' ? ['Sessionless means a 2025 server that issues no session, so any replica can serve any call.'] : [];

export const describeUnconfirmedObjectives = (subject: Pick<ReplicaProfile, 'serviceTimes'>, objectives: Objective[]): string[] =>
  findUnconfirmedObjectives(subject, objectives).map(
    ({ objective, calls }) =>
      `${objective.text} is not confirmed: only ${formatCount(calls, 'call')} ran at light load, and it requires ${formatNumber(getMinSampleCount(objective))}. Raise --budget.`,
  );

const NO_PREDICTION_REASONS: Record<Plan['basis'], string> = {
  model: 'the tools’ service times may already violate the objectives, and there are too few samples to determine that. Raise --budget.',
  'at-least': 'no rate was confirmed to meet these objectives.',
  shortfall: 'a measured fleet was below the model’s prediction, so its replicas share a bottleneck and more of them may not help.',
  confirmed: 'no rate was confirmed to meet these objectives. Run "mcpscale capacity" with them.',
  'host-limited': 'the generator or the host set the run’s limit, and not the server. Repeat the run on an idle host, or with more cores.',
  unconfirmed: 'the run confirmed no rate. Its report says why.',
  invalid: 'the run found a problem that no number of replicas solves.',
  'rate-limit': 'a rate limit set the run’s capacity, and the replicas may share it.',
  'model-missed': 'the model failed validation. Measure larger fleets with "mcpscale run scaling".',
  'no-model': 'there is no validated model of the server. Measure larger fleets with "mcpscale run scaling".',
};

export function getPlanNotes(plan: Plan): string[] {
  if (plan.status === 'none-will-do') {
    return [
      plan.obstacle
        ? describeUnreachableObjective(plan.obstacle)
        : `Even ${formatNumber(MAX_REPLICAS)} replicas cannot meet the objectives at this rate.`,
    ];
  }
  if (plan.status === 'not-measured') {
    const coverageText =
      plan.mostPerSec > 0
        ? `The measurements cover up to ${formatNumber(plan.mostPerSec)} calls/s. There is no prediction above that`
        : 'There is no prediction';
    return [`${coverageText}, because ${NO_PREDICTION_REASONS[plan.basis]}`];
  }
  const isSkewed = plan.routing === 'sticky' && plan.clients === 'skewed';
  return [
    ...(plan.range[0] < plan.replicas
      ? ['Each count uses the pessimistic end of the capacity range, and "lower bound" uses the optimistic end.']
      : []),
    ...(plan.basis === 'at-least' ? ['The server’s limit was not reached, so these counts are upper bounds.'] : []),
    ...(plan.basis === 'confirmed' ? ['Each replica is assumed to sustain the confirmed rate, with no gain from balancing.'] : []),
    ...(isSkewed
      ? [
          `With skewed clients, ${formatPercent(0.05)} of them make half of the calls, and the busiest replica must meet the objectives. That matters only with a sticky balancer.`,
        ]
      : []),
  ];
}

const describePlanEvidence = (subject: ReplicaProfile, objectives: Objective[]): string[] => [
  ...(subject.confirmation
    ? [
        `One replica was confirmed at ${formatNumber(subject.confirmation.perSec)} calls/s, for the run’s objectives. Every other figure is a prediction.`,
      ]
    : []),
  describeModelValidation(subject),
  ...describeUnconfirmedObjectives(subject, objectives),
  ...(objectives.some(({ limitMs }) => limitMs !== undefined)
    ? []
    : ['There is no latency objective, so each replica is planned near saturation.']),
];

function describeClientMemory({ protocol, replicaBytes, bytesPerClient }: ReplicaProfile): string[] {
  if (replicaBytes === undefined) return ['Memory is unknown, because the run did not measure the server’s process.'];
  if (bytesPerClient !== undefined) return [];
  if (protocol !== 'session')
    return ['The server keeps no sessions, so --clients adds no session memory. The memory of open connections is unknown.'];
  return [
    `Session memory is unknown, so no total is given. A replica used ${formatNumber(replicaBytes / 1e6)} MB with few sessions. "mcpscale run scaling" measures the memory per session.`,
  ];
}

/** Returns the deduplicated notes for `plans` and their replica profiles. */
export function collectPlanNotes(
  plans: Plan[],
  subjects: ReplicaProfile[],
  objectives: Objective[],
  { clients }: Pick<PlanRequest, 'clients'>,
): string[] {
  const prefixProfileName = (subject: ReplicaProfile, text: string): string =>
    subjects.length > 1 ? `For ${subject.name}: ${text[0]?.toLowerCase()}${text.slice(1)}` : text;
  const perPlanNotes = removeDuplicates(plans.flatMap(getPlanNotes)).map((note) => {
    const unplanned = plans.filter((plan) => plan.replicas === null && getPlanNotes(plan).includes(note));
    return unplanned.length > 0 && unplanned.length < plans.length ? `${unplanned.map(({ name }) => name).join('; ')}: ${note}` : note;
  });
  const perProfileNotes = subjects.flatMap((subject) =>
    [
      ...describeProtocol(subject),
      ...subject.diagnoses.map(describeDiagnosis),
      ...(findInvalidCapacity(subject.diagnoses) ? [] : describePlanEvidence(subject, objectives)),
      ...(clients === undefined ? [] : describeClientMemory(subject)),
      ...describeUrlReplicas(subject),
    ].map((text) => prefixProfileName(subject, text)),
  );
  return [...perPlanNotes, ...perProfileNotes];
}

const UNPLANNED_LABELS = { 'none-will-do': 'infeasible', 'not-measured': 'not measured' };

export function createPlanTable(plans: Plan[]): Table {
  const columns: [string, (plan: Plan & FleetSizing) => string | undefined][] = [
    ['replicas', ({ replicas }) => formatNumber(replicas)],
    ['lower bound', ({ range: [lowerBound], replicas }) => (lowerBound < replicas ? formatNumber(lowerBound) : '')],
    ['calls/s per replica', (plan) => formatNumber(plan.loadPerReplicaPerSec)],
    ['during an outage', (plan) => (plan.serving < plan.replicas ? formatNumber(plan.loadWithSparesDownPerSec) : undefined)],
    ['memory (MB)', ({ memoryBytes }) => (memoryBytes === undefined ? undefined : formatNumber(memoryBytes / 1e6))],
    ['cost per month', ({ monthlyCost }) => monthlyCost?.toFixed(2)],
  ];
  const visibleColumns = columns.filter(
    ([, formatCell], index) => index === 0 || plans.some((plan) => plan.status === 'planned' && formatCell(plan)),
  );
  const formatCells = (plan: Plan): string[] =>
    visibleColumns.map(([, formatCell], index) =>
      plan.status === 'planned' ? (formatCell(plan) ?? '') : index === 0 ? UNPLANNED_LABELS[plan.status] : '',
    );
  return {
    title: 'Replicas, spares included',
    columns: ['', ...visibleColumns.map(([label]) => label)],
    rows: plans.map((plan) => [plan.name, ...formatCells(plan)]),
  };
}
