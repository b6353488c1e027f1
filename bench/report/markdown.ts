import type { Chart, Table } from '../analysis/content.ts';
import type { RunResults } from '../analysis/results.ts';
import { replaceControlCharacters } from '../core/format.ts';
import { createReportOutline } from './outline.ts';
import { renderSvg } from './svg.ts';

type ReportOutline = ReturnType<typeof createReportOutline>;

/** A pull request comment is limited to 65,536 characters. */
const MAX_SUMMARY_ROWS = 40;

const escapeMarkdown = (value: string): string =>
  replaceControlCharacters(value)
    .replace(/\s+/g, ' ')
    .replace(/[\\`*_[\]<>|&~$#]/g, '\\$&');

const renderList = (items: string[]): string => items.map((item) => `- ${escapeMarkdown(item)}`).join('\n');

const renderRows = (rows: string[][]): string =>
  rows
    .toSpliced(1, 0, rows[0]?.map(() => '---') ?? [])
    .map((row) => `| ${row.join(' | ')} |`)
    .join('\n');

const renderTable = ({ title, columns, rows }: Table): string =>
  `**${escapeMarkdown(title)}**\n\n${renderRows([columns, ...rows].map((row) => row.map(escapeMarkdown)))}`;

function renderHeader({ title, status, background, notices, advice, gates }: ReportOutline): string[] {
  return [
    `# ${escapeMarkdown(title)}${status ? `: ${status}` : ''}`,
    escapeMarkdown(background ?? ''),
    ...notices.map((notice) => `> ${escapeMarkdown(notice)}`),
    advice ? `**Should you go stateless?** ${escapeMarkdown(advice)}` : '',
    gates.length > 0
      ? renderRows([
          ['Objective', 'Measured', 'Result'],
          ...gates.map(({ name, figure, verdict }) => [name, figure, verdict].map(escapeMarkdown)),
        ])
      : '',
  ];
}

const joinBlocks = (blocks: string[]): string => `${blocks.filter(Boolean).join('\n\n')}\n`;

/** The executive summary only, without images: for a job summary or a pull request. */
export function renderSummary(results: RunResults): string {
  const view = createReportOutline(results);
  const [firstTable] = view.scenarios.length === 1 ? (view.scenarios[0]?.tables ?? []) : [];
  return joinBlocks([
    ...renderHeader(view),
    ...view.blocks.flatMap(({ heading, points }) => [
      heading ? `**${escapeMarkdown(heading)}**` : '',
      renderList(points.map((point) => point.text)),
    ]),
    firstTable ? renderTable({ ...firstTable, rows: firstTable.rows.slice(0, MAX_SUMMARY_ROWS) }) : '',
    ...view.scenarios.flatMap(({ notes }) => notes.slice(0, 2).map((note) => `> ${escapeMarkdown(note)}`)),
    escapeMarkdown(view.setup),
  ]);
}

/** The report and its images, by path within the run directory. */
export function renderMarkdown(results: RunResults): Record<string, string> {
  const view = createReportOutline(results);
  const images: Record<string, string> = {};
  function addChartImage(chart: Chart, name: string): string {
    images[`charts/${name}.svg`] = renderSvg(chart);
    return `![${escapeMarkdown(chart.title)}](charts/${name}.svg)`;
  }
  const renderGlossary = (glossaryEntries: ReportOutline['terms']): string =>
    glossaryEntries.map(({ term, meaning }) => `_${term}_: ${meaning}.`).join(' ');
  const report = joinBlocks([
    ...renderHeader(view),
    ...view.blocks.flatMap(({ heading, points, chart }, index) => [
      heading ? `## ${escapeMarkdown(heading)}` : '',
      points.map((point) => `- ${escapeMarkdown(point.text)} [More](#${point.anchor})`).join('\n'),
      chart ? addChartImage(chart, `answer-${index + 1}`) : '',
    ]),
    renderGlossary(view.terms),
    escapeMarkdown(view.setup),
    view.claimGroups.length > 0 ? '## Claim verdicts' : '',
    ...view.claimGroups.flatMap(({ heading, claims }) => [
      `### ${heading}`,
      claims
        .map(
          ({ statement, condition, text: evidence, rule, scenario, anchor }) =>
            `- **${escapeMarkdown(statement + (condition ? `, only if ${condition}` : ''))}.** ${escapeMarkdown(evidence)} See [${escapeMarkdown(scenario)}](#${anchor}). ${escapeMarkdown(rule)}`,
        )
        .join('\n'),
    ]),
    ...view.scenarios.flatMap(({ name, anchor, question, findings, best, terms: glossaryEntries, notes, remarks = [], charts, tables }) => [
      `## ${escapeMarkdown(name)}`,
      escapeMarkdown(question),
      renderList(findings.map((finding) => finding.text)),
      best
        ? `**Best configuration: ${escapeMarkdown(best.row)}.** ${escapeMarkdown(`${best.why} ${best.duty ?? ''}`)}${best.config ? ` [Its ${best.config.kind}](configs/${best.config.file})` : ''}`
        : '',
      renderGlossary(glossaryEntries),
      ...remarks.map(escapeMarkdown),
      ...notes.map((note) => `> ${escapeMarkdown(note)}`),
      ...tables.map(renderTable),
      ...charts.map((chart, index) => addChartImage(chart, `${anchor}-${index + 1}`)),
    ]),
    '## Method and machine',
    renderList([...view.method, ...view.facts.map(({ name, value }) => `${name}: ${value}`)]),
  ]);
  return { 'report.md': report, ...images };
}
