import { randomUUID } from 'node:crypto';
import { RpcError } from './http.ts';
import { replicaState } from './replica.ts';

/** The prefix lets a balancer route a session to its owner with no table of its own. */
export const createSessionId = (): string => `${replicaState.name}.${randomUUID()}`;

export const createUnknownSessionError = (): RpcError => new RpcError(404, -32001, 'Session not found');

/** Sessions by id. A session that is idle for `idleMs` is closed. */
export class SessionTable<Session> {
  readonly #entries = new Map<string, { session: Session; usedAtMs: number }>();

  constructor(
    idleMs: number,
    private readonly onClose: (session: Session) => unknown = () => {},
  ) {
    const expireIdleSessions = (): void => {
      for (const [id, { usedAtMs }] of this.#entries) if (Date.now() - usedAtMs > idleMs) this.close(id);
    };
    setInterval(expireIdleSessions, idleMs / 4).unref();
  }

  get size(): number {
    return this.#entries.size;
  }

  add(id: string, session: Session): void {
    this.#entries.set(id, { session, usedAtMs: Date.now() });
  }

  touch(id: string): Session {
    const entry = this.#entries.get(id);
    if (!entry) throw createUnknownSessionError();
    entry.usedAtMs = Date.now();
    return entry.session;
  }

  close(id: string): void {
    const entry = this.#entries.get(id);
    if (entry && this.#entries.delete(id)) this.onClose(entry.session);
  }

  closeAll(): void {
    for (const id of this.#entries.keys()) this.close(id);
  }
}
