// The sentences that state a capacity, and what confirms it.

import { formatCount, formatDuration, formatList, formatNumber, formatPercent } from '../core/format.ts';
import type { Confirmation } from './confirmation.ts';
import { findUndersampledObjectives } from './confirmation.ts';
import type { Capacity } from './estimate.ts';
import { describeUnreachableObjective } from './light-load.ts';
import type { Objective } from './objectives.ts';
import { formatObjectiveMetric, getMinSampleCount } from './objectives.ts';
import { formatObjectives } from './plan-text.ts';
import type { MeasuredFleet, ReplicaProfile } from './profile.ts';
import type { RateTrial } from './trials.ts';
import { evaluateObjective } from './trials.ts';

const HOST_LIMIT_TEXT =
  'The generator or the host set the limit, so the server’s own is unknown. Stop other programs, add --workers, or use more cores.';

/** Such as "p95<300ms was 212 ms". */
function describeOutcome(trial: RateTrial, objective: Objective): string {
  const { misses, calls, quantileMs } = evaluateObjective(trial, objective);
  if (objective.limitMs === undefined) return `${formatNumber(misses)} of ${formatCount(calls, 'call')} failed`;
  return calls === 0 ? `no call tested ${objective.text}` : `${formatObjectiveMetric(objective)} was ${formatDuration(quantileMs)}`;
}

export function describeConfirmation({ perSec, trial, wasRestarted }: Confirmation, objectives: Objective[]): string[] {
  const outcomes = formatList(objectives.map((objective) => describeOutcome(trial, objective)));
  return [
    `Confirmed: in an open-loop trial of ${formatDuration(trial.durationMs)} at ${formatNumber(perSec)} calls/s${wasRestarted ? ' on a new process' : ''}, ${outcomes}.`,
    ...findUndersampledObjectives(trial, objectives).map(
      (objective) =>
        `${objective.text} is not confirmed: that trial had ${formatCount(evaluateObjective(trial, objective).calls, 'call')} for it, and it requires ${formatNumber(getMinSampleCount(objective))}.`,
    ),
  ];
}

/** "Raise --budget" is advised only where no failure or host limit explains the missing result. */
function describeUnknownCapacity(
  capacity: Capacity & { bound: 'unknown' },
  { diagnoses, failureText }: ReplicaProfile,
  fleet: MeasuredFleet,
  objectives: Objective[],
): string {
  if (capacity.diagnosis) return 'No capacity is given, because the calls would measure a cache and not the tool.';
  const isFailing = failureText !== undefined || diagnoses.some(({ id }) => id === 'rate-limit');
  const sentences = [
    `No rate was confirmed to meet ${formatObjectives(objectives)}.`,
    capacity.aboutPerSec && `The unconfirmed estimate is ${formatNumber(capacity.aboutPerSec)} calls/s.`,
    capacity.atMostPerSec && `Capacity is under ${formatNumber(capacity.atMostPerSec)} calls/s.`,
    failureText && `In the search, ${failureText}.`,
    fleet.isGeneratorOrHostLimited ? HOST_LIMIT_TEXT : !isFailing && 'The time ran out: raise --budget.',
  ];
  return sentences.filter(Boolean).join(' ');
}

export function describeCapacity(capacity: Capacity, subject: ReplicaProfile, fleet: MeasuredFleet, objectives: Objective[]): string {
  const objectivesText = formatObjectives(objectives);
  if (capacity.bound === 'unreachable')
    return (
      describeUnreachableObjective(capacity.obstacle) +
      (capacity.obstacle.tool.failed > 0 && subject.failureText ? ` In the search, ${subject.failureText}.` : '')
    );
  if (capacity.bound === 'unknown') return describeUnknownCapacity(capacity, subject, fleet, objectives);
  if (capacity.bound === 'unsustainable')
    return `No rate is sustainable: the server ${capacity.diagnosis.id === 'no-recovery' ? 'does not recover from load' : 'slows down as it runs'}.`;
  if (capacity.bound === 'at-least') {
    const reason = fleet.isGeneratorOrHostLimited ? HOST_LIMIT_TEXT : 'No limit was found within --max-rate and --budget.';
    return `Capacity is at least ${formatNumber(capacity.perSec)} calls/s within ${objectivesText}. ${reason}`;
  }
  const { perSec, estimatedPerSec, range, limitedBy } = capacity;
  const rangeText = `(95% range ${range.map(formatNumber).join(' to ')})`;
  const answer = estimatedPerSec
    ? `Capacity is ${formatNumber(perSec)} calls/s within ${objectivesText}: deploy at or below that confirmed rate. The predicted limit is ${formatNumber(estimatedPerSec)} calls/s ${rangeText}.`
    : `Capacity is ${formatNumber(perSec)} calls/s ${rangeText} within ${objectivesText}.`;
  const isRateLimited = subject.diagnoses.some(({ id }) => id === 'rate-limit');
  if (!limitedBy)
    return `${answer} Above that, ${isRateLimited ? 'the rate limit rejects calls' : 'the server is saturated and its queue grows without bound'}.`;
  const utilization =
    fleet.saturatedPerSec && !isRateLimited && formatPercent(Math.min(1, (estimatedPerSec ?? perSec) / fleet.saturatedPerSec));
  return `${answer}${utilization ? ` That is ${utilization} of the saturation throughput.` : ''} Above that, ${limitedBy.text} is the first to fail.`;
}
