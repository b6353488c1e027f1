// Browser entry point of the HTML report.

import type { Chart as ChartSpec } from '../../analysis/content.ts';
import type { PlanningData } from '../../capacity/profile.ts';
import { startCharts } from './charts.ts';
import { startPlanner } from './planner-panel.ts';

const { charts, planning, plannerSource }: { charts: ChartSpec[]; planning: PlanningData; plannerSource: string } = JSON.parse(
  document.getElementById('data')?.textContent ?? '',
);
const contents = document.getElementById('contents') as HTMLDetailsElement;
const isNarrow = matchMedia('(max-width: 800px)');

/** The link target may be inside a collapsed <details> element. */
function expandHashTarget(): void {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  for (let details = target?.closest('details'); details; details = details.parentElement?.closest('details')) details.open = true;
  contents.open = !isNarrow.matches;
  target?.scrollIntoView();
}

async function copyConfig(button: Element): Promise<void> {
  const config = button.closest('details')?.querySelector('pre') as HTMLElement;
  getSelection()?.selectAllChildren(config);
  // A page that is served without TLS has no clipboard. The text is then left selected.
  const wasCopied = await navigator.clipboard?.writeText(config.textContent ?? '').then(
    () => true,
    () => false,
  );
  button.textContent = wasCopied ? 'Copied' : 'Selected: press Ctrl-C';
}

expandHashTarget();
addEventListener('hashchange', expandHashTarget);
for (const button of document.querySelectorAll('[data-copies]')) button.addEventListener('click', () => copyConfig(button));
startCharts(charts);
const form = document.querySelector('form');
if (form) startPlanner(form, planning, plannerSource);
document.body.dataset.drawn = '';
