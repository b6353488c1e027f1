import { defineScenario } from '../scenario.ts';
import { createRoundTripArms } from './arms.ts';
import { ROUND_TRIPS_CLAIMS } from './claims.ts';
import { computeRoundTripMeasures } from './measures.ts';
import { buildRoundTripSection } from './view.ts';

export default defineScenario({
  question: 'What do input rounds cost without a session, and what does requestState protect?',
  options: ['replicas', 'rate', 'duration', 'routing'],
  arms: createRoundTripArms,
  measure: computeRoundTripMeasures,
  claims: ROUND_TRIPS_CLAIMS,
  view: buildRoundTripSection,
});
