// What a scenario needs to run the capacity search on its fleet.

import type { SearchPhase } from '../capacity/fit.ts';
import { parseObjectives } from '../capacity/objectives.ts';
import type { SearchOptions } from '../capacity/search/driver.ts';
import { createWarmupLoad } from '../capacity/search/trial-stages.ts';
import type { Settings, Trial } from './scenario.ts';
import { slotPoolWorkload } from './shared.ts';

export function createSearchOptions(
  { workload = slotPoolWorkload, objective, trialCallsMs }: Settings,
  fleet: SearchOptions['fleet'],
  budgetMs: number,
): SearchOptions {
  return { workload, objectives: parseObjectives(objective), fleet, deadlineMs: performance.now() + budgetMs, trialCallsMs };
}

export async function warmUpFastTools({ send, settings, fleet }: Trial<SearchPhase>): Promise<void> {
  const load = createWarmupLoad({ ...settings, workload: settings.workload ?? slotPoolWorkload }, fleet.replicas.length);
  await send({ ...load, clients: load.concurrency });
}
