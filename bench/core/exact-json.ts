// Lossless integers above 2^53, such as 64-bit IDs. They are encoded as prefixed strings, which survive any JSON or YAML library.

/** From Unicode's private use area. */
const BIG_INTEGER_PREFIX = '\uE000';
const ENCODED_INTEGER = /^\uE000(-?\d+)$/;
const ENCODED_INTEGER_IN_JSON = /(?<!\\)"\uE000(-?\d+)"/g;
const INTEGER = /^-?\d+$/;
const LONG_NUMBER = /\d{16}/;

export const encodeInteger = (digits: string): number | string =>
  Number.isSafeInteger(Number(digits)) ? Number(digits) : BIG_INTEGER_PREFIX + digits;

export const canLosePrecision = (json: string): boolean => LONG_NUMBER.test(json);

// biome-ignore lint/suspicious/noExplicitAny: as with JSON.parse, the caller declares the expected type
export function parseLosslessJson(json: string): any {
  if (!canLosePrecision(json)) return JSON.parse(json);
  return JSON.parse(json, (_key, value, { source = '' }) => (INTEGER.test(source) ? encodeInteger(source) : value));
}

export function stringifyLosslessJson(value: unknown): string {
  const json = JSON.stringify(value);
  return json?.includes(BIG_INTEGER_PREFIX) ? json.replace(ENCODED_INTEGER_IN_JSON, '$1') : json;
}

/** Converts `value` to text for a message or a header. Objects become JSON. */
export function stringifyValue(value: unknown): string {
  if (typeof value === 'object') return stringifyLosslessJson(value);
  return typeof value === 'string' && value[0] === BIG_INTEGER_PREFIX ? value.replace(ENCODED_INTEGER, '$1') : String(value);
}
