import type { IncomingMessage, ServerResponse } from 'node:http';

const MAX_BODY_BYTES = 4 * 1024 * 1024;

/** An MCP implementation, as served by `serveEndpoint`. */
export interface ServerEndpoint {
  handle(request: IncomingMessage, response: ServerResponse): Promise<void>;
  countSessions(): number;
  /** Ends open streams. The host calls it once no call is in flight. */
  close(): Promise<void>;
}

export class RpcError extends Error {
  constructor(
    readonly status: number,
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  response.statusCode = status;
  response.setHeader('content-type', 'application/json');
  response.end(JSON.stringify(value));
}

export function sendError(response: ServerResponse, error: RpcError, id: unknown = null): void {
  const { code, message, data } = error;
  sendJson(response, error.status, { jsonrpc: '2.0', id, error: { code, message, data } });
}

export function readJsonBody(request: IncomingMessage): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let sizeBytes = 0;
    request.on('data', (chunk: Buffer) => {
      sizeBytes += chunk.length;
      if (sizeBytes > MAX_BODY_BYTES) reject(new RpcError(413, -32000, 'The request body exceeds 4 MiB'));
      else chunks.push(chunk);
    });
    request.on('error', reject);
    request.on('end', () => {
      try {
        resolve(JSON.parse(Buffer.concat(chunks).toString()));
      } catch {
        reject(new RpcError(400, -32700, 'The body is not JSON'));
      }
    });
  });
}
