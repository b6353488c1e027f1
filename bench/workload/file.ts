import { dirname, isAbsolute, join } from 'node:path';
import { type Document, isNode, isPair, LineCounter, parseDocument, visit } from 'yaml';
import { findClosestNames } from '../core/closest-names.ts';
import { parseDurationMs } from '../core/duration.ts';
import { createUsageError, getErrorMessage } from '../core/errors.ts';
import { encodeInteger } from '../core/exact-json.ts';
import { formatList } from '../core/format.ts';
import { registerLikelySecrets } from '../core/secrets.ts';
import { readTextFile } from '../core/text-file.ts';
import type { DataFile } from './data-file.ts';
import { readDataFile } from './data-file.ts';
import { KNOWN_KEYS, STEP_KINDS, type WorkloadFile, workloadSchema } from './schema.ts';
import { BUILT_IN_VARIABLES, findVariables, toJsonNumber } from './template.ts';
import type { Step, Workload } from './types.ts';

const MAX_MEGABYTES = 2;
const MAX_REPORTED_ISSUES = 30;

type Path = PropertyKey[];
type ValidationIssue = { path: Path; message: string };
type Entry = WorkloadFile['mix'][number];

function validateColumn(column: string, asNumber: boolean, { rows, delimiter }: DataFile): string | undefined {
  for (const [rowIndex, row] of rows.entries()) {
    const location = `row ${rowIndex + 1} of the data file`;
    if (!Object.hasOwn(row, column))
      return `${location} has no column for {{data.${column}}}. Its columns are ${formatList(Object.keys(row))}`;
    if (asNumber && toJsonNumber(row[column]) === undefined) {
      const actual = row[column] === '' ? 'an empty value' : JSON.stringify(row[column]);
      return `${location} has ${actual} in the column "${column}", which is sent as a number. Write plain digits, such as 1200 or 1.5`;
    }
    // Spreadsheets that save with semicolons have a decimal comma, and group thousands with a point.
    if (asNumber && delimiter === ';' && /^[+-]?[1-9]\d{0,2}\.\d{3}$/.test(String(row[column]))) {
      const text = String(row[column]);
      return `${location} has "${text}" in the column "${column}", which is ambiguous in a file with semicolons. Write ${text.replace('.', '')}, or ${text}0 for the decimal`;
    }
  }
  return undefined;
}

/** `data` is null where the data file has a mistake of its own. */
function validateVariable(name: string, asNumber: boolean, saved: string[], data: DataFile | null | undefined): string | undefined {
  if (!name.startsWith('data.')) {
    const known = [...BUILT_IN_VARIABLES, ...saved];
    if (name === 'uuid' && asNumber) return '{{uuid}} is not a number. Use {{index}}';
    return known.includes(name)
      ? undefined
      : `no earlier step saves {{${name}}}. Add it under "save", or use ${known.join(', ')} or data.COLUMN`;
  }
  if (data === null) return undefined;
  return data ? validateColumn(name.slice('data.'.length), asNumber, data) : `{{${name}}} needs a data file. Name one under "data"`;
}

function validateStep(step: Entry | null, path: Path, saved: string[], data: DataFile | null | undefined): ValidationIssue[] {
  const kinds = STEP_KINDS.filter((kind) => step?.[kind] !== undefined);
  const issues = kinds.length === 1 ? [] : [{ path, message: `give each step exactly one of ${STEP_KINDS.join(', ')}` }];
  for (const key of ['resource', 'args', 'answers', 'expect'] as const) {
    const messages = findVariables(step?.[key]).flatMap(({ name, asNumber }) => validateVariable(name, asNumber, saved, data) ?? []);
    if (/"\{ .* \}":null/.test(JSON.stringify(step?.[key] ?? '')))
      messages.push('put quotes around a {{variable}}, or YAML reads it as a map');
    issues.push(...messages.map((message) => ({ path: [...path, key], message })));
  }
  return issues;
}

/** Returns the entries under `key` with their paths, or `entry` itself if it has no such key. */
function getChildEntries(entry: Entry | null, key: 'steps' | 'parallel', path: Path, issues: ValidationIssue[]): [Entry | null, Path][] {
  const parts = entry?.[key];
  if (!entry || !Array.isArray(parts)) return [[entry, path]];
  const allowed = key === 'steps' ? ['steps', 'name', 'weight'] : ['parallel', 'think', 'weight', ...(path.length === 2 ? ['name'] : [])];
  const unexpectedKeys = Object.keys(entry).filter((name) => !allowed.includes(name));
  if (unexpectedKeys.length > 0) issues.push({ path, message: `move ${formatList(unexpectedKeys)} into one of the "${key}"` });
  return parts.map((part, index) => [part, [...path, key, index]]);
}

/** What a schema cannot say. It takes entries that may have other mistakes, so that all are reported at once. */
function validateEntry(entry: Entry, path: Path, data: DataFile | null | undefined): ValidationIssue[] {
  const issues: ValidationIssue[] = [];
  const saved: string[] = [];
  for (const [turn, turnPath] of getChildEntries(entry, 'steps', path, issues)) {
    const steps = getChildEntries(turn, 'parallel', turnPath, issues);
    issues.push(...steps.flatMap(([step, stepPath]) => validateStep(step, stepPath, saved, data)));
    saved.push(...steps.flatMap(([step]) => Object.keys(step?.save ?? {})));
  }
  return issues;
}

