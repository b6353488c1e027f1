import { writeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { OutgoingRequest } from './frame.ts';

const scratchBuffer = Buffer.allocUnsafe(16 * 1024);

/** Writes small requests directly to the file descriptor, avoiding stream overhead. Any unwritten remainder goes through the stream. */
export class SocketWriter {
  #descriptor = -1;

  constructor(private readonly socket: Socket) {
    if (socket instanceof TLSSocket) return;
    socket.once('connect', () => {
      this.#descriptor = (socket as { _handle?: { fd?: number } })._handle?.fd ?? -1;
    });
  }

  write(request: OutgoingRequest): void {
    const { socket } = this;
    let sentBytes = 0;
    // A socket that is not writable may have released its descriptor, and queued bytes must be written first.
    if (this.#descriptor >= 0 && request.length <= scratchBuffer.length && socket.writable && socket.writableLength === 0) {
      try {
        sentBytes = writeSync(this.#descriptor, request.assemble(scratchBuffer), 0, request.length);
      } catch {
        // Fall back to the stream, which handles backpressure and reports socket errors.
      }
    }
    if (sentBytes < request.length) socket.write(request.assemble().subarray(sentBytes));
  }
}
