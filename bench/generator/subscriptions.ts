import { setTimeout as sleep } from 'node:timers/promises';
import { forEachConcurrently } from '../core/lists.ts';
import { createRequest } from '../mcp/wire.ts';
import type { LoadContext, VirtualUser } from './virtual-user.ts';

const RECONNECT_DELAY_MS = 250;
const OPEN_CONCURRENCY = 32;
const NO_DEADLINE = Number.POSITIVE_INFINITY;

/** Keeps one stream open per client: `subscriptions/listen`, or a session's GET stream. Dropped streams are reconnected. */
export class SubscriptionManager {
  /** The number of currently open streams. */
  openCount = 0;
  #stopped = false;

  constructor(
    private readonly context: LoadContext,
    private readonly uris: string[],
  ) {}

  /** Resolves when every client has made one connection attempt. */
  start(users: VirtualUser[]): Promise<void> {
    return forEachConcurrently(users, OPEN_CONCURRENCY, (user) =>
      Promise.race([new Promise<void>((onAttempt) => this.#maintainStream(user, onAttempt)), sleep(10_000, 0, { ref: false })]),
    );
  }

  stop(): void {
    this.#stopped = true;
  }

  async #maintainStream(user: VirtualUser, onAttempt: () => void): Promise<void> {
    const { recorder } = this.context;
    while (!this.#stopped) {
      let [isOpen, isDeclined] = [false, false];
      const onOpen = (): void => {
        if (isOpen) return;
        isOpen = true;
        this.openCount++;
        recorder.count('streams.opened', performance.now());
        onAttempt();
      };
      user.client.onMessage = ({ method, params }) => {
        // The acknowledgement lists what the server grants, which may be nothing.
        const granted = params?.notifications?.resourceSubscriptions;
        if (method === 'notifications/subscriptions/acknowledged') {
          if (Array.isArray(granted) && this.uris.every((uri) => granted.includes(uri))) onOpen();
          else {
            isDeclined = true;
            this.context.endpoint.incrementCounter('subscriptions.declined');
            onAttempt();
          }
        } else if (method === 'notifications/resources/updated') recorder.count('notifications', performance.now());
      };
      if (user.client.isModern)
        await user.client.call(createRequest('subscriptions/listen', { notifications: { resourceSubscriptions: this.uris } }), NO_DEADLINE);
      else await this.#subscribeOnSession(user, onOpen);
      onAttempt();
      if (this.#stopped || isDeclined) return;
      if (isOpen) this.openCount--;
      recorder.count(isOpen ? 'streams.dropped' : 'streams.refused', performance.now());
      await sleep(RECONNECT_DELAY_MS);
    }
  }

  async #subscribeOnSession(user: VirtualUser, onOpen: () => void): Promise<void> {
    const deadlineMs = this.context.endpoint.getProbeDeadlineMs();
    for (const uri of this.uris) if ((await user.call(createRequest('resources/subscribe', { uri }), deadlineMs)).failure) return;
    const stream = user.client.send('GET', '', '', NO_DEADLINE);
    stream.onStream = onOpen;
    await stream.done;
  }
}
