import type { Claim } from '../../analysis/claims.ts';
import { atLeast, forEach, orOnlyIf, shareAtMost } from '../../judging/rules.ts';
import type { Measured } from '../../metrics/measured.ts';
import type { DegradedMeasures } from './measures.ts';

const createHealthCheckRule = (checks: string, read: (measures: DegradedMeasures) => Measured[]) =>
  forEach(
    'failure mode',
    read,
    shareAtMost(0.05, `calls that are still affected in its second half, with ${checks} health checks`, (affectedShare) => affectedShare),
  );

export const DEGRADED_CLAIMS: Claim<DegradedMeasures>[] = [
  {
    id: 'sick-replica',
    statement: 'A stateless fleet routes around an unhealthy replica',
    rule: orOnlyIf(
      createHealthCheckRule('no', ({ unchecked }) => unchecked),
      'the balancer probes each replica’s health',
      createHealthCheckRule('active', ({ activelyChecked }) => activelyChecked),
    ),
  },
  {
    id: 'first-result',
    statement: 'With no handshake, a new client gets its first result sooner',
    rule: atLeast(0.1, 'share', 'the time that it saves at a round-trip time of 100 ms', ({ farSaving }) => farSaving),
    assumes: () => ({ text: 'The client skips server/discover, and there is no TLS.' }),
  },
];
