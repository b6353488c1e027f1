import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

/** Below the ephemeral port range, so that no outgoing connection takes a port while its replica restarts. */
const PORT_RANGE = [20_000, 32_000] as const;
const MAX_ATTEMPTS = 100;

/** Holds the UDP port of the same number as a lock. Other runs see it, and it is released when this process exits. */
export async function lockPort(): Promise<{ port: number; release(): void }> {
  for (let attempt = 1; ; attempt++) {
    const port = randomInt(...PORT_RANGE);
    const lock = createSocket('udp4').unref();
    try {
      await once(lock.bind(port, '127.0.0.1'), 'listening');
      const probe = createServer().listen(port, '127.0.0.1');
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      return { port, release: () => void lock.close() };
    } catch (error) {
      lock.close();
      if (attempt === MAX_ATTEMPTS) throw error;
    }
  }
}
