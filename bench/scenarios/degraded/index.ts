import { defineScenario } from '../scenario.ts';
import { createDegradedArms } from './arms.ts';
import { DEGRADED_CLAIMS } from './claims.ts';
import { computeDegradedMeasures } from './measures.ts';
import { buildDegradedSection } from './view.ts';

export default defineScenario({
  question: 'What do an unhealthy replica and network latency cost?',
  takesOwnServer: true,
  options: ['replicas', 'rate', 'duration', 'routing', 'balancers'],
  hasDefaultRate: true,
  arms: createDegradedArms,
  measure: computeDegradedMeasures,
  claims: DEGRADED_CLAIMS,
  view: buildDegradedSection,
});
