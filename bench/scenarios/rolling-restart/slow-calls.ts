// A rare, slow tool determines the grace period, but random load rarely has it in flight when a replica stops.
import { setTimeout as sleep } from 'node:timers/promises';
import { at, type RolloutOptions, rollingRestart } from '../../fleet/faults.ts';
import type { Replica } from '../../fleet/fleet.ts';
import { runSingleConversation } from '../../generator/one-conversation.ts';
import type { Trial } from '../scenario.ts';

/** The background load already keeps faster calls in flight. */
const SLOW_CALL_THRESHOLD_MS = 500;
/** Time for the call to reach the tool, including its handshake. */
const STOP_DELAY_MS = 150;

/** Sends each replica the slowest entry of the mix, just before the stop signal. */
export async function measureRestartWithSlowCalls(
  { measure, fleet, localSpec, settings }: Trial<'main'>,
  rollout: RolloutOptions,
  atMs: number,
): Promise<void> {
  const { trialCallsMs = [], workload } = settings;
  const slowestMs = Math.max(0, ...trialCallsMs);
  const slowest = workload?.mix[trialCallsMs.indexOf(slowestMs)];
  const calls: Promise<unknown>[] = [];

  async function startSlowCall({ slot }: Replica): Promise<void> {
    if (!localSpec || !slowest || slowestMs < SLOW_CALL_THRESHOLD_MS) return;
    const target = { ...localSpec.target, url: fleet.urlOf(slot), http2: false };
    calls.push(
      runSingleConversation(
        { ...localSpec, target, workload: { ...localSpec.workload, mix: [slowest] }, onSessionLost: 'never' },
        calls.length,
      ).catch(Boolean),
    );
    await sleep(STOP_DELAY_MS);
  }

  async function sampleValues(): Promise<Record<string, number>> {
    const failures = await Promise.all(calls);
    return { slowestMs, graceMs: fleet.graceMs, slowCalls: failures.length, slowCallsCut: failures.filter(Boolean).length };
  }

  await measure('main', {}, { faults: [at(atMs, rollingRestart({ ...rollout, beforeStop: startSlowCall }))], sample: sampleValues });
}
