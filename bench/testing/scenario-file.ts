import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { resolvePackagePath } from '../core/paths.ts';
import { createTempDirectory } from './servers.ts';

/** A scenario of one arm. `faults`, `step` and `more` are source text. With no step it sends the user's workload. */
export function writeScenarioFile(faults = '', { durationMs = 1500, step = '', more = '' } = {}) {
  const path = join(createTempDirectory(), 'mine.mjs');
  writeFileSync(
    path,
    `import { at, conversation, freeze, kill, rollingRestart, stateless } from ${JSON.stringify(resolvePackagePath('dist', 'api.js'))};
    const pace = { ratePerSec: 100, pacing: 'steady', durationMs: ${durationMs}, timeoutMs: 400, ${more} };
    const arms = ({ workload = conversation({ tool: 'echo' }) }) => [
      { name: 'one', topology: stateless(1), load: { ...pace, workload: ${step ? `conversation(${step})` : 'workload'} }, faults: [${faults}] },
    ];
    export default { question: '?', takesOwnServer: true, arms };`,
  );
  return path;
}
