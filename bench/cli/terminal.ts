import { styleText } from 'node:util';
import type { Table } from '../analysis/content.ts';
import { formatDuration, replaceControlCharacters, toSingleLine } from '../core/format.ts';
import { createRange, sumValues } from '../core/lists.ts';
import { redactData, redactText } from '../core/secrets.ts';

const CLEAR_LINE = '\r\u001b[K';
const WRAP_COLUMNS = 80;
const SILENCE = { minMs: 8000, elapsedShare: 0.1 };

const sanitizeText = (text: string): string => replaceControlCharacters(redactText(text));

type TextStyle = 'bold' | 'red' | 'yellow' | 'green' | 'dim';

function writeLine(stream: NodeJS.WriteStream, text: string, style?: TextStyle): void {
  if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE);
  stream.write(`${style && stream.isTTY && !process.env.NO_COLOR ? styleText(style, sanitizeText(text)) : sanitizeText(text)}\n`);
}

export const printLine = (text = '', style?: TextStyle): void => writeLine(process.stdout, text, style);

export const printJson = (value: object): void => void process.stdout.write(`${JSON.stringify(redactData(value), null, 2)}\n`);

export const printError = (message: string): void => writeLine(process.stderr, `error: ${message.replaceAll('\n', '\n       ')}`, 'red');

let [lastStatus, lastLineMs] = ['', 0];

/** Progress goes to stderr. A status is live on a terminal. Elsewhere it is printed only after a long silence. */
export const progress = {
  line(text: string): void {
    lastLineMs = performance.now();
    writeLine(process.stderr, text);
  },
  status(text: string): void {
    lastStatus = text;
    if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE + sanitizeText(text).slice(0, (process.stderr.columns || 80) - 1));
  },
};

setInterval(() => {
  const nowMs = performance.now();
  const isSilent = nowMs - lastLineMs > Math.max(SILENCE.minMs, SILENCE.elapsedShare * nowMs);
  if (isSilent && lastStatus && !process.stderr.isTTY) progress.line(`still running after ${formatDuration(nowMs)}: ${lastStatus}`);
}, 1000).unref();

const wrapText = (text: string, width: number): string[] => text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S+`, 'g')) ?? [];

export function printWrapped(text: string, indent: string, bullet = '', style?: TextStyle): void {
  const width = Math.max(30, Math.min(WRAP_COLUMNS, process.stdout.columns || WRAP_COLUMNS) - indent.length - bullet.length);
  const lines = wrapText(redactText(text), width);
  printLine(indent + bullet + lines.join(`\n${indent}${' '.repeat(bullet.length)}`), style);
}

/** The first `leftColumns` are text, and the rest are figures. To fit, headings wrap, and then each row's name gets a line of its own. */
export function printTable(table: Pick<Table, 'columns' | 'rows'>, leftColumns = 1): void {
  const [columns = [], ...rows] = [table.columns, ...table.rows].map((row) => row.map(toSingleLine));
  const computeWidths = (getMinWidth: (heading: string) => number): number[] =>
    columns.map((heading, index) => Math.max(1, getMinWidth(heading), ...rows.map((row) => row[index]?.length ?? 0)));
  const canFitTerminal = (widths: number[]): boolean =>
    sumValues(widths) + 2 * (widths.length - 1) <= (process.stdout.columns || WRAP_COLUMNS);
  const unwrappedWidths = computeWidths((heading) => heading.length);
  const wrappedWidths = canFitTerminal(unwrappedWidths)
    ? unwrappedWidths
    : computeWidths((heading) => Math.max(...heading.split(' ').map((word) => word.length)));
  const widths = canFitTerminal(wrappedWidths) ? wrappedWidths : wrappedWidths.with(0, 0);
  const formatRow = (row: string[]): string =>
    row
      .map((cell, index) => (index < leftColumns ? cell.padEnd(widths[index] ?? 0) : cell.padStart(widths[index] ?? 0)))
      .join('  ')
      .trimEnd();
  const headings = columns.map((heading, index) => wrapText(heading, Math.max(1, widths[index] ?? 1)));
  const height = Math.max(...headings.map(({ length }) => length));
  for (const index of createRange(height))
    printLine(formatRow(headings.map((lines) => lines[index - height + lines.length] ?? '')), 'bold');
  for (const row of rows) printLine(widths === wrappedWidths ? formatRow(row) : `${row[0]}\n${formatRow(row.with(0, ''))}`);
}
