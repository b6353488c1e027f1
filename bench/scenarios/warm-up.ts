import type { LoadResult } from '../core/records.ts';
import { goodputPerSec } from '../metrics/calls.ts';

const STEP_MS = 150;
const MAX_STEPS = 40;
/** A step counts as an improvement when its rate exceeds the best previous rate by this factor. */
const MIN_IMPROVEMENT_RATIO = 1.03;
const MAX_PLATEAU_STEPS = 3;

/** Sends short steps of load until the rate stops rising, and resolves to the best rate. A JIT compiler needs thousands of calls. */
export async function warmUpUntilSteadyState(send: (durationMs: number) => Promise<LoadResult>): Promise<number> {
  let bestPerSec = 0;
  for (let step = 0, plateauSteps = 0; step < MAX_STEPS && plateauSteps < MAX_PLATEAU_STEPS; step++) {
    const perSec = goodputPerSec(await send(STEP_MS));
    plateauSteps = perSec > MIN_IMPROVEMENT_RATIO * bestPerSec ? 0 : plateauSteps + 1;
    bestPerSec = Math.max(bestPerSec, perSec);
  }
  return bestPerSec;
}
