// One definition of each chart, for the page and for the images of a Markdown report.

import {
  BarController,
  BarElement,
  CategoryScale,
  Chart,
  type ChartConfiguration,
  Legend,
  LinearScale,
  LineController,
  LineElement,
  LogarithmicScale,
  type Plugin,
  PointElement,
  type Scale,
  Tooltip,
  type TooltipItem,
} from 'chart.js';
import type { BarChart, Chart as ChartSpec, LineChart } from '../analysis/content.ts';
import { formatNumber, formatUtcTime } from '../core/format.ts';
import type { Theme } from './theme.ts';

Chart.register(
  BarController,
  BarElement,
  CategoryScale,
  Legend,
  LinearScale,
  LineController,
  LineElement,
  LogarithmicScale,
  PointElement,
  Tooltip,
);

const BAR_PX = 12;
const REFERENCE_LINE_HEADROOM = 1.3;
/** Arms of one protocol share a colour, so their lines also differ in dash pattern and point style. */
const DASH_PATTERNS = [[], [7, 4], [2, 3], [10, 3, 2, 3]];
const POINT_STYLES = ['circle', 'triangle', 'rect', 'rectRot'] as const;

const getFont = (theme: Theme) => ({ family: theme.font, size: 12 });

const createAxis = (theme: Theme, text: string) => ({
  title: { display: true, text, color: theme.text, font: getFont(theme) },
  ticks: {
    color: theme.text,
    font: getFont(theme),
    maxRotation: 0,
    maxTicksLimit: 8,
    callback: (value: unknown) => formatNumber(Number(value)),
  },
  grid: { color: theme.grid },
  border: { color: theme.grid },
});

function createOverlayPlugin(theme: Theme, drawOverlay: (context: CanvasRenderingContext2D, x: Scale, y: Scale) => void): Plugin {
  return {
    id: 'marks',
    afterDatasetsDraw({ ctx, scales }) {
      ctx.save();
      Object.assign(ctx, { font: `12px ${theme.font}`, fillStyle: theme.text, strokeStyle: theme.text, lineWidth: 1, textAlign: 'left' });
      drawOverlay(ctx, scales.x as Scale, scales.y as Scale);
      ctx.restore();
    },
  };
}

/** Labels are drawn above their bars, so that long ones fit a narrow viewport. */
function createBarChartConfig({ rows, unit, rule }: BarChart, theme: Theme): ChartConfiguration<'bar'> {
  const marks = createOverlayPlugin(theme, (context, x, y) => {
    if (rule)
      for (const itemIndex of rows.keys())
        context.fillRect(x.getPixelForValue(rule.x), y.getPixelForValue(itemIndex) - BAR_PX / 2 - 1, 1.5, BAR_PX + 5);
    for (const [itemIndex, { label, value, low, high }] of rows.entries()) {
      const center = y.getPixelForValue(itemIndex);
      context.textBaseline = 'bottom';
      context.fillText(label, x.left + 4, center - BAR_PX / 2 - 2, x.width + 40);
      context.textBaseline = 'middle';
      context.fillText(formatNumber(value), x.getPixelForValue(Math.max(rule?.x ?? 0, high ?? value)) + 6, center + 1);
      if (low === undefined || high === undefined || low === high) continue;
      const [from, to] = [x.getPixelForValue(low), x.getPixelForValue(high)];
      context.fillRect(from, center - 0.5, to - from, 1);
      for (const end of [from, to]) context.fillRect(end - 0.5, center - 4, 1, 8);
    }
  });
  const formatBarTooltip = ({ value, low, high }: Partial<BarChart['rows'][number]> = {}): string =>
    `${formatNumber(value)} ${unit.split(',')[0]}${low === undefined || low === high ? '' : ` (${formatNumber(low)} to ${formatNumber(high)})`}`;
  const dataset = {
    data: rows.map(({ value }) => value),
    backgroundColor: rows.map(({ colour }) => theme.getColour(colour)),
    barThickness: BAR_PX,
  };
  return {
    type: 'bar',
    data: { labels: rows.map(({ label }) => label), datasets: [dataset] },
    options: {
      indexAxis: 'y',
      layout: { padding: { top: 8, right: 52 } },
      interaction: { mode: 'nearest', axis: 'y', intersect: false },
      plugins: {
        legend: { display: false },
        tooltip: { displayColors: false, callbacks: { label: ({ dataIndex }) => formatBarTooltip(rows[dataIndex]) } },
      },
      scales: {
        x: {
          ...createAxis(theme, unit),
          beginAtZero: true,
          suggestedMax: Math.max(rule?.x ?? 0, ...rows.map(({ value, high }) => high ?? value)),
        },
        y: { display: false },
      },
    },
    plugins: [marks],
  };
}

/** chart.js generates too many ticks at the low end of a log axis. */
function keepRoundTicks(scale: Scale): void {
  scale.ticks = scale.ticks.filter(({ value }) => /^(0\.0*)?[1235]0*$/.test(String(value)));
}

/** Wide enough for two round ticks, so that a flat line looks flat. */
function createLogAxis({ series, rule }: LineChart) {
  const values = series.flatMap(({ points }) => points.flatMap(([, y]) => (y > 0 && Number.isFinite(y) ? y : [])));
  const center = Math.sqrt(Math.min(...values) * Math.max(...values)) || 1;
  const suggestedMax = Math.max(2 * center, REFERENCE_LINE_HEADROOM * (rule?.y ?? 0));
  return { type: 'logarithmic', afterBuildTicks: keepRoundTicks, suggestedMin: center / 2, suggestedMax } as const;
}

