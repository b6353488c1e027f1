import { defineConfig } from 'vitest/config';

const ALL_TESTS = '{bench,servers,infra}/**/*.test.ts';
const E2E_TESTS = '{bench,servers,infra}/**/*.e2e.test.ts';
/** These assert on measured times, or on an exit code that a lagging generator would change. They must not compete for cores. */
const TIMED = ['bench/cli/{load,compare,verdict,auth-options}.test.ts', 'bench/generator/engine.test.ts'];
/** These mostly wait for mock servers, and assert only on counts. */
const CONCURRENT = ['bench/cli/{data-rows,secrets,specification}.test.ts', 'bench/mcp/{detect,differential}.test.ts'];
/** A busy machine slows these, and does not change what they find. */
const UNTIMED_E2E = ['bench/{report,capacity}/**/*.e2e.test.ts', 'bench/{cli/secrets,cli/inconclusive,fleet/faults}.e2e.test.ts'];

function createProject(name, groupOrder, include, exclude, options) {
  const test = { name, include, exclude: [...exclude, '**/node_modules/**'], testTimeout: 120_000, hookTimeout: 120_000, ...options };
  return { test: { ...test, setupFiles: ['bench/testing/test-context.ts'], sequence: { groupOrder, concurrent: name === 'concurrent' } } };
}

export default defineConfig({
  test: {
    reporters: ['verbose'],
    projects: [
      createProject('parallel', 0, [ALL_TESTS], [E2E_TESTS, ...TIMED, ...CONCURRENT], { maxWorkers: 3 }),
      createProject('concurrent', 0, CONCURRENT, [], { maxWorkers: 3, maxConcurrency: 4 }),
      createProject('timed', 1, TIMED, [], { fileParallelism: false }),
      createProject('e2e-parallel', 2, UNTIMED_E2E, [], { maxWorkers: 2 }),
      createProject('e2e-timed', 3, [E2E_TESTS], UNTIMED_E2E, { fileParallelism: false }),
    ],
  },
});
