import type { Claim } from '../../analysis/claims.ts';
import { describeFaultConditions } from '../../analysis/disruption-view.ts';
import { finding, mergeFindings } from '../../analysis/findings.ts';
import { formatCount } from '../../core/format.ts';
import { allOf, noneFail, orOnlyIf, shareAtLeast, shareAtMost } from '../../judging/rules.ts';
import type { FailoverMeasures } from './measures.ts';

/** Clients have not recovered if more than this share of calls fail at the end of a trial. */
const STILL_FAILING_SHARE = 0.05;

export const FAILOVER_CLAIMS: Claim<FailoverMeasures>[] = [
  {
    id: 'failover',
    statement: 'When a stateless replica crashes, no client is affected',
    rule: orOnlyIf(
      noneFail('when a replica is killed, with no retries', ({ plain }) => plain),
      'clients retry, and the tools are idempotent',
      noneFail('when a replica is killed, with retries', ({ retried }) => retried),
    ),
    assumes: ({ plain, retried: { effectsDoubled } }) =>
      mergeFindings(
        describeFaultConditions(plain),
        finding(
          { effectsDoubled },
          ({ effectsDoubled: { value } }) => value > 0 && `Retries ran ${formatCount(value, 'side effect')} twice.`,
        ),
      ),
  },
  {
    id: 'failover-sessions',
    statement: 'When a replica with sessions crashes, its clients must re-initialize',
    rule: allOf(
      shareAtLeast(
        STILL_FAILING_SHARE,
        'calls that still fail afterwards without re-initializing',
        ({ keepsDeadId }) => keepsDeadId.failedAtTheEnd,
      ),
      shareAtMost(
        STILL_FAILING_SHARE,
        'calls that still fail after re-initializing',
        ({ reinitializing }) => reinitializing.failedAtTheEnd,
      ),
    ),
  },
];
