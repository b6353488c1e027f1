import { defineScenario } from '../scenario.ts';
import { createBalancingArms } from './arms.ts';
import { BALANCING_CLAIMS } from './claims.ts';
import { computeBalancingMeasures } from './measures.ts';
import { buildBalancingSection } from './view.ts';

export default defineScenario({
  question: 'Which routing policy should the balancer use?',
  takesOwnServer: true,
  options: ['replicas', 'rate', 'duration', 'objectives', 'routing', 'balancers'],
  arms: createBalancingArms,
  measure: computeBalancingMeasures,
  claims: BALANCING_CLAIMS,
  view: buildBalancingSection,
});
