import { at, kill, stallRedis } from '../../fleet/faults.ts';
import type { Topology } from '../../fleet/topology.ts';
import { conversation, type Step, type Workload } from '../../workload/types.ts';
import type { Arm, Settings } from '../scenario.ts';
import { getReplicaCount, RETRY_DELAY_MS, stateless, sticky } from '../shared.ts';
import { warmUpUntilSteadyState } from '../warm-up.ts';

export const ITEM_BYTES = [20, 1000, 30_000] as const;

type Store = 'session' | 'client' | 'redis';
export type StateFactors = { subject: 'cart'; store: Store } | { subject: 'index' };
export type StatePhaseName = 'main' | 'redis stall' | `items of ${(typeof ITEM_BYTES)[number]} B`;

/** Adds three items, then reads both pages back and checks that they contain this conversation's items. */
function createCartWorkload(bytes: number, thinkMs: number): Workload {
  const save = { cart: 'structuredContent.cart' };
  const createAddStep = (item: string, handle?: string): Step => ({
    tool: 'cart_add',
    args: { cart: handle, item: `${item}{{index}}`, bytes },
    save,
    thinkMs,
  });
  const createListStep = (cursor: unknown, ...items: string[]): Step => ({
    tool: 'cart_list',
    args: { cart: '{{cart}}', cursor },
    expect: { equals: { 'structuredContent.items': items.map((item) => `${item}{{index}}`) } },
    thinkMs,
  });
  const firstPage = { ...createListStep(0, 'a', 'b'), save: { next: 'structuredContent.nextCursor' } };
  return conversation(
    createAddStep('a'),
    createAddStep('b', '{{cart}}'),
    createAddStep('c', '{{cart}}'),
    firstPage,
    createListStep('{{next}}', 'c'),
  );
}

const createIndexArm = (name: string, index: 'session' | 'process' | 'call', topology: Topology): Arm<StateFactors, StatePhaseName> => ({
  name,
  topology: { ...topology, server: { tools: ['echo', 'search'], index } },
  load: { workload: conversation({ tool: 'search', args: { word: 'word7' } }), concurrency: 1, arrivalsPerClient: 10, durationMs: 700 },
  tags: { subject: 'index' },
  purpose: 'cost',
  warmupCalls: 4000,
  warmsUntilSteady: true,
  repeats: [3, 5],
});

export function createStateArms(settings: Settings): Arm<StateFactors, StatePhaseName>[] {
  // Enough conversations to show a 99% completion rate.
  const { ratePerSec = 55, durationMs = 6000, full } = settings;
  const [sessions, roundRobin] = [sticky(getReplicaCount(settings)), stateless(getReplicaCount(settings))];
  const retry = { times: 2, afterMs: 2000, pauseMs: RETRY_DELAY_MS };
  const createCartArm = (name: string, store: Store, topology: Topology): Arm<StateFactors, StatePhaseName> => ({
    name,
    topology: { ...topology, server: { tools: ['echo', 'cart'], cart: store } },
    load: { workload: createCartWorkload(20, 250), ratePerSec, pacing: 'steady', durationMs, onSessionLost: 'resend', retry },
    tags: { subject: 'cart', store },
    purpose: 'counts',
    repeats: [1, 3],
    async procedure({ measure, send }) {
      await warmUpUntilSteadyState((stepMs) =>
        send({ workload: createCartWorkload(1000, 0), concurrency: 4 * topology.replicas, durationMs: stepMs }),
      );
      // One client per replica. Otherwise only the sticky arm would send every call to the same warm process.
      const sequentialLoad = { concurrency: 1, clients: topology.replicas, durationMs: 600, warmupMs: 200 };
      for (const bytes of ITEM_BYTES.filter((size) => full || size !== 1000)) {
        await measure(`items of ${bytes} B`, { ...sequentialLoad, workload: createCartWorkload(bytes, 0) }, { purpose: 'cost' });
      }
      if (topology.redis) await measure('redis stall', {}, { faults: [at(durationMs / 3, stallRedis(1500))] });
      await measure('main', {}, { faults: [at(durationMs / 2, kill(0, 500))] });
    },
  });
  return [
    createCartArm('cart in the session', 'session', sessions),
    createCartArm('cart with the client', 'client', roundRobin),
    createCartArm('cart in Redis', 'redis', { ...roundRobin, redis: true }),
    createIndexArm('index per session', 'session', sticky(1)),
    createIndexArm('index per process', 'process', stateless(1)),
    createIndexArm('index per call', 'call', stateless(1)),
  ];
}
