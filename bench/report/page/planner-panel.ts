import type { PlanningData } from '../../capacity/profile.ts';
import type { PlannerRequest, PlannerResponse } from './planner-worker.ts';

function createElement(tag: string, ...children: (string | Node)[]): HTMLElement {
  const htmlElement = document.createElement(tag);
  htmlElement.append(...children);
  return htmlElement;
}

function renderResponse(response: PlannerResponse): Node[] {
  if ('mistake' in response) return [createElement('p', response.mistake)];
  const { heading, table, notes } = response;
  const head = createElement('tr', ...table.columns.map((text) => createElement('th', text)));
  const body = table.rows.map((row) => createElement('tr', ...row.map((text) => createElement('td', text))));
  const list = createElement('ul', ...notes.map((note) => createElement('li', note)));
  const scrollContainer = Object.assign(
    createElement('div', createElement('table', createElement('thead', head), createElement('tbody', ...body))),
    {
      className: 'scroll',
    },
  );
  return [createElement('p', heading), scrollContainer, list];
}

export function startPlanner(form: HTMLFormElement, planning: PlanningData, workerSource: string): void {
  const output = document.getElementById('plans') as HTMLElement;
  const worker = new Worker(URL.createObjectURL(new Blob([workerSource], { type: 'text/javascript' })));
  const getInput = (name: string): HTMLInputElement => form.elements.namedItem(name) as HTMLInputElement;
  const readNumber = (name: string): number | undefined =>
    Number.isFinite(getInput(name).valueAsNumber) ? getInput(name).valueAsNumber : undefined;
  let isRequestPending = false;
  let hasChanged = false;

  function showResponse(response: PlannerResponse): void {
    output.replaceChildren(...renderResponse(response));
    output.ariaBusy = 'false';
  }

  /** At most one request is pending. The response to a stale request is discarded. */
  function requestPlans(): void {
    output.ariaBusy = 'true';
    hasChanged = isRequestPending;
    const invalidInput = form.querySelector<HTMLInputElement>('input:invalid');
    if (invalidInput) {
      showResponse({ mistake: `${invalidInput.labels?.[0]?.textContent?.trim()}: ${invalidInput.validationMessage}` });
      return;
    }
    if (isRequestPending) return;
    const zones = readNumber('zones');
    const question = {
      ratePerSec: readNumber('rate') ?? 0,
      spare: zones ? 0 : (readNumber('spare') ?? 0),
      zones,
      clients: readNumber('clients'),
      pricePerReplicaHour: readNumber('price'),
    };
    const thresholds = getInput('objectives')
      .value.split(',')
      .flatMap((rule) => rule.trim() || []);
    isRequestPending = true;
    worker.postMessage({ planning, thresholds, question } satisfies PlannerRequest);
  }

  worker.addEventListener('message', ({ data }: MessageEvent<PlannerResponse>) => {
    isRequestPending = false;
    if (hasChanged) requestPlans();
    else showResponse(data);
  });
  for (const [name, value] of new URLSearchParams(location.search)) if (getInput(name)) getInput(name).value = value;
  form.addEventListener('input', () => {
    const inputs = [...form.querySelectorAll('input')].map(({ name, value }) => [name, value]);
    history.replaceState(null, '', `?${new URLSearchParams(inputs)}${location.hash}`);
    requestPlans();
  });
  form.addEventListener('submit', (event) => event.preventDefault());
  // After Back, the browser puts the old values into the form without an input event.
  addEventListener('pageshow', () => setTimeout(requestPlans));
}
