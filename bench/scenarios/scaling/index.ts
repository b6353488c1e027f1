import { defineScenario } from '../scenario.ts';
import { createScalingArms } from './arms.ts';
import { SCALING_CLAIMS } from './claims.ts';
import { computeScalingMeasures, getScalingComparisonMetrics } from './measures.ts';
import { buildScalingSection } from './view.ts';

export default defineScenario({
  question: 'How many calls per second do fleets of each size sustain at the objectives?',
  takesOwnServer: true,
  dependsOnToolTimes: true,
  options: ['replicas', 'fleet-sizes', 'duration', 'objectives', 'budget', 'routing'],
  arms: createScalingArms,
  measure: computeScalingMeasures,
  claims: SCALING_CLAIMS,
  compared: getScalingComparisonMetrics,

  view: buildScalingSection,
});
