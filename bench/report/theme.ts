import type { SeriesColour } from '../analysis/content.ts';

export interface Theme {
  text: string;
  grid: string;
  shade: string;
  font: string;
  getColour(colour: SeriesColour): string;
}

const FONT = 'Helvetica, Arial, sans-serif';

/** Based on the Okabe-Ito palette, which is distinguishable with all common forms of colour blindness. */
function createPalette(blue: string, foreground: string): Theme['getColour'] {
  const coloursByName = {
    stateless: blue,
    session: '#e69f00',
    sessionless: '#009e73',
    redis: '#cc79a7',
    mixed: '#8c8c8c',
    failed: '#d55e00',
  };
  const coloursByIndex = ['#56b4e9', foreground, '#009e73', '#cc79a7', '#b8a800', '#8c8c8c', blue, '#e69f00'];
  return (colour) => (typeof colour === 'number' ? (coloursByIndex[colour % coloursByIndex.length] as string) : coloursByName[colour]);
}

export const LIGHT_THEME: Theme = {
  text: '#1c2128',
  grid: '#e3e6ea',
  shade: 'rgba(28,33,40,0.09)',
  font: FONT,
  getColour: createPalette('#0072b2', '#39424e'),
};

export const DARK_THEME: Theme = {
  text: '#e3e8ee',
  grid: '#2f3740',
  shade: 'rgba(227,232,238,0.13)',
  font: FONT,
  getColour: createPalette('#3d9be0', '#d5dae0'),
};
