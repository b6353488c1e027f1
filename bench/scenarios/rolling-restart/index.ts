import { defineScenario } from '../scenario.ts';
import { createRollingRestartArms } from './arms.ts';
import { ROLLING_RESTART_CLAIMS } from './claims.ts';
import { computeRollingRestartMeasures } from './measures.ts';
import { buildRollingRestartSection } from './view.ts';

export default defineScenario({
  question: 'What do clients lose when every replica is replaced under load?',
  takesOwnServer: true,
  dependsOnToolTimes: true,
  runsByDefault: true,
  options: ['replicas', 'rate', 'duration', 'thresholds', 'routing', 'grace', 'on-session-lost'],
  hasDefaultRate: true,
  arms: createRollingRestartArms,
  measure: computeRollingRestartMeasures,
  claims: ROLLING_RESTART_CLAIMS,
  view: buildRollingRestartSection,
});
