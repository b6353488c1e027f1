import { defineScenario } from '../scenario.ts';
import { createOverheadArms } from './arms.ts';
import { OVERHEAD_CLAIMS } from './claims.ts';
import { computeOverheadMeasures } from './measures.ts';
import { buildOverheadSection } from './view.ts';

export default defineScenario({
  question: 'What does a stateless call cost, and how much of that is the protocol and how much the SDK?',
  takesOwnServer: true,
  runsByDefault: true,
  options: ['rate', 'duration'],
  hasDefaultRate: true,
  arms: createOverheadArms,
  measure: computeOverheadMeasures,
  claims: OVERHEAD_CLAIMS,
  view: buildOverheadSection,
});
