import type { ScenarioAnalyser } from '../analysis/analysis.ts';
import type { RunResults } from '../analysis/results.ts';
import { analyseRun } from '../analysis/results.ts';
import { CAPACITY_ANALYSER } from '../capacity/analysis.ts';
import { COMPARE_ANALYSER } from '../compare/analysis.ts';
import { LEAGUE_ANALYSER } from '../compare/league-analysis.ts';
import { LOAD_ANALYSER } from '../load/analysis.ts';
import { SCENARIOS } from '../scenarios/index.ts';
import { readRun } from '../store/run-reader.ts';

/** By the name that records are saved under, so that a report can be made again from records alone. */
export const ANALYSERS = new Map<string, ScenarioAnalyser>([
  ...SCENARIOS,
  ...Object.entries({ load: LOAD_ANALYSER, capacity: CAPACITY_ANALYSER, compare: COMPARE_ANALYSER, league: LEAGUE_ANALYSER }),
]);

/** Reads a saved run and analyses it. */
export function openRun(path: string): RunResults & { dir: string } {
  const { run, analyses, dir } = readRun(path);
  return { ...analyseRun(run, ANALYSERS, analyses), dir };
}
