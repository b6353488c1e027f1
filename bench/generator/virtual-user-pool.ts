import { setTimeout as sleep } from 'node:timers/promises';
import { createRange, forEachConcurrently } from '../core/lists.ts';
import { createSeededRandom, shuffleItems } from '../core/random.ts';
import { DEFAULT_TIMEOUT_MS, getClientCount, type Shard } from './spec.ts';
import { type LoadContext, VirtualUser } from './virtual-user.ts';

/** Beyond this many clients, several share their connections. */
const MAX_CONNECTION_GROUPS = 256;
/** Up to this many clients initialize sequentially, so that the seed determines each client's replica. */
const MAX_ORDERED_HANDSHAKES = 100;
/** Some frameworks take 1 s per handshake. Past this latency the remaining clients initialize concurrently. */
const SLOW_HANDSHAKE_MS = 750;
const HANDSHAKE_CONCURRENCY = 32;
const SHUTDOWN_TIMEOUT_MS = 5000;
/** Some servers send a stream's response headers only with its first event. */
const STREAM_OPEN_TIMEOUT_MS = 300;

/** This generator's virtual users. After a user's last arrival, a new user replaces it at the same index. */
export class VirtualUserPool {
  readonly clientIndexes: number[];
  readonly affected = new Set<number>();
  readonly #users: VirtualUser[] = [];
  readonly #pendingCloses = new Set<Promise<void>>();
  #generation = 0;

  constructor(
    private readonly context: LoadContext,
    shard: Shard,
  ) {
    const { spec } = context;
    const random = createSeededRandom(spec.seed);
    this.clientIndexes = createRange(getClientCount(spec)).filter((clientIndex) => clientIndex % shard.count === shard.index);
    for (const [position, clientIndex] of this.clientIndexes.entries()) {
      const user = new VirtualUser(context, clientIndex, position % MAX_CONNECTION_GROUPS);
      // Randomize the initial users' remaining lifetime, or they would all disconnect at once.
      if (spec.arrivalsPerClient) user.remainingArrivals = 1 + Math.floor(random() * spec.arrivalsPerClient);
      this.#users[clientIndex] = user;
    }
  }

  get users(): VirtualUser[] {
    return this.clientIndexes.map((clientIndex) => this.#users[clientIndex] as VirtualUser);
  }

  /** Opens connections and sessions before the measurement window. A failed handshake is retried on that client's first call. */
  async open(isStopped: () => boolean): Promise<void> {
    const { spec, endpoint } = this.context;
    if (spec.lazySessions) return;
    const users = shuffleItems(this.users, createSeededRandom(spec.seed));
    let isStalled = false;
    const initializeUser = async (user: VirtualUser): Promise<void> => {
      if (user.client.isOpen || isStalled || isStopped()) return;
      const { failure } = await user.open(performance.now() + (spec.timeoutMs ?? DEFAULT_TIMEOUT_MS));
      isStalled ||= failure?.kind === 'timeout';
    };
    let sequentialCount = 0;
    for (const user of users.length <= MAX_ORDERED_HANDSHAKES ? users : []) {
      const startMs = performance.now();
      await initializeUser(user);
      sequentialCount++;
      if (performance.now() - startMs > SLOW_HANDSHAKE_MS) break;
    }
    await forEachConcurrently(users.slice(sequentialCount), HANDSHAKE_CONCURRENCY, initializeUser);
    const streams = Promise.all(users.map(({ client }) => client.stream?.firstResponse));
    await Promise.race([streams, sleep(STREAM_OPEN_TIMEOUT_MS, undefined, { ref: false })]);
    for (const { client } of users) if (client.isOpen) endpoint.transport.preconnectGroup(client.connectionGroup);
  }

  acquireUser(clientIndex: number): VirtualUser {
    const user = this.#users[clientIndex] as VirtualUser;
    user.inFlight++;
    if (--user.remainingArrivals === 0) {
      const replacement = new VirtualUser(this.context, clientIndex, user.client.connectionGroup, ++this.#generation);
      replacement.remainingArrivals = this.context.spec.arrivalsPerClient as number;
      this.#users[clientIndex] = replacement;
    }
    return user;
  }

  releaseUser(user: VirtualUser): void {
    if (--user.inFlight > 0 || user.remainingArrivals > 0) return;
    const pendingClose: Promise<void> = user.close().then(() => void this.#pendingCloses.delete(pendingClose));
    this.#pendingCloses.add(pendingClose);
  }

  async close(): Promise<void> {
    const deadlineMs = performance.now() + SHUTDOWN_TIMEOUT_MS;
    await forEachConcurrently(this.users, HANDSHAKE_CONCURRENCY, async (user) => performance.now() < deadlineMs && user.close());
    await Promise.all(this.#pendingCloses);
  }
}
