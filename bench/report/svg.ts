// Implements the subset of the canvas API that chart.js uses, and emits SVG. A native canvas for Node.js is a 35 MB binary.
import Mustache from 'mustache';
import type { Chart } from '../analysis/content.ts';
import { replaceControlCharacters } from '../core/format.ts';
import { drawChart } from './chart-config.ts';
import { getChartHeightPx } from './chart-size.ts';
import { LIGHT_THEME } from './theme.ts';

const WIDTH_PX = 680;
const MARGIN_PX = { title: 28, side: 10, legendLine: 22 };
/** The average character width of Helvetica, as a fraction of the font size. */
const CHARACTER_WIDTH_RATIO = 0.53;
const ANCHORS: Record<string, string> = { left: 'start', start: 'start', center: 'middle', right: 'end', end: 'end' };
/** The offset from each `textBaseline` to the alphabetic baseline, as a fraction of the font size. */
const BASELINES: Record<string, number> = { top: 0.8, middle: 0.35, bottom: -0.2 };

const roundCoordinate = (value: number): number => Math.round(value * 10) / 10;

class SvgContext {
  fillStyle = '#000';
  strokeStyle = '#000';
  lineWidth = 1;
  font = '12px sans-serif';
  textAlign = 'left';
  textBaseline = 'alphabetic';
  dash: number[] = [];
  transform = '';
  readonly #shapes: string[] = [];
  readonly #stateStack: object[] = [];
  #path = '';

  constructor(readonly canvas: object) {}

  get markup(): string {
    return this.#shapes.join('\n');
  }

  get #fontPx(): number {
    return Number(/([\d.]+)px/.exec(this.font)?.[1]);
  }

  #addElement(tag: string, attributes: string, text = ''): void {
    this.#shapes.push(`<${tag} ${attributes}${this.transform && ` transform="${this.transform}"`}${text ? `>${text}</${tag}>` : '/>'}`);
  }

  save(): void {
    this.#stateStack.push({ ...this });
  }

  restore(): void {
    Object.assign(this, this.#stateStack.pop());
  }

  translate(x: number, y: number): void {
    this.transform += `translate(${roundCoordinate(x)} ${roundCoordinate(y)})`;
  }

  rotate(radians: number): void {
    this.transform += `rotate(${roundCoordinate((radians * 180) / Math.PI)})`;
  }

  setLineDash(dash: number[]): void {
    this.dash = dash;
  }

  beginPath(): void {
    this.#path = '';
  }

  moveTo(x: number, y: number): void {
    this.#path += `M${roundCoordinate(x)} ${roundCoordinate(y)}`;
  }

  lineTo(x: number, y: number): void {
    this.#path += `${this.#path ? 'L' : 'M'}${roundCoordinate(x)} ${roundCoordinate(y)}`;
  }

  closePath(): void {
    this.#path += this.#path && 'Z';
  }

  rect(x: number, y: number, width: number, height: number): void {
    this.#path += `M${roundCoordinate(x)} ${roundCoordinate(y)}h${roundCoordinate(width)}v${roundCoordinate(height)}h${roundCoordinate(-width)}Z`;
  }

  /** Only whole circles are drawn. */
  arc(x: number, y: number, radius: number): void {
    this.#path += `M${roundCoordinate(x - radius)} ${roundCoordinate(y)}a${radius} ${radius} 0 1 0 0 -0.01`;
  }

  fill(): void {
    if (this.#path) this.#addElement('path', `d="${this.#path}" fill="${this.fillStyle}"`);
  }

  stroke(): void {
    const dash = this.dash.length > 0 ? ` stroke-dasharray="${this.dash.join(' ')}"` : '';
    if (this.#path)
      this.#addElement('path', `d="${this.#path}" fill="none" stroke="${this.strokeStyle}" stroke-width="${this.lineWidth}"${dash}`);
  }

  fillRect(x: number, y: number, width: number, height: number): void {
    this.beginPath();
    this.rect(x, y, width, height);
    this.fill();
  }

  measureText(text: string): { width: number } {
    return { width: String(text).length * this.#fontPx * CHARACTER_WIDTH_RATIO };
  }

  fillText(text: string, x: number, y: number): void {
    const position = `x="${roundCoordinate(x)}" y="${roundCoordinate(y + this.#fontPx * (BASELINES[this.textBaseline] ?? 0))}" text-anchor="${ANCHORS[this.textAlign]}"`;
    if (text !== '')
      this.#addElement(
        'text',
        `${position} font-size="${this.#fontPx}" fill="${this.fillStyle}"`,
        Mustache.escape(replaceControlCharacters(String(text))),
      );
  }

  clip(): void {}
  clearRect(): void {}
  setTransform(): void {}
  resetTransform(): void {}
}

/** Includes a white background and the title, so that the image is readable standalone and on a dark page. */
export function renderSvg(spec: Chart): string {
  const legendLines = spec.kind === 'lines' ? 1 + spec.series.filter(({ label }) => label.length > 30).length / 2 : 0;
  const canvas = { width: WIDTH_PX, height: getChartHeightPx(spec) + MARGIN_PX.legendLine * legendLines, getContext: () => context };
  const context: SvgContext = new SvgContext(canvas);
  const chart = drawChart(canvas as never, spec, LIGHT_THEME, true);
  const { markup } = context;
  chart.destroy();
  const [width, height] = [WIDTH_PX + 2 * MARGIN_PX.side, canvas.height + MARGIN_PX.title];
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="${LIGHT_THEME.font}">
<rect width="${width}" height="${height}" fill="#fff"/>
<text x="${MARGIN_PX.side}" y="20" font-size="14" font-weight="bold" fill="${LIGHT_THEME.text}">${Mustache.escape(replaceControlCharacters(spec.title))}</text>
<g transform="translate(${MARGIN_PX.side} ${MARGIN_PX.title})">
${markup}
</g>
</svg>
`;
}
