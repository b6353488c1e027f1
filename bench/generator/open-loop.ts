import { performance } from 'node:perf_hooks';
import { waitUntil } from '../core/clock.ts';
import { MAX_IN_FLIGHT } from '../core/problem.ts';
import type { Failure } from '../http/exchange.ts';
import type { ArrivalDispatcher } from './dispatcher.ts';
import { Pacer } from './pacer.ts';
import { type Arrival, createSchedule } from './schedule.ts';
import type { LoadSpec, OpenLoop, Shard } from './spec.ts';

/** Starts each of this shard's arrivals at its scheduled time. Resolves after `durationMs`; calls may still be in flight. */
export async function runOpenLoop(spec: LoadSpec & OpenLoop, shard: Shard, dispatcher: ArrivalDispatcher, originMs: number): Promise<void> {
  const lag = dispatcher.context.recorder.getHistogram('lag');

  function* generateShardArrivals(): Generator<Arrival> {
    for (const arrival of createSchedule(spec)) if (arrival.client % shard.count === shard.index) yield arrival;
  }

  function dispatchArrival({ index, dueMs: offsetMs, client, mixSample: pick }: Arrival, lagMs: number): void {
    const dueMs = originMs + offsetMs;
    lag.record(lagMs, index >= 0 ? 1 : 0);
    const user = dispatcher.beginArrival(client, index, dueMs);
    const finishArrival = (failure: Failure | undefined): void => {
      dispatcher.endArrival(user, index, dueMs, failure);
      pacer.onEnded(performance.now() - dueMs - lagMs);
    };
    // The limit prevents an unresponsive server from exhausting the generator's sockets and memory.
    const isOverLimit = dispatcher.inFlight > MAX_IN_FLIGHT;
    void (
      isOverLimit ? Promise.resolve(dispatcher.dropArrival(pick, index, dueMs)) : dispatcher.runConversation(pick, user, index, dueMs)
    ).then(finishArrival);
  }

  const pacer = new Pacer(generateShardArrivals(), originMs, dispatchArrival, dispatcher.isStopped);
  await pacer.done;
  await waitUntil(() => dispatcher.isStopped() || performance.now() >= originMs + spec.durationMs, Number.POSITIVE_INFINITY, 2);
}
