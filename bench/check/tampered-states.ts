// Well-formed mutations of a requestState, which only an integrity check rejects. Any server rejects invalid base64 or JSON.
import { parseJson } from '../core/json.ts';

const MAX_CHANGED_VALUES = 8;

export interface TamperedState {
  state: string;
  change: string;
}

const replaceCharacter = (text: string, index: number): string =>
  `${text.slice(0, index)}${text[index] === 'A' ? 'B' : 'A'}${text.slice(index + 1)}`;

/** Copies of a value, each with one of its leaves changed. */
function mutateEachLeaf(value: unknown): unknown[] {
  if (typeof value === 'number') return [value + 1];
  if (typeof value === 'boolean') return [!value];
  if (typeof value === 'string') return [replaceCharacter(value, 0)];
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, item]) =>
    mutateEachLeaf(item).map((changed) => (Array.isArray(value) ? value.with(Number(key), changed) : { ...value, [key]: changed })),
  );
}

function mutateEncodedJson(text: string): string[] {
  const isUrlSafe = !/[+/=]/.test(text);
  const encode = (json: string): string => Buffer.from(json).toString(isUrlSafe ? 'base64url' : 'base64');
  const [plain, decoded] = [parseJson(text), parseJson(Buffer.from(text, 'base64').toString())];
  if (typeof plain === 'object') return mutateEachLeaf(plain).map((value) => JSON.stringify(value));
  return typeof decoded === 'object' ? mutateEachLeaf(decoded).map((value) => encode(JSON.stringify(value))) : [];
}

export function createTamperedStates(state: string): TamperedState[] {
  // A token such as a JWT has its JSON between dots.
  const parts = parseJson(state) ? [state] : state.split('.');
  const changed = parts.flatMap((part, index) => mutateEncodedJson(part).map((text) => parts.with(index, text).join('.')));
  return [
    ...changed.slice(-MAX_CHANGED_VALUES).map((text) => ({ state: text, change: 'one of its values changed' })),
    { state: replaceCharacter(state, Math.floor(state.length * 0.75)), change: 'one character changed' },
  ];
}
