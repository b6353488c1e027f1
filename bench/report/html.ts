import { createHash } from 'node:crypto';
import Mustache from 'mustache';
import type { Chart } from '../analysis/content.ts';
import type { RunResults } from '../analysis/results.ts';
import type { PlanningData } from '../capacity/profile.ts';
import { findPlanning } from '../capacity/profile.ts';
import { capitalizeText, formatList, replaceControlCharacters } from '../core/format.ts';
import { removeDuplicates } from '../core/lists.ts';
import { readPackageFile } from '../core/paths.ts';
import type { RunRecord } from '../core/records.ts';
import { getChartHeightPx } from './chart-size.ts';
import { createReportOutline } from './outline.ts';

function createPlannerPanelView({ objectives, subjects }: PlanningData, { environment }: RunRecord) {
  const tools = formatList(removeDuplicates(subjects.flatMap(({ serviceTimes }) => serviceTimes.map(({ name }) => `"${name}"`))));
  const workloadDescription =
    environment.server === 'reference' ? `the reference tool ${tools}, and not for yours` : `this run's mix of ${tools}`;
  return { objectives: objectives.thresholds.join(', '), whose: workloadDescription };
}

const MAX_VISIBLE_FINDINGS = 5;
const MAX_SIDE_CHART_HEIGHT_PX = 620;
const PARTIALS = {
  figure: `<figure id="{{id}}"><figcaption>{{title}} <a class="link" href="#{{id}}" aria-label="Link to this chart">#</a></figcaption>
<div style="height:{{heightPx}}px"><canvas role="img" aria-label="{{title}}" data-chart="{{index}}"></canvas></div></figure>`,
  finding: '<li id="{{id}}">{{text}} <a class="link" href="#{{id}}" aria-label="Link to this finding">#</a></li>',
  terms: '{{#terms.length}}<p class="terms">{{#terms}}<span><b>{{term}}:</b> {{meaning}}.</span> {{/terms}}</p>{{/terms.length}}',
};

/** One file that opens offline. Mustache escapes all text, and the page may run only the bundled script. */
export function renderHtml(results: RunResults): string {
  const view = createReportOutline(results);
  const script = readPackageFile('dist', 'report', 'page.js');
  const planning = findPlanning(results.run);
  const plannerSource = planning && readPackageFile('dist', 'report', 'planner.js');
  const charts: Chart[] = [];
  const registerChart = (chart: Chart, id: string) => ({
    id,
    title: chart.title,
    heightPx: getChartHeightPx(chart),
    index: charts.push(chart) - 1,
  });
  const isOnlySection = view.scenarios.length === 1;

  function createSectionView(scenario: (typeof view.scenarios)[number]) {
    const { anchor, best } = scenario;
    // Do not repeat the executive summary's findings directly below it.
    const isNew = ({ text }: { text: string }): boolean => !isOnlySection || !view.blocks[0]?.points.some((point) => point.text === text);
    const findings = scenario.findings.map(({ text }, index) => ({ text, id: `${anchor}-finding-${index + 1}` })).filter(isNew);
    const remainingCharts = scenario.charts.filter((chart) => !isOnlySection || chart.title !== view.blocks[0]?.chart?.title);
    const figures = remainingCharts.map((chart, index) => registerChart(chart, `${anchor}-chart-${index + 1}`));
    const tables = scenario.tables.map(({ title, columns, rows }) => ({
      title,
      columns,
      rows: rows.map(([name, ...cells]) => ({ name, cells, isBest: name === best?.row })),
    }));
    const sideFigure = findings.length > 0 && figures[0] && figures[0].heightPx <= MAX_SIDE_CHART_HEIGHT_PX ? figures[0] : undefined;
    const visibleFindingCount = isOnlySection ? findings.length : MAX_VISIBLE_FINDINGS;
    return {
      ...scenario,
      remarks: scenario.remarks ?? [],
      isEmpty: scenario.findings.length === 0,
      findings: findings.slice(0, visibleFindingCount),
      moreFindings: findings.slice(visibleFindingCount),
      beside: sideFigure,
      figures: figures.filter((figure) => figure !== sideFigure),
      tables,
      isOpen: isOnlySection,
      planner: planning && scenario.name === planning.scenario && createPlannerPanelView(planning, results.run),
    };
  }

  const blocks = view.blocks.map(({ chart, heading, points }, index) => ({
    heading,
    points,
    figure: chart && registerChart(chart, `answer-chart-${index + 1}`),
  }));
  const scenarios = view.scenarios.map(createSectionView);
  const page = {
    ...view,
    blocks,
    scenarios,
    isOnlySection,
    hasColumns: view.advice !== undefined,
    status: view.status && { kind: view.status, word: capitalizeText(view.status) },
    configs: view.configs.map((config) => ({
      ...config,
      name: config.bestFor.join('; ') || config.usedBy[0],
      isRecommended: config.bestFor.length > 0,
    })),
    data: JSON.stringify({ charts, planning, plannerSource }, (key, value) =>
      typeof value === 'string' && key !== 'plannerSource' ? replaceControlCharacters(value) : value,
    ).replaceAll('<', '\\u003c'),
    style: readPackageFile('dist', 'report', 'style.css'),
    script,
    scriptHash: createHash('sha256').update(script).digest('base64'),
  };
  return Mustache.render(readPackageFile('dist', 'report', 'report.html.mustache'), page, PARTIALS, {
    escape: (text) => Mustache.escape(replaceControlCharacters(String(text))),
  });
}
