// The deduplicated balancer configs of a run, with the configurations that used it.
import type { BestConfiguration } from '../analysis/analysis.ts';
import type { RunResults } from '../analysis/results.ts';
import { createSlug } from '../core/format.ts';
import { removeDuplicates } from '../core/lists.ts';

const ADDRESS_PATTERN = /\b\d+(\.\d+){3}:\d+/g;

export interface BalancerConfigEntry {
  anchor: string;
  /** Such as nginx.conf. */
  kind: string;
  text: string;
  /** Its file names in the run directory. */
  files: string[];
  usedBy: string[];
  bestFor: string[];
}

export const getConfigFilePrefix = (scenario: string, { arm, routing }: Pick<BestConfiguration, 'arm' | 'routing'>): string =>
  `${createSlug(scenario)}--${createSlug(arm)}.${routing ? `${routing}.` : ''}`;

export const hasConfigFilePrefix = (file: string, prefix: string): boolean =>
  file.startsWith(prefix) && /^\w+\.\w+$/.test(file.slice(prefix.length));

/** Settings that suit only a fault of a few seconds on a shared machine, each with what production needs in its place. */
const PRODUCTION_SETTINGS: [pattern: RegExp, replacement: string][] = [
  [/(?<=timeout server |proxy_read_timeout )\d{1,4}ms/, '60s'],
  [/(?<=check inter )\d{1,3}ms/, '2s'],
  [/(?<=^ *)nbthread 1$/, '# nbthread is left at one for each core'],
];

/** Each line that is changed gets a comment with the setting as it was measured. */
const convertToProductionConfig = (text: string): string =>
  text.replace(/^( *)[^#\s].*$/gm, (line, indent: string) => {
    const converted = PRODUCTION_SETTINGS.reduce((current, [pattern, replacement]) => current.replace(pattern, replacement), line);
    return converted === line ? line : `${indent}# Measured with: ${line.trim()}\n${converted}`;
  });

/** Two that differ only in their addresses are the same. Those that are recommended come first. */
export function collectBalancerConfigs({ run, scenarios }: RunResults): BalancerConfigEntry[] {
  const entries = Object.entries(run.configs).sort(([a], [b]) => (a < b ? -1 : 1));
  const stripAddresses = (text: string): string => text.replace(ADDRESS_PATTERN, '');
  const findArmsUsingFile = (file: string): string[] =>
    scenarios.flatMap(({ name, arms }) =>
      arms.flatMap((arm) => {
        const prefix = getConfigFilePrefix(name, { arm: arm.name });
        const routing = /^([\w-]+)\.\w+\.\w+$/.exec(file.slice(prefix.length))?.[1];
        return file.startsWith(prefix) ? `${name}: ${arm.name}${routing ? `, ${routing}` : ''}` : [];
      }),
    );
  const configs = removeDuplicates(entries.map(([, text]) => stripAddresses(text))).map((normalizedText) => {
    const duplicates = entries.filter(([, text]) => stripAddresses(text) === normalizedText);
    const files = duplicates.map(([file]) => file);
    const bestFor = scenarios.flatMap(({ name, best }) =>
      best && files.some((file) => hasConfigFilePrefix(file, getConfigFilePrefix(name, best))) ? `${name}: ${best.row ?? best.arm}` : [],
    );
    const [file = '', text = ''] = duplicates[0] ?? [];
    return {
      kind: file.split('.').slice(-2).join('.'),
      text: convertToProductionConfig(text),
      files,
      usedBy: files.flatMap(findArmsUsingFile),
      bestFor,
    };
  });
  return configs.sort((a, b) => b.bestFor.length - a.bestFor.length).map((config, index) => ({ ...config, anchor: `config-${index + 1}` }));
}
