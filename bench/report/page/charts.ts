// Draws each chart lazily, when its <details> element is expanded.

import type { Chart } from 'chart.js';
import type { Chart as ChartSpec, LineChart } from '../../analysis/content.ts';
import { drawChart, getDashPattern } from '../chart-config.ts';
import { DARK_THEME, LIGHT_THEME, type Theme } from '../theme.ts';

const SVG_NAMESPACE = 'http://www.w3.org/2000/svg';

function createSvgElement(name: string, attributes: Record<string, string | number>, ...children: Node[]): Element {
  const element = document.createElementNS(SVG_NAMESPACE, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.append(...children);
  return element;
}

/** An HTML legend wraps. On the canvas, a long label would be clipped in a narrow viewport. */
function createLegend({ series }: LineChart, theme: Theme): HTMLElement {
  const legend = Object.assign(document.createElement('p'), { className: 'legend' });
  for (const [index, { label, colour, marks }] of series.entries()) {
    const line = {
      x1: 0,
      x2: 22,
      y1: 5,
      y2: 5,
      stroke: theme.getColour(colour),
      'stroke-width': 2.5,
      'stroke-dasharray': getDashPattern(series, index).join(' '),
    };
    const swatch =
      marks === 'only'
        ? createSvgElement('circle', { cx: 11, cy: 5, r: 4, fill: theme.getColour(colour) })
        : createSvgElement('line', line);
    const entry = document.createElement('span');
    entry.append(createSvgElement('svg', { width: 22, height: 10 }, swatch), label);
    if (label) legend.append(entry);
  }
  return legend;
}

export function startCharts(specs: ChartSpec[]): void {
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  const getScreenTheme = (): Theme => (prefersDark.matches ? DARK_THEME : LIGHT_THEME);
  const charts = new Map<HTMLCanvasElement, Chart>();

  function drawExpandedCharts(theme: Theme): void {
    for (const canvas of document.querySelectorAll('canvas')) {
      if (charts.has(canvas) || canvas.closest('details:not([open])')) continue;
      const spec = specs[Number(canvas.dataset.chart)] as ChartSpec;
      charts.set(canvas, drawChart(canvas, spec, theme, false));
      if (spec.kind === 'lines') canvas.closest('figure')?.append(createLegend(spec, theme));
    }
  }

  function redrawCharts(theme: Theme): void {
    for (const chart of charts.values()) chart.destroy();
    for (const legend of document.querySelectorAll('.legend')) legend.remove();
    charts.clear();
    drawExpandedCharts(theme);
  }

  drawExpandedCharts(getScreenTheme());
  document.addEventListener('toggle', () => drawExpandedCharts(getScreenTheme()), true);
  prefersDark.addEventListener('change', () => redrawCharts(getScreenTheme()));
  addEventListener('afterprint', () => redrawCharts(getScreenTheme()));
  addEventListener('beforeprint', () => {
    for (const details of document.querySelectorAll('details')) details.open = true;
    redrawCharts(LIGHT_THEME);
  });
}
