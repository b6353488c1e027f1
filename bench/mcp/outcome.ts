import type { Exchange, Failure, Json } from '../http/exchange.ts';

const RESULT_TYPES = new Set(['complete', 'input_required', 'task']);

export const createInvalidResultFailure = (reason: string): Failure => ({
  kind: 'bad-reply',
  detail: `the official client rejects this result: ${reason}`,
});

const getErrorText = ({ response, text }: Exchange): string => String(response?.error?.message ?? text.slice(0, 20_000));

const getErrorCode = ({ response }: Exchange): number | undefined =>
  Number.isInteger(response?.error?.code) ? response?.error?.code : undefined;

export const getResultText = (result: Json): string =>
  Array.isArray(result?.content) ? result.content.map((item: Json) => item?.text ?? '').join(' ') : '';

/** Detects an expired session by HTTP status, because each SDK uses a different JSON-RPC error code for it. */
function classifyHttpStatus(status: number, errorMessage: string, hadSession: boolean, { response }: Exchange): Failure['kind'] {
  if (hadSession && (status === 404 || (status === 400 && /session|initializ/i.test(errorMessage)))) return 'session-lost';
  if (hadSession && status === 401 && /session/i.test(errorMessage) && !/token/i.test(errorMessage)) return 'session-lost';
  if (status === 401 || (status === 403 && !/\b(host|origin)\b/i.test(errorMessage))) return 'unauthorized';
  return (status === 400 || status === 404) && typeof response?.error?.code === 'number' ? 'rpc-error' : 'http-error';
}

export function getHttpFailure(exchange: Exchange, hadSession: boolean): Failure | undefined {
  const status = exchange.head?.status ?? 0;
  if (exchange.failure || status < 300) return exchange.failure;
  const errorMessage = getErrorText(exchange);
  const retryAfter = exchange.head?.headers.get('retry-after');
  return {
    kind: classifyHttpStatus(status, errorMessage, hadSession, exchange),
    detail: `HTTP ${status} ${errorMessage}`,
    status,
    retryAfter,
    code: getErrorCode(exchange),
  };
}

/** Returns the failure of request `id`, or undefined on success. HTTP 200 alone does not imply success. */
export function getCallFailure(exchange: Exchange, id: number, hadSession: boolean, isModern: boolean): Failure | undefined {
  const failure = getHttpFailure(exchange, hadSession);
  if (failure) return failure;
  const { response } = exchange;
  if (response?.jsonrpc !== '2.0') {
    const description = exchange.events ? 'the stream ended with no response' : `the reply is ${exchange.text ? 'not JSON-RPC' : 'empty'}`;
    // JSON that is cut or misframed may hold a result, which is never saved.
    return { kind: 'bad-reply', detail: `${description} ${/[{[]\s*"/.test(exchange.text) ? '' : exchange.text.slice(0, 20_000)}` };
  }
  // The official clients accept an ID that is returned as a string.
  const hasMatchingId = response.id === id || response.id === String(id);
  if (response.error && (hasMatchingId || (response.id ?? null) === null)) {
    return { kind: 'rpc-error', detail: `${response.error.code} ${getErrorText(exchange)}`, code: getErrorCode(exchange) };
  }
  if (!hasMatchingId) return { kind: 'bad-reply', detail: 'the response ID does not match the request ID' };
  if (typeof response.result !== 'object' || response.result === null) return { kind: 'bad-reply', detail: 'the result is not an object' };
  if (!exchange.events && !exchange.head?.isJson) return createInvalidResultFailure('its Content-Type is not application/json');
  if (isModern && !RESULT_TYPES.has(response.result.resultType))
    return createInvalidResultFailure('it has no valid resultType, which 2026-07-28 requires');
  return response.result.isError === true ? { kind: 'tool-error', detail: getResultText(response.result) } : undefined;
}