/** A point between two gaps has no line to show it. */
const isIsolatedPoint = (points: LineChart['series'][number]['points'], itemIndex: number): boolean =>
  !Number.isFinite(points[itemIndex - 1]?.[1]) && !Number.isFinite(points[itemIndex + 1]?.[1]);

const getStyleVariant = (series: LineChart['series'], itemIndex: number): number =>
  series.slice(0, itemIndex).filter((other) => other.colour === series[itemIndex]?.colour && other.label !== '').length %
  DASH_PATTERNS.length;

export const getDashPattern = (series: LineChart['series'], itemIndex: number): number[] =>
  DASH_PATTERNS[getStyleVariant(series, itemIndex)] ?? [];

function createTooltipConfig({ xLabel, yLabel, xTicks, originEpochMs }: LineChart) {
  const describeX = (x: number): string =>
    xTicks?.[x] ??
    (originEpochMs ? `${formatNumber(x)} s, at ${formatUtcTime(originEpochMs + 1000 * x)} UTC` : `${xLabel}: ${formatNumber(x)}`);
  return {
    callbacks: {
      title: ([item]: TooltipItem<'line'>[]) => describeX(item?.parsed.x ?? 0),
      label: ({ dataset, parsed }: TooltipItem<'line'>) => [
        dataset.label || 'predicted',
        `${yLabel.replace(', log scale', '')}: ${formatNumber(parsed.y)}`,
      ],
    },
  };
}

function createLineChartConfig(spec: LineChart, theme: Theme, hasLegend: boolean): ChartConfiguration<'line'> {
  const { series, xLabel, yLabel, xTicks, isXWhole, originEpochMs, logY, shades = [], rule } = spec;
  const marks = createOverlayPlugin(theme, (context, x, y) => {
    // Labels alternate between two rows, so that those of adjacent faults do not overlap.
    const labelRowEnds = [0, 0];
    context.textBaseline = 'bottom';
    for (const { from, to, label } of shades) {
      const [left, right] = [from, to].map((value) => Math.min(x.right, Math.max(x.left, x.getPixelForValue(value)))) as [number, number];
      context.fillStyle = from === to ? theme.text : theme.shade;
      context.fillRect(left, y.top, from === to ? 0.5 : Math.max(3, right - left - 1), y.height);
      context.fillStyle = theme.text;
      const { width } = context.measureText(label);
      const start = Math.min(left, x.right - width);
      const line = labelRowEnds.findIndex((end) => end <= start);
      if (line < 0) continue;
      context.fillText(label, start, y.top - 2 - 13 * line);
      labelRowEnds[line] = start + width + 4;
    }
    if (!rule) return;
    context.fillRect(x.left, y.getPixelForValue(rule.y), x.width, 1);
    context.fillText(rule.label, x.left + 4, y.getPixelForValue(rule.y) - 2);
  });
  const datasets = series.map(({ label, colour, points, marks: markerMode }, itemIndex) => {
    const variant = getStyleVariant(series, itemIndex);
    return {
      label,
      data: points.map(([x, y]) => ({ x, y })),
      borderColor: theme.getColour(colour),
      backgroundColor: theme.getColour(colour),
      borderWidth: colour === 'failed' ? 3 : 1.75,
      borderDash: DASH_PATTERNS[variant],
      showLine: markerMode !== 'only',
      pointStyle: POINT_STYLES[variant],
      pointRadius:
        markerMode === 'none' ? points.map((_, index) => (isIsolatedPoint(points, index) ? 2 : 0)) : markerMode === 'only' ? 4 : 3,
    };
  });
  const xAxis = createAxis(theme, originEpochMs ? `${xLabel}, from ${formatUtcTime(originEpochMs)} UTC` : xLabel);
  if (isXWhole) Object.assign(xAxis.ticks, { precision: 0 });
  const categoryTicks = xTicks && { ticks: { ...xAxis.ticks, stepSize: 1, callback: (value: unknown) => xTicks[Number(value)] ?? '' } };
  const labels = {
    color: theme.text,
    font: getFont(theme),
    boxWidth: 20,
    boxHeight: 1,
    filter: ({ text }: { text: string }) => text !== '',
  };
  return {
    type: 'line',
    data: { datasets },
    options: {
      layout: { padding: { top: [6, 18][shades.length] ?? 30, right: 8 } },
      interaction: { mode: 'nearest', intersect: false },
      plugins: { legend: { display: hasLegend, position: 'bottom', align: 'start', labels }, tooltip: createTooltipConfig(spec) },
      scales: {
        x: { ...xAxis, ...categoryTicks, type: 'linear', beginAtZero: true },
        y: {
          ...createAxis(theme, yLabel),
          ...(logY ? createLogAxis(spec) : { type: 'linear', beginAtZero: true, suggestedMax: rule && REFERENCE_LINE_HEADROOM * rule.y }),
        },
      },
    },
    plugins: [marks],
  };
}

/** An image has a fixed size, and its legend inside it. */
export function drawChart(canvas: HTMLCanvasElement, spec: ChartSpec, theme: Theme, isImage: boolean): Chart {
  const config = (
    spec.kind === 'bars' ? createBarChartConfig(spec, theme) : createLineChartConfig(spec, theme, isImage)
  ) as ChartConfiguration;
  return new Chart(canvas, {
    ...config,
    options: { ...config.options, animation: false, maintainAspectRatio: false, responsive: !isImage },
  });
}