function validateSchema(value: unknown): ValidationIssue[] {
  return (workloadSchema.safeParse(value).error?.issues ?? []).flatMap((issue) =>
    issue.code === 'unrecognized_keys'
      ? issue.keys.map((key) => {
          const fix = KNOWN_KEYS.includes(key)
            ? 'It belongs at another level: check the indentation'
            : `Did you mean "${findClosestNames(key, KNOWN_KEYS, 1)}"?`;
          return { path: [...issue.path, key], message: `unknown key "${key}". ${fix}` };
        })
      : [{ path: issue.path, message: `${issue.path.join('.') || 'the file must contain a map with "mix"'}: ${issue.message}` }],
  );
}

/** Collects the payloads of an entry. Its other members are identifiers, which must not be redacted. */
const collectPayloads = (entry: Entry | null): unknown[] => [
  entry?.args,
  entry?.answers,
  ...[entry?.steps, entry?.parallel].flatMap((parts) => (Array.isArray(parts) ? parts.flatMap(collectPayloads) : [])),
];

function flattenSteps({ think, parallel, ...step }: Omit<Entry, 'steps' | 'weight'>): Step[] {
  const [first, ...others] = parallel ?? [step];
  return [{ ...first, thinkMs: think ? parseDurationMs(think) : undefined }, ...others.map((other) => ({ ...other, withPrevious: true }))];
}

function toWorkload({ mix, tasks, subscribe, repeatsIntended }: WorkloadFile, rows: Workload['rows']): Workload {
  const conversations = mix.map(({ steps, weight, ...step }) =>
    steps || step.parallel
      ? { name: step.name, weight, steps: (steps ?? [step]).flatMap(flattenSteps) }
      : { weight, steps: flattenSteps(step) },
  );
  return { mix: conversations, rows, tasks, subscribe, repeatsIntended };
}

/** Arguments such as the postcode 01234 or the version 1.10, which YAML reads as numbers and so changes. */
function findChangedNumbers(document: Document): { offset: number; message: string }[] {
  const warnings: { offset: number; message: string }[] = [];
  visit(document, {
    Scalar(key, { value, source = '', range: span }, ancestors) {
      const isArgument = key !== 'key' && ancestors.some((node) => isPair(node) && ['args', 'answers'].includes(String(node.key)));
      const isChanged = ['number', 'bigint'].includes(typeof value) && String(value) !== source && !/^-?(0|[1-9]\d*)\.0$/.test(source);
      if (isArgument && isChanged)
        warnings.push({
          offset: span?.[0] ?? 0,
          message: `${source} is sent as the number ${value}. If it is text, put quotes around it.`,
        });
    },
  });
  return warnings;
}

/** Reads YAML or JSON. Every mistake is reported at once, each with its line. */
export function readWorkloadFile(path: string, onWarning = (_text: string): void => {}): Workload {
  const lineCounter = new LineCounter();
  const text = readTextFile(path, MAX_MEGABYTES).replace(/\r\n?/g, '\n').normalize();
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true, intAsBigInt: true, logLevel: 'error' });
  const createWorkloadError = (lines: string[]): Error =>
    createUsageError(`the workload file is invalid:\n${lines.slice(0, MAX_REPORTED_ISSUES).join('\n')}`);
  const formatLocation = (offset: number): string => `${path}:${lineCounter.linePos(offset).line}`;
  const typographicCharacter = /^ *\u00a0|[:-]\u00a0|: *[\u201c\u2018]/m.exec(text);
  if (typographicCharacter)
    throw createWorkloadError([
      `${formatLocation(typographicCharacter.index)}: found a no-break space or a curly quote. Replace it with the ASCII character, or quote the value`,
    ]);
  if (document.errors.length > 0)
    throw createWorkloadError(document.errors.map(({ pos, message }) => `${formatLocation(pos[0])}: ${message}`));
  let value: WorkloadFile;
  try {
    value = JSON.parse(JSON.stringify(document.toJS(), (_key, item) => (typeof item === 'bigint' ? encodeInteger(String(item)) : item)));
  } catch (error) {
    throw createWorkloadError([`${path}: ${getErrorMessage(error).split('\n')[0]}. Check its aliases`]);
  }
  const issues = validateSchema(value);
  let data: DataFile | null | undefined;
  const usedColumns = findVariables(value?.mix).flatMap(({ name }) => (name.startsWith('data.') ? name.slice('data.'.length) : []));
  try {
    if (typeof value?.data === 'string')
      data = readDataFile(isAbsolute(value.data) ? value.data : join(dirname(path), value.data), usedColumns);
  } catch (error) {
    data = null;
    issues.push({ path: ['data'], message: getErrorMessage(error) });
  }
  registerLikelySecrets({ rows: data?.rows, sent: Array.isArray(value?.mix) && value.mix.flatMap(collectPayloads) });
  if (Array.isArray(value?.mix)) issues.push(...value.mix.flatMap((entry, index) => validateEntry(Object(entry), ['mix', index], data)));
  for (const { offset, message } of findChangedNumbers(document)) onWarning(`${formatLocation(offset)}: ${message}`);
  if (issues.length === 0) return toWorkload(value, data?.rows);
  const getSourceOffset = (location: Path): number => {
    const node = document.getIn(location, true);
    return isNode(node) && node.range ? node.range[0] : location.length > 0 ? getSourceOffset(location.slice(0, -1)) : 0;
  };
  throw createWorkloadError(
    issues
      .toSorted((a, b) => getSourceOffset(a.path) - getSourceOffset(b.path))
      .map(({ path: location, message }) => `${formatLocation(getSourceOffset(location))}: ${message}`),
  );
}
