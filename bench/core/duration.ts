import ms from 'ms';

export const DURATION_PATTERN = /^\d+(\.\d+)?(ms|s|m|h)$/;

/** Returns undefined unless `text` is a number with a unit: a bare `10` could mean seconds or milliseconds. */
export const parseDurationMs = (text: string): number | undefined => (DURATION_PATTERN.test(text) ? ms(text as ms.StringValue) : undefined);
