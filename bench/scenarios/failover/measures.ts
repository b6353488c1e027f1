import type { ArmRecord } from '../../core/records.ts';
import { armsWith, armWith, rowsOf } from '../../metrics/calls.ts';
import { disruptionOf } from '../../metrics/disruption.ts';
import type { FailoverFactors } from './arms.ts';

export function computeFailoverMeasures(arms: ArmRecord<FailoverFactors, 'main'>[]) {
  // A single replica has no failover target, so it is excluded from the claims.
  const killArms = armsWith(arms, { fault: 'kill' }).filter(({ replicas }) => replicas > 1);
  return {
    rows: rowsOf(arms, disruptionOf),
    plain: disruptionOf(armWith(killArms, { protocol: 'stateless', retry: 'nobody' })),
    retried: disruptionOf(armWith(killArms, { protocol: 'stateless', retry: 'the client' })),
    reinitializing: disruptionOf(armWith(killArms, { protocol: 'session', retry: 'nobody', keepsDeadId: false })),
    keepsDeadId: disruptionOf(armWith(killArms, { protocol: 'session', keepsDeadId: true })),
  };
}

export type FailoverMeasures = ReturnType<typeof computeFailoverMeasures>;
