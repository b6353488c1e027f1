import type { ArmRecord } from '../../core/records.ts';
import {
  armsWith,
  armWith,
  completionsOf,
  count,
  formatFailuresByKind,
  getBytesPerConversation,
  getPhasesIncludingExcluded,
  rowsOf,
} from '../../metrics/calls.ts';
import { cpuSamples } from '../../metrics/cost.ts';
import { getComplement } from '../../metrics/measured.ts';
import { estimateConstant, quantileOver, requireMultipleReplicas, shareOver, totalOver, typical } from '../../metrics/samples.ts';
import { ITEM_BYTES, type StateFactors, type StatePhaseName } from './arms.ts';

type RecordedArm = ArmRecord<StateFactors, StatePhaseName>;

function computeCostsByItemSize(arm: RecordedArm) {
  return ITEM_BYTES.flatMap((itemBytes) => {
    const phase = `items of ${itemBytes} B` as const;
    if (getPhasesIncludingExcluded(arm, phase).length === 0) return [];
    return {
      itemBytes,
      p50Ms: quantileOver(arm, phase, 0.5, 'conversation'),
      bytes: estimateConstant(arm, phase, getBytesPerConversation),
    };
  });
}

const computeCartMetrics = (arm: RecordedArm) => ({
  sizes: computeCostsByItemSize(arm),
  largestBytes: estimateConstant(arm, 'items of 30000 B', getBytesPerConversation),
  survived: shareOver(arm, 'main', completionsOf),
  wrongContents: totalOver(arm, 'main', (load) => count(load, 'failed:wrong-result')),
  kinds: formatFailuresByKind(arm, 'main'),
});

const computeIndexMetrics = (arm: RecordedArm) => ({
  cpuUs: typical(cpuSamples(arm, 'main')),
  p50Ms: quantileOver(arm, 'main', 0.5),
  p99Ms: quantileOver(arm, 'main', 0.99),
  kinds: formatFailuresByKind(arm, 'main'),
});

export function computeStateMeasures(arms: RecordedArm[]) {
  const carts = armsWith(arms, { subject: 'cart' });
  const clientStoreArm = armWith(carts, { store: 'client' });
  return {
    carts: rowsOf(carts, computeCartMetrics),
    indexes: rowsOf(armsWith(arms, { subject: 'index' }), computeIndexMetrics),
    carriedSurvived: requireMultipleReplicas(clientStoreArm, shareOver(clientStoreArm, 'main', completionsOf)),
    lostInRedisStall: getComplement(shareOver(armWith(carts, { store: 'redis' }), 'redis stall', completionsOf)),
  };
}

export type StateMeasures = ReturnType<typeof computeStateMeasures>;
