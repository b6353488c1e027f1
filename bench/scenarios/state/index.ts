import { defineScenario } from '../scenario.ts';
import { createStateArms } from './arms.ts';
import { STATE_CLAIMS } from './claims.ts';
import { computeStateMeasures } from './measures.ts';
import { buildStateSection } from './view.ts';

export default defineScenario({
  question: 'What does a conversation’s state cost in a session, with the client and in Redis, and what survives a replica crash?',
  options: ['replicas', 'rate', 'duration', 'routing'],
  arms: createStateArms,
  measure: computeStateMeasures,
  claims: STATE_CLAIMS,
  view: buildStateSection,
});
