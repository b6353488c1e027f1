import { analyseRun, type RunResults } from '../analysis/results.ts';
import { EXIT } from '../core/errors.ts';
import { redactData } from '../core/secrets.ts';
import { MEASUREMENT_GROUP } from '../judging/verdict.ts';
import { renderHtml } from '../report/html.ts';
import { createReportOutline } from '../report/outline.ts';
import { getReportPath } from '../store/layout.ts';
import type { RunWriter } from '../store/run-writer.ts';
import { ANALYSERS } from './analysers.ts';
import { printJson, printLine, printTable, printWrapped, progress } from './terminal.ts';

const VERDICT_STYLES = {
  holds: 'green',
  'holds-only-if': 'yellow',
  'does-not-hold': 'red',
  'too-close': 'dim',
  'not-measured': 'dim',
} as const;

export interface FinishedRun extends RunResults {
  dir: string;
  isSaved: boolean;
}

/** Analyses a finished run and writes its report. The verdict is decided before any text is masked. */
export function finishRun(writer: RunWriter): FinishedRun {
  const results = redactData(analyseRun(writer.run, ANALYSERS, writer.analyses));
  writer.addReport(renderHtml(results));
  return { ...results, dir: writer.dir, isSaved: writer.isSaved };
}

const STATUS_EXIT_CODES = { passed: EXIT.ok, failed: EXIT.failed, inconclusive: EXIT.inconclusive };

/** A script must not take a run that was not saved for a success. */
export function getExitCode({ run, verdict, isSaved }: FinishedRun): number {
  if (run.interrupted) return EXIT.interrupted;
  const exitCode = STATUS_EXIT_CODES[verdict.status ?? 'passed'];
  return exitCode === EXIT.ok && !isSaved ? EXIT.couldNotRun : exitCode;
}

/** Prints the run, as `createJson` gives it or for a reader, and returns the exit code. */
export function concludeRun(
  finished: FinishedRun | undefined,
  createJson: false | undefined | ((run: FinishedRun) => object),
  printDetails = printTables,
): number {
  if (!finished) return EXIT.interrupted;
  if (createJson) {
    printJson({ ...createJson(finished), status: finished.verdict.status ?? null, dataWrap: finished.run.dataWrap });
    for (const { group, name, status, message } of finished.verdict.assertions)
      if (group === MEASUREMENT_GROUP && !finished.run.interrupted) progress.line(`${status}: ${name}: ${message}`);
  } else {
    printResults(finished);
    printDetails(finished);
    printReportPath(finished);
  }
  return getExitCode(finished);
}

const STATUS_STYLES = { passed: 'green', failed: 'red', inconclusive: 'yellow' } as const;
const GATE_STYLES = { passed: 'green', FAILED: 'red', unknown: 'yellow' } as const;

/** Prints the status and gates first, then the findings and claims. */
function printResults(results: RunResults): void {
  const { title, status, notices, gates, advice, blocks, scenarios, claimGroups } = createReportOutline(results);
  printLine();
  printWrapped(status ? `${status.toUpperCase()}: ${title}` : title, '', '', status ? STATUS_STYLES[status] : 'bold');
  for (const notice of notices) printWrapped(notice, '  ', '! ');
  for (const { name, figure, verdict } of gates) printWrapped(`${name}: ${figure}`, '  ', verdict.padEnd(9), GATE_STYLES[verdict]);
  if (advice) printWrapped(`Should you go stateless? ${advice}`, '  ');
  const findingTexts = new Set(advice ? [] : scenarios.flatMap(({ findings }) => findings.map(({ text }) => text)));
  for (const { heading, points } of blocks) {
    if (advice) printLine(`\n${heading}`, 'bold');
    for (const { text } of points) if (!findingTexts.has(text)) printWrapped(text, '  ', '- ');
  }
  for (const { name, findings, notes, remarks = [] } of scenarios) {
    if (scenarios.length > 1) printLine(`\n${name}`, 'bold');
    for (const { text } of findings) printWrapped(text, '  ', '- ');
    for (const remark of scenarios.length > 1 ? [] : remarks) printWrapped(remark, '  ', '', 'dim');
    for (const note of notes) printWrapped(note, '  ', '! ');
  }
  for (const { heading, verdict, claims } of claimGroups) {
    printLine(`\nClaims: ${heading.toLowerCase()}`, VERDICT_STYLES[verdict]);
    for (const { statement, condition } of claims) printWrapped(`${statement}${condition ? `, only if ${condition}` : ''}.`, '  ', '- ');
  }
}

export function printTables({ scenarios }: FinishedRun): void {
  for (const table of scenarios.flatMap(({ tables }) => tables)) {
    printLine(`\n${table.title}`, 'dim');
    printTable(table);
  }
}

export const printReportPath = ({ dir, isSaved }: FinishedRun): void =>
  printLine(isSaved ? `\nReport: ${getReportPath(dir)}` : '\nNo report was saved.');
