import type { Claim } from '../../analysis/claims.ts';
import { describeFaultConditions } from '../../analysis/disruption-view.ts';
import { finding, mergeFindings } from '../../analysis/findings.ts';
import { noneFail, shareAtLeast } from '../../judging/rules.ts';
import type { RollingRestartMeasures } from './measures.ts';

export const ROLLING_RESTART_CLAIMS: Claim<RollingRestartMeasures>[] = [
  {
    id: 'restart',
    statement: 'Stateless replicas can be restarted one at a time without draining',
    rule: noneFail('in a restart with no drain', ({ abrupt }) => abrupt),
    assumes: ({ abrupt, drained: { failed } }) =>
      mergeFindings(
        describeFaultConditions(abrupt),
        finding({ failed }, (shown) => `Where replicas finished their calls before they exited, ${shown.failed.ofTotal} failed.`),
      ),
  },
  {
    id: 'restart-sessions',
    statement: 'Sessions must be drained before their replica restarts',
    rule: shareAtLeast(
      0.1,
      'sessions that are lost when only calls are drained',
      ({ undrainedSessions }) => undrainedSessions.sessionsLost,
    ),
  },
];
