import { extname } from 'node:path';
import { parse as parseCsv } from 'csv-parse/sync';
import { createUsageError, getErrorMessage } from '../core/errors.ts';
import { parseLosslessJson } from '../core/exact-json.ts';
import { readTextFile } from '../core/text-file.ts';

const MAX_MEGABYTES = 20;

type Row = Record<string, unknown>;

const DELIMITERS = [',', ';', '\t'];
/** Title rows above the header are looked through up to this line. */
const MAX_HEADER_LINE = 20;

export interface DataFile {
  rows: Row[];
  /** Of a CSV or TSV file. */
  delimiter?: string;
}

const normalizeName = (name: string): string => name.trim().normalize().toLowerCase();

const CSV_OPTIONS = {
  record_delimiter: ['\r\n', '\n', '\r'],
  trim: true,
  relax_quotes: true,
  skip_empty_lines: true,
  skip_records_with_empty_values: true,
};

function splitLine(line: string, delimiter: string): string[] {
  try {
    return parseCsv(line, { ...CSV_OPTIONS, delimiter })[0] ?? [];
  } catch {
    return [];
  }
}

/** The header is the first line with most of the `usedColumns`. Its delimiter is the one that gives it most columns. */
function findHeader(text: string, usedColumns: string[], delimiters: string[]): { line: number; delimiter: string } {
  const lines = text.split(/\r\n?|\n/, MAX_HEADER_LINE);
  // Excel states its delimiter in this way.
  const stated = /^"?sep=(.)"?$/i.exec(lines[0] ?? '')?.[1];
  const candidates = lines.flatMap((line, index) =>
    (stated ? [stated] : delimiters).map((delimiter) => {
      const names = stated && index === 0 ? [] : splitLine(line, delimiter).map(normalizeName);
      const matchCount = usedColumns.filter((column) => names.includes(normalizeName(column))).length;
      return { line: index + 1, delimiter, matchCount, columnCount: names.length };
    }),
  );
  const ranked = candidates
    .filter(({ columnCount }) => columnCount > 0)
    .sort((a, b) => b.matchCount - a.matchCount || a.line - b.line || b.columnCount - a.columnCount);
  return ranked[0] ?? { line: 1, delimiter: ',' };
}

/** A column that differs from a used one only in letter case takes its name. */
function resolveColumnNames(header: string[], usedColumns: string[], line: number): string[] {
  const trimmed = header.map((name) => name.trim().normalize());
  const names = trimmed.map(
    (name) => usedColumns.find((used) => !trimmed.includes(used) && normalizeName(used) === normalizeName(name)) ?? name,
  );
  const duplicate = names.find((name, index) => name !== '' && names.indexOf(name) !== index);
  if (duplicate) throw new Error(`line ${line} names the column "${duplicate}" twice`);
  return names;
}

function parseTable(text: string, usedColumns: string[], delimiters: string[]): { rows: unknown; delimiter: string } {
  const { line, delimiter } = findHeader(text, usedColumns, delimiters);
  // Blank lines keep the line numbers in the parser's errors right.
  const body = text.replace(new RegExp(`^(?:.*(?:\\r\\n?|\\n)){${line - 1}}`), '\n'.repeat(line - 1));
  return {
    rows: parseCsv(body, { ...CSV_OPTIONS, delimiter, columns: (header: string[]) => resolveColumnNames(header, usedColumns, line) }),
    delimiter,
  };
}

const parseJsonLines = (text: string): unknown =>
  text.split(/\r\n?|\n/).flatMap((line, index) => {
    try {
      return line.trim() === '' ? [] : [parseLosslessJson(line)];
    } catch {
      throw new Error(`line ${index + 1} is not JSON`);
    }
  });

const PARSERS: Record<string, (text: string, usedColumns: string[]) => { rows: unknown; delimiter?: string }> = {
  '.csv': (text, usedColumns) => parseTable(text, usedColumns, DELIMITERS),
  '.tsv': (text, usedColumns) => parseTable(text, usedColumns, ['\t']),
  '.json': (text) => ({ rows: parseLosslessJson(text) }),
  '.jsonl': (text) => ({ rows: parseJsonLines(text) }),
};

/** `usedColumns` are those that the workload names. */
export function readDataFile(path: string, usedColumns: string[]): DataFile {
  const parse = PARSERS[extname(path).toLowerCase()];
  if (!parse) throw createUsageError(`${path}: a data file must end in ${Object.keys(PARSERS).join(', ')}.`);
  const text = readTextFile(path, MAX_MEGABYTES);
  let rows: unknown;
  let delimiter: string | undefined;
  try {
    ({ rows, delimiter } = parse(text, usedColumns));
  } catch (error) {
    throw createUsageError(`${path}: ${getErrorMessage(error)}.`);
  }
  if (!Array.isArray(rows) || rows.length === 0 || rows.some((row) => typeof row !== 'object' || row === null || Array.isArray(row))) {
    throw createUsageError(`${path} has no rows. It needs a header line and at least one row, or a JSON array of objects.`);
  }
  return { rows, delimiter };
}
