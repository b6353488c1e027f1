// Records a request as text and replays it.

import type { Exchange } from '../http/exchange.ts';
import { McpClient, type Reply } from '../mcp/client.ts';
import { McpEndpoint, runWithEndpoint, type Target } from '../mcp/endpoint.ts';
import { getCallFailure } from '../mcp/outcome.ts';
import { LEGACY_VERSION, MODERN_VERSION } from '../mcp/wire.ts';

const REPLAY_ID = 1_000_000;

/** A request as text, with %ID% where its id goes. */
export interface RecordedRequest {
  headers: Record<string, string>;
  body: string;
}

export function toRecordedRequest({ request }: Exchange): RecordedRequest {
  const { head, getBody: body } = request.toText();
  const headers = head.split('\r\n').flatMap((line) => {
    const [, name, value] = /^([\w-]+): (.*)$/.exec(line) ?? [];
    return name && !['host', 'content-length', 'accept-encoding'].includes(name) ? [[name, value]] : [];
  });
  return { headers: Object.fromEntries(headers), body: body.replace(/"id":\d+/, '"id":%ID%') };
}

/** Replays a recorded request on a new connection, without cookies or a handshake. */
export function replayRequest(
  target: Target,
  { headers: recordedHeaders, body }: RecordedRequest,
  round = 0,
): Promise<Omit<Reply, 'result'>> {
  const { cookie: _cookie, ...headers } = recordedHeaders;
  const id = REPLAY_ID + round;
  return runWithEndpoint(new McpEndpoint({ ...target, headers: { ...headers, ...target.headers } }), async (endpoint) => {
    const exchange = new McpClient(endpoint, LEGACY_VERSION).send(
      'POST',
      '',
      body.replace('%ID%', String(id)),
      endpoint.getProbeDeadlineMs(),
    );
    await exchange.done;
    return {
      exchange,
      failure: getCallFailure(exchange, id, 'mcp-session-id' in headers, headers['mcp-protocol-version'] === MODERN_VERSION),
    };
  });
}
