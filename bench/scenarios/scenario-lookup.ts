import { existsSync } from 'node:fs';
import { parse, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { findClosestNames } from '../core/closest-names.ts';
import { createUsageError, getErrorMessage } from '../core/errors.ts';
import { createSlug } from '../core/format.ts';
import { SCENARIOS } from './index.ts';
import type { Scenario } from './scenario.ts';

/** The names under which commands save their records. */
const COMMAND_RECORD_NAMES = ['load', 'capacity', 'compare', 'league'];

async function importScenarioFile(path: string): Promise<[string, Scenario]> {
  if (!existsSync(path)) throw createUsageError(`the scenario file ${path} does not exist. Check the path.`);
  const name = createSlug(parse(path).name) || 'scenario';
  const { register } = await import('tsx/esm/api');
  const { register: registerCommonJs } = await import('tsx/cjs/api');
  register();
  registerCommonJs();
  const loaded = await import(pathToFileURL(resolve(path)).href).catch((error) => {
    throw createUsageError(`${path} cannot be loaded: ${getErrorMessage(error)}`);
  });
  // In a CommonJS project the default export is nested in another `default`.
  const scenario = loaded.default?.default ?? loaded.default;
  if (typeof scenario?.question !== 'string' || typeof scenario.arms !== 'function') {
    throw createUsageError(
      `${path} must have a default export with a "question" and an "arms" function. docs/architecture.md has an example.`,
    );
  }
  if (scenario.claims && typeof scenario.measure !== 'function')
    throw createUsageError(`${path} has "claims", so it needs a "measure" function that gives their numbers.`);
  return [SCENARIOS.has(name) || COMMAND_RECORD_NAMES.includes(name) ? `own-${name}` : name, scenario];
}

export const filterScenarioNames = (predicate: (scenario: Scenario) => boolean | undefined): string[] =>
  [...SCENARIOS].flatMap(([name, scenario]) => (predicate(scenario) ? name : []));

/** `names` holds scenario names, `all`, or file paths. If it is empty, the default scenarios are returned. */
export async function findScenarios(names: string[], isUserWorkload: boolean): Promise<Map<string, Scenario>> {
  const applicableNames = filterScenarioNames(({ takesOwnServer }) => !isUserWorkload || takesOwnServer);
  const found = new Map<string, Scenario>();
  for (const name of (names.length > 0 ? names : filterScenarioNames(({ runsByDefault }) => runsByDefault)).flatMap((requested) =>
    requested === 'all' ? applicableNames : requested,
  )) {
    const [key, scenario] = /\.[cm]?[jt]s$/.test(name) ? await importScenarioFile(name) : [name, SCENARIOS.get(name)];
    if (!scenario)
      throw createUsageError(
        `unknown scenario "${name}". Did you mean ${findClosestNames(name, [...SCENARIOS.keys()], 1)}? "mcpscale list" shows them all.`,
      );
    if (isUserWorkload && !scenario.takesOwnServer) {
      throw createUsageError(
        `${name} runs only on the reference server and workload. Scenarios that accept your own: ${applicableNames.join(', ')}.`,
      );
    }
    found.set(key, scenario);
  }
  return found;
}
