// Formats estimates as findings and tables. A finding with an unknown estimate is omitted.
import { formatCount, formatNumber, formatPercent } from '../core/format.ts';
import { mapValues } from '../core/lists.ts';
import { formatQuantity } from '../judging/rules.ts';
import { isKnown, isUnknown, type KnownEstimate, type Measured, UNKNOWN_REASON_MESSAGES } from '../metrics/measured.ts';
import type { Finding, Headline, Table } from './content.ts';

const hasNonZeroWidth = ({ interval }: KnownEstimate): boolean =>
  interval !== undefined && formatNumber(interval[0]) !== formatNumber(interval[1]);

/** Formats an estimate for a sentence. String interpolation gives its value. */
class FormattedEstimate {
  readonly value: number;

  constructor(private readonly figure: KnownEstimate) {
    this.value = figure.value;
  }

  toString(): string {
    return formatNumber(this.value);
  }

  get percent(): string {
    return formatPercent(this.value);
  }

  /** "23 of 2,397" */
  get ofTotal(): string {
    return `${formatNumber(this.figure.count)} of ${formatNumber(this.figure.n)}`;
  }

  /** "1% (23 of 2,397)" */
  get share(): string {
    return this.figure.count === undefined ? this.percent : `${this.percent} (${this.ofTotal})`;
  }

  /** "247 µs (95% interval 210 to 290)" */
  in(unit: string): string {
    const { value, interval } = this.figure;
    const boundsText = interval?.map(unit === 'share' ? formatPercent : formatNumber).join(' to ');
    return hasNonZeroWidth(this.figure) ? `${formatQuantity(value, unit)} (95% interval ${boundsText})` : formatQuantity(value, unit);
  }

  /** Formats a difference, which is reported as a change only if it is statistically significant. */
  change(unit: string): string {
    const { value, interval, n } = this.figure;
    const sign = value < 0 ? '' : '+';
    if (!interval)
      return `${sign}${formatQuantity(value, unit)}, from only ${formatCount(n, 'round')}, which is too few for a confidence interval`;
    if (interval[0] > 0 || interval[1] < 0) return sign + this.in(unit);
    return `no difference detected (measured ${sign}${formatQuantity(value, unit)}, 95% interval ${interval.map((bound) => formatQuantity(bound, unit)).join(' to ')})`;
  }
}

/** Returns undefined if a measurement is unknown, or if `formatValue` returns false or an empty string. */
export function finding<Name extends string>(
  measurements: Record<Name, Measured>,
  formatValue: (formatted: Record<Name, FormattedEstimate>) => string | false,
): Finding | undefined {
  if (Object.values<Measured>(measurements).some(isUnknown)) return undefined;
  const known = measurements as Record<Name, KnownEstimate>;
  const text = formatValue(
    mapValues<KnownEstimate, FormattedEstimate>(known, (figure) => new FormattedEstimate(figure)) as Record<Name, FormattedEstimate>,
  );
  return text ? { text, figures: known } : undefined;
}

export const createHeadline = (
  topic: Headline['topic'],
  baseFinding: Finding | undefined,
  options: Pick<Headline, 'chart' | 'clause'> = {},
): Headline | undefined => baseFinding && { ...baseFinding, topic, ...options };

/** Merges the defined `parts` into one finding. Returns undefined if the first is undefined. */
export function mergeFindings(...parts: (Finding | undefined)[]): Finding | undefined {
  const known = parts.filter((part) => part !== undefined);
  if (!parts[0]) return undefined;
  return {
    text: known.map(({ text }) => text).join(' '),
    figures: Object.assign({}, ...known.map(({ figures: measurements }) => measurements)),
  };
}

export function formatEstimate(figure: Measured, unit: string): string {
  if (isUnknown(figure)) return UNKNOWN_REASON_MESSAGES[figure.unknown];
  return figure.count === undefined ? new FormattedEstimate(figure).in(unit) : new FormattedEstimate(figure).share;
}

const MISSING_CELL = '–';

/** Formats a table cell from a measurement that may be unknown. */
export const formatCell = (figure: Measured, formatValue: (formatted: FormattedEstimate) => string): string =>
  isKnown(figure) ? formatValue(new FormattedEstimate(figure)) : MISSING_CELL;

export const formatProportionCell = (figure: Measured): string => formatCell(figure, ({ share }) => share);

export function formatIntervalCell(figure: Measured): string {
  if (isUnknown(figure)) return figure.unknown === 'marked' ? 'limited by the host' : MISSING_CELL;
  return hasNonZeroWidth(figure)
    ? `${formatNumber(figure.value)} (${figure.interval?.map(formatNumber).join(' to ')})`
    : formatNumber(figure.value);
}

export type TableColumns<Row> = Record<string, (row: Row) => string | number | Measured>;

export function table<Row extends { name: string }>(title: string, rows: Row[], columns: TableColumns<Row>): Table {
  function formatValue(value: string | number | Measured): string {
    if (typeof value === 'object') return formatCell(value, String);
    return typeof value === 'number' ? formatNumber(value) : value;
  }
  return {
    title,
    columns: ['', ...Object.keys(columns)],
    rows: rows.map((row) => [row.name, ...Object.values(columns).map((getCellValue) => formatValue(getCellValue(row)))]),
  };
}
