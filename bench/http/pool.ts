import { Connection, type ConnectionOwner } from './connection.ts';
import type { Dial } from './dial.ts';
import type { Exchange } from './exchange.ts';
import { type ByteCounts, STOPPED, Transport } from './transport.ts';

/** HTTP/1.1, over a pool of keep-alive connections. */
export class Http1Transport extends Transport implements ConnectionOwner {
  readonly traffic: ByteCounts = { requestHead: 0, requestBody: 0, replyHead: 0, reply: 0 };
  readonly #idleByGroup: Connection[][] = [];
  #batch: Connection[] = [];

  constructor(private readonly dial: Dial) {
    super();
  }

  getByteCounts(): ByteCounts {
    return { ...this.traffic };
  }

  protected dispatchExchange(exchange: Exchange, connectionGroup: number): void {
    const connection = this.#acquireIdleConnection(connectionGroup, exchange.sentMs) ?? this.#openConnection(connectionGroup);
    connection.exchange = exchange;
    exchange.channel = connection;
    if (!this.batchesWrites) connection.write();
    else if (this.#batch.push(connection) === 1) setImmediate(this.#flushWrites);
  }

  readonly #flushWrites = (): void => {
    for (const connection of this.#batch.splice(0)) connection.write();
  };

  preconnectGroup(connectionGroup: number): void {
    if (!this.#idleByGroup[connectionGroup]?.length) this.onIdle(this.#openConnection(connectionGroup));
  }

  onIdle(connection: Connection): void {
    const idle = this.#idleByGroup[connection.connectionGroup];
    if (!this.reusesConnections) connection.close(STOPPED);
    else if (idle) idle.push(connection);
    else this.#idleByGroup[connection.connectionGroup] = [connection];
  }

  onClosed(connection: Connection): void {
    this.activeChannels.delete(connection);
  }

  protected closeAll(): void {
    for (const connection of this.activeChannels) connection.close(STOPPED);
  }

  #acquireIdleConnection(connectionGroup: number, nowMs: number): Connection | undefined {
    const idle = this.#idleByGroup[connectionGroup];
    for (let connection = idle?.pop(); connection; connection = idle?.pop()) {
      if (!connection.closed && nowMs < connection.usableUntilMs) return connection;
      connection.close(STOPPED);
    }
    return undefined;
  }

  #openConnection(connectionGroup: number): Connection {
    const connection = new Connection(this.dial, this, connectionGroup);
    this.activeChannels.add(connection);
    return connection;
  }
}
