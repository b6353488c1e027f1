import type { Chart } from '../analysis/content.ts';

/** The height grows with the bar count, and excludes the legend. */
export const getChartHeightPx = (spec: Chart): number => (spec.kind === 'bars' ? 64 + 34 * spec.rows.length : 240);
