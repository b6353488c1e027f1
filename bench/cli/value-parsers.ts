// Parsers for flag values. Each error message states the expected format.
import { InvalidArgumentError } from 'commander';
import { parseDurationMs } from '../core/duration.ts';
import { formatNumber } from '../core/format.ts';
import { sumValues } from '../core/lists.ts';

const MAX_RATE_PER_SEC = 10_000_000;
const MAX_DURATION_MS = 24 * 3_600_000;

function throwInvalidArgument(message: string): never {
  throw new InvalidArgumentError(message);
}

export const createDecimalParser =
  (min: number, max: number) =>
  (text: string): number =>
    /^\d*\.?\d+$/.test(text) && Number(text) >= min && Number(text) <= max
      ? Number(text)
      : throwInvalidArgument(`Expected a number from ${formatNumber(min)} to ${formatNumber(max)}.`);

export const createIntegerParser =
  (min: number, max: number) =>
  (text: string): number =>
    /^\d+$/.test(text)
      ? createDecimalParser(min, max)(text)
      : throwInvalidArgument(`Expected an integer from ${formatNumber(min)} to ${formatNumber(max)}.`);

/** `3`, or `failover=3,spike=5`. */
export function parseRepeatCounts(text: string): number | Record<string, number> {
  if (!text.includes('=')) return createIntegerParser(1, 100)(text);
  const matches = text
    .split(',')
    .map((part) => /^(.+)=(.*)$/.exec(part) ?? throwInvalidArgument('Expected a count such as 3, or failover=3,spike=5.'));
  return Object.fromEntries(matches.map(([, name, count]) => [name, createIntegerParser(1, 100)(count as string)]));
}

export const parseRate = createDecimalParser(0.01, MAX_RATE_PER_SEC);

export const createDurationParser =
  (minMs: number) =>
  (text: string): number => {
    const ms = text === '0' ? 0 : parseDurationMs(text);
    return ms !== undefined && ms >= minMs && ms <= MAX_DURATION_MS
      ? ms
      : throwInvalidArgument(`Expected a duration with its unit, from ${minMs}ms to 24h, such as 10s.`);
  };

export const parsePercentage = (text: string): number =>
  text === '0'
    ? 0
    : text.endsWith('%')
      ? createDecimalParser(0, 100)(text.slice(0, -1)) / 100
      : throwInvalidArgument('Expected a percentage with a % sign, such as 0.1%.');

export const parseReplicaCounts = (text: string): number[] =>
  [...new Set(text.split(',').map(createIntegerParser(1, 64)))].sort((a, b) => a - b);

export const collectValues = (text: string, previous: string[] = []): string[] => [...previous, text];

export function parseStages(text: string): { durationMs: number; toPerSec: number }[] {
  const parsed = text.split(',').map((stage) => {
    const [time, target, ...rest] = stage.trim().split(':');
    if (time === undefined || target === undefined || rest.length > 0)
      throwInvalidArgument('Expected TIME:RATE pairs, such as 10s:100,30s:100,10s:0.');
    return { durationMs: createDurationParser(0)(time), toPerSec: createDecimalParser(0, MAX_RATE_PER_SEC)(target) };
  });
  return sumValues(parsed.map(({ durationMs }) => durationMs)) <= MAX_DURATION_MS
    ? parsed
    : throwInvalidArgument('The total duration of the stages exceeds 24h. Shorten them.');
}

export const parseUrlPath = (text: string): string =>
  /^\/[!-~]*$/.test(text) ? text : throwInvalidArgument('Expected a path that starts with /, such as /mcp.');

/** A comparison target, as given on the command line. */
export interface ComparisonTargetFlag {
  kind: 'server' | 'image' | 'url';
  text: string;
}
