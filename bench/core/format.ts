const threeDigitFormat = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });
const integerFormat = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });

/** Three significant digits, or the whole integer part from 100 up. */
export const formatNumber = (value: number | null | undefined): string =>
  typeof value !== 'number' || !Number.isFinite(value)
    ? 'n/a'
    : (Math.abs(value) >= 100 ? integerFormat : threeDigitFormat).format(value || 0);

export const formatPercent = (share: number): string => (Number.isFinite(share) ? `${formatNumber(share * 100)}%` : 'n/a');

export const formatDuration = (ms: number): string => (ms < 1000 ? `${formatNumber(ms)} ms` : `${formatNumber(ms / 1000)} s`);

export const formatCount = (count: number, noun: string): string => `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;

export const capitalizeText = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

export const formatList = (items: string[]): string => new Intl.ListFormat('en-GB').format(items);

export const createSlug = (text: string): string =>
  text
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-|-$/g, '');

/** Control and direction characters from a user or a server must not reach a terminal. */
export const replaceControlCharacters = (text: string): string => text.replace(/(?!\n)[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, ' ');

export const toSingleLine = (text: string): string => replaceControlCharacters(text).replaceAll('\n', ' ');

/** Hours, minutes and seconds, in UTC. */
export const formatUtcTime = (epochMs: number): string => new Date(epochMs).toISOString().slice(11, 19);

export const formatRemainingTime = (ms: number): string =>
  ms < 90_000 ? `${Math.ceil(ms / 1000)} s left` : `${Math.round(ms / 60_000)} min left`;
