import { stringifyLosslessJson, stringifyValue } from '../core/exact-json.ts';
import type { Json } from '../http/exchange.ts';
import { Frame } from '../http/frame.ts';

export const MODERN_VERSION = '2026-07-28';
export const LEGACY_VERSION = '2025-11-25';
export const HEADER_MISMATCH_CODE = -32020;
export const UNSUPPORTED_VERSION_CODE = -32022;
export const CLIENT_INFO = { name: 'mcpscale', version: '1' };
export const USER_AGENT = 'mcpscale';

const BEFORE_ID = '{"jsonrpc":"2.0","id":';
const AFTER_PROGRESS_TOKEN = '}}}';

export const createMcpKey = (name: string): string => `io.modelcontextprotocol/${name}`;

/** A pre-serialized request, so that resending it only requires writing a new ID. */
export interface PreparedRequest {
  method: string;
  /** The members of `params`, as JSON without the braces. */
  members: string;
  /** Header lines for both eras. */
  headers: string;
  /** Header lines that only 2026-07-28 has. */
  modernHeaders: string;
  wantsProgress: boolean;
  /** Additional members for its `_meta`. */
  extraMeta?: string;
  /** The cached serialization from the last send. */
  frameCache?: FrameCache;
}

interface FrameCache {
  /** Prevents a modified copy of a request from reusing the original's frames. */
  owner: PreparedRequest;
  meta: string;
  /** Indexed by the number of digits in the ID. */
  frames: Frame[];
}

/** `meta` is the members of `_meta`, which differ between the eras. */
export function getRequestFrame(call: PreparedRequest, id: number, meta: string, isModern: boolean): Frame {
  if (call.frameCache?.owner !== call || call.frameCache.meta !== meta) call.frameCache = { owner: call, meta, frames: [] };
  let length = 1;
  for (let limit = 10; id >= limit; limit *= 10) length++;
  const cachedFrame = call.frameCache.frames[length];
  if (cachedFrame) return cachedFrame;
  const allMeta = joinMembers(joinMembers(meta, call.extraMeta ?? ''), call.wantsProgress ? `"progressToken":${id}` : '');
  const digits = String(id);
  const rest = `,"method":"${call.method}","params":{${joinMembers(call.members, allMeta && `"_meta":{${allMeta}}`)}}}`;
  const idEnds = [BEFORE_ID.length + digits.length];
  if (call.wantsProgress) idEnds.push(-AFTER_PROGRESS_TOKEN.length);
  const frame = new Frame(isModern ? call.modernHeaders + call.headers : call.headers, BEFORE_ID + digits + rest, idEnds);
  call.frameCache.frames[length] = frame;
  return frame;
}

/** The header that an `x-mcp-header` annotation copies the argument at `path` to. */
export interface ParamHeader {
  name: string;
  path: string[];
}

export const serializeMembers = (value: object): string => stringifyLosslessJson(value).slice(1, -1);

export const joinMembers = (a: string, b: string): string => (a && b ? `${a},${b}` : a || b);

export const isHeaderName = (name: string): boolean => /^[\w!#$%&'*+.^`|~-]+$/.test(name);

export const isHeaderValue = (value: string): boolean => /^[\t -~]*$/.test(value);

/** Base64-encodes values that are not header-safe, as the specification requires. This also prevents line breaks in headers. */
export function formatHeaderLine(name: string, value: string): string {
  const isPlain = /^[!-~]([ -~]*[!-~])?$/.test(value) && !(value.startsWith('=?base64?') && value.endsWith('?='));
  return `${name}: ${isPlain || value === '' ? value : `=?base64?${Buffer.from(value).toString('base64')}?=`}\r\n`;
}

export const formatRoutingHeaders = (method: string, name?: string): string =>
  `mcp-method: ${method}\r\n${name === undefined ? '' : formatHeaderLine('mcp-name', name)}`;

export const createRequest = (method: string, params: Json = {}): PreparedRequest => ({
  method,
  members: serializeMembers(params),
  headers: '',
  modernHeaders: formatRoutingHeaders(method, params.name ?? params.uri ?? params.taskId),
  wantsProgress: false,
});

export function findParamHeaders(schema: Json, path: string[] = []): ParamHeader[] {
  return Object.entries<Json>(schema?.properties ?? {}).flatMap(([key, property]) => {
    const name = property?.['x-mcp-header'];
    return typeof name === 'string' && isHeaderName(name) ? [{ name, path: [...path, key] }] : findParamHeaders(property, [...path, key]);
  });
}

export function formatParamHeaders(headers: ParamHeader[], args: Json): string {
  return headers
    .map(({ name, path }) => {
      const value = path.reduce((parent, key) => parent?.[key], args);
      return value === undefined || value === null ? '' : formatHeaderLine(`mcp-param-${name}`, stringifyValue(value));
    })
    .join('');
}

/** `traced` adds W3C trace context to `typical`, and `rich` adds a full host's capabilities to that. */
export type MetaSize = 'minimal' | 'typical' | 'traced' | 'rich';

const TRACE_CONTEXT = {
  traceparent: '00-7d3e1c0a9b5f42e8a6c4d2b0f1e39587-5c8a1f7e3b9d2046-01',
  tracestate: 'vendor=5c8a1f7e3b9d2046',
  baggage: 'tenant=example,plan=team,region=eu-west-1',
};

/** The part of `_meta` that a 2025 client sends too. */
export const getTraceContext = (size: MetaSize): object => (size === 'traced' || size === 'rich' ? TRACE_CONTEXT : {});

export function createMetaEnvelope(size: MetaSize, capabilities: Json): object {
  const required = { [createMcpKey('protocolVersion')]: MODERN_VERSION, [createMcpKey('clientCapabilities')]: capabilities };
  if (size === 'minimal') return required;
  const typical = { ...required, [createMcpKey('clientInfo')]: CLIENT_INFO, ...getTraceContext(size) };
  if (size !== 'rich') return typical;
  const extensions = { ...capabilities.extensions, [createMcpKey('ui')]: { mimeTypes: ['text/html;profile=mcp-app'] } };
  return {
    ...typical,
    [createMcpKey('clientCapabilities')]: { elicitation: { form: {}, url: {} }, sampling: { tools: {} }, roots: {}, extensions },
  };
}
