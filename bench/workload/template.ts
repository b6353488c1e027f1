import { randomUUID } from 'node:crypto';
import { parseLosslessJson, stringifyLosslessJson, stringifyValue } from '../core/exact-json.ts';
import type { Json } from '../http/exchange.ts';

const PLACEHOLDER = /\{\{\s*([^{}]+?)\s*\}\}/;
/** `{{data.id | number}}`, since every CSV value is text. */
const AS_NUMBER = /\s*\|\s*number$/;

const NUMBER = /^([+-]?)0*(\d+|(?=\.\d))(\.\d+)?\.?(e[+-]?\d+)?$/i;

/** Converts `value` to a JSON number literal without losing precision. Undefined for text such as `1,200`, `n/a` or an empty string. */
export function toJsonNumber(value: unknown): string | undefined {
  if (typeof value !== 'string' && typeof value !== 'number') return undefined;
  const [, sign, integerPart, fraction = '', exponent = ''] = NUMBER.exec(stringifyValue(value).trim()) ?? [];
  return integerPart === undefined ? undefined : `${sign === '-' ? sign : ''}${integerPart || 0}${fraction}${exponent}`;
}

export const BUILT_IN_VARIABLES = ['index', 'client', 'uuid'];

export interface TemplateScope {
  /** The arrival's index. Negative during the warm-up. */
  index: number;
  /** The value of `{{index}}`. */
  sequence: number;
  client: number;
  row: Record<string, unknown> | undefined;
  saved: Map<string, unknown> | undefined;
}

/** Creates the scope of a client's first call. */
export const createInitialScope = (rows: TemplateScope['row'][] = [], client = 0): TemplateScope => ({
  index: 0,
  sequence: 0,
  client,
  row: rows[0],
  saved: undefined,
});

/** A plain string if the template has no variables. */
export type Template = string | ((scope: TemplateScope) => string);

export const renderTemplate = (template: Template, scope: TemplateScope): string =>
  typeof template === 'string' ? template : template(scope);

/** Every variable in the strings of a value. */
export function findVariables(value: unknown): { name: string; asNumber: boolean }[] {
  if (typeof value === 'object' && value !== null) return Object.values(value).flatMap(findVariables);
  if (typeof value !== 'string') return [];
  const placeholders = value.split(PLACEHOLDER).filter((_, index) => index % 2 === 1);
  return placeholders.map((text) => ({ name: text.replace(AS_NUMBER, ''), asNumber: AS_NUMBER.test(text) }));
}

/** Whether the value differs from call to call by its data row or by `{{index}}`. */
export const usesSequence = (value: unknown): boolean =>
  findVariables(value).some(({ name }) => name === 'index' || name.startsWith('data.'));

function createVariableReader(name: string): (scope: TemplateScope) => unknown {
  if (AS_NUMBER.test(name)) {
    const read = createVariableReader(name.replace(AS_NUMBER, ''));
    // Data files are checked when they are read, and saved values when they are saved.
    return (scope) => toJsonNumber(read(scope));
  }
  if (name === 'index') return (scope) => scope.sequence;
  if (name === 'client') return (scope) => scope.client;
  if (name === 'uuid') return () => randomUUID();
  const column = name.slice('data.'.length);
  return name.startsWith('data.') ? (scope) => scope.row?.[column] : (scope) => scope.saved?.get(name);
}

function concatTemplates(parts: Template[]): Template {
  const merged: Template[] = [];
  for (const part of parts) {
    if (typeof part === 'string' && typeof merged.at(-1) === 'string') merged.push(`${merged.pop()}${part}`);
    else merged.push(part);
  }
  if (merged.length <= 1) return merged[0] ?? '';
  return (scope) => {
    let text = '';
    for (const part of merged) text += renderTemplate(part, scope);
    return text;
  };
}

export function compileTextTemplate(text: string): Template {
  return concatTemplates(
    text.split(PLACEHOLDER).map((part, index): Template => {
      if (index % 2 === 0) return part;
      const read = createVariableReader(part);
      return (scope) => stringifyValue(read(scope) ?? '');
    }),
  );
}

const joinWithCommas = (items: Template[][]): Template[] => items.flatMap((parts, index) => (index > 0 ? [',', ...parts] : parts));

function compileJsonParts(value: unknown): Template[] {
  if (Array.isArray(value)) return ['[', ...joinWithCommas(value.map(compileJsonParts)), ']'];
  if (typeof value === 'object' && value !== null) return ['{', compileMembersTemplate(value), '}'];
  if (typeof value !== 'string' || !PLACEHOLDER.test(value)) return [stringifyLosslessJson(value)];
  const [before, name = '', after, ...remainingParts] = value.split(PLACEHOLDER);
  // A string that is one variable and nothing else keeps the variable's type.
  const isSingleVariable = before === '' && after === '' && remainingParts.length === 0;
  const read = isSingleVariable ? createVariableReader(name) : (compileTextTemplate(value) as (scope: TemplateScope) => string);
  if (isSingleVariable && AS_NUMBER.test(name)) return [(scope) => String(read(scope) ?? null)];
  return [(scope) => stringifyLosslessJson(read(scope) ?? null)];
}

/** Compiles an object's members to JSON text without the braces, so that no object is allocated per call. */
export function compileMembersTemplate(value: object): Template {
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return concatTemplates(joinWithCommas(entries.map(([key, item]) => [`${JSON.stringify(key)}:`, ...compileJsonParts(item)])));
}

export const renderObject = (members: Template, scope: TemplateScope): Json => parseLosslessJson(`{${renderTemplate(members, scope)}}`);

/** Resolves a dotted `path`. Intermediate strings are parsed as JSON, because many tools return JSON as text. */
export function getValueAtPath(value: Json, path: string): unknown {
  try {
    return path.split('.').reduce((parent, key) => (typeof parent === 'string' ? parseLosslessJson(parent) : parent)?.[key], value);
  } catch {
    return undefined;
  }
}
