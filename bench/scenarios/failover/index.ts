import { defineScenario } from '../scenario.ts';
import { createFailoverArms } from './arms.ts';
import { FAILOVER_CLAIMS } from './claims.ts';
import { computeFailoverMeasures } from './measures.ts';
import { buildFailoverSection } from './view.ts';

export default defineScenario({
  question: 'What do clients lose when one replica is killed, or freezes?',
  takesOwnServer: true,
  dependsOnToolTimes: true,
  runsByDefault: true,
  options: ['replicas', 'rate', 'duration', 'thresholds', 'routing', 'on-session-lost'],
  hasDefaultRate: true,
  arms: createFailoverArms,
  measure: computeFailoverMeasures,
  claims: FAILOVER_CLAIMS,
  view: buildFailoverSection,
});
