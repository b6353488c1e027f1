import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { openRun } from '../cli/analysers.ts';
import { resolvePackagePath } from '../core/paths.ts';
import { runCli, SHORT_RUN_FLAGS } from '../testing/drive.ts';
import { findChromium, skipUnlessAvailable } from '../testing/prerequisites.ts';
import { createTempDirectory, startMockServer, TEXT_RESULT } from '../testing/servers.ts';

const REFERENCE = resolvePackagePath('results', 'reference');

function copyReferenceRun() {
  const runDirectory = createTempDirectory();
  cpSync(REFERENCE, runDirectory, { recursive: true, filter: (path) => !/charts|report\./.test(path) });
  return runDirectory;
}

async function openReport(runDirectory, options = {}) {
  const browser = await chromium.launch({
    executablePath: findChromium(),
    args: ['--disable-background-networking', '--disable-component-update'],
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ offline: true, ...options });
  const pageErrors = [];
  page.on('pageerror', (error) => pageErrors.push(error.message));
  page.on('console', (message) => pageErrors.push(message.text()));
  page.on('request', (request) => request.isNavigationRequest() || request.url().startsWith('blob:') || pageErrors.push(request.url()));
  await page.goto(pathToFileURL(join(runDirectory, 'report.html')).href);
  await page.waitForSelector('body[data-drawn]');
  return { page, troubles: pageErrors };
}

test.for([
  ['a desktop', { viewport: { width: 1280, height: 800 } }],
  ['a phone in dark mode', { viewport: { width: 390, height: 700 }, colorScheme: 'dark' }],
])('in Chromium, offline, on %s: every chart is drawn, and the planner agrees with the CLI', async ([_name, options], context) => {
  skipUnlessAvailable(context, 'chromium');
  const runDirectory = copyReferenceRun();
  await runCli(['report', runDirectory]);
  const { page, troubles: pageErrors } = await openReport(runDirectory, options);
  await page.$$eval('main details', (detailsElements) => detailsElements.map((details) => details.setAttribute('open', '')));
  const canvases = await page.$$('canvas');
  expect(canvases.length).toBeGreaterThanOrEqual(openRun(runDirectory).scenarios.flatMap(({ charts }) => charts).length);
  for (const canvas of canvases) {
    await canvas.evaluate((canvasElement) => canvasElement.scrollIntoView());
    await page.waitForFunction(
      (canvasElement) => canvasElement.getContext('2d').getImageData(0, 0, canvasElement.width, canvasElement.height).data.some(Boolean),
      canvas,
    );
  }
  const brokenLinks = await page.$$eval('a[href^="#"]', (links) =>
    links.map(({ hash }) => hash).filter((hash) => !document.getElementById(hash.slice(1))),
  );
  expect(brokenLinks).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(options.viewport.width);
  await page.fill('[name=rate]', '5000');
  const { plans } = (await runCli(['plan', runDirectory, '--rate', '5000', '--spare', '1', '--json'])).json;
  const getDisplayedReplicaCounts = async () =>
    (await page.locator('#plans tr > :nth-child(2):is(td)').allTextContents()).map((text) => Number.parseInt(text, 10) || null);
  await expect.poll(getDisplayedReplicaCounts, { timeout: 30_000 }).toEqual(plans.map(({ replicas }) => replicas));
  expect(page.url()).toContain('rate=5000');
  expect(pageErrors).toEqual([]);
});

test('in Chromium, server-provided text is HTML-escaped', async (context) => {
  skipUnlessAvailable(context, 'chromium');
  const xssPayload = '</script><img src=x onerror=alert(1)>';
  const { url } = await startMockServer({
    onCall: ({ message, send, reply }) => (message.id % 2 ? reply(TEXT_RESULT, { 'x-replica': xssPayload }) : send(500, xssPayload)),
  });
  const { cwd } = await runCli(['load', url, '--tool', 'echo', '--out', 'o', ...SHORT_RUN_FLAGS]);
  const { page, troubles: pageErrors } = await openReport(join(cwd, 'o'));
  expect([await page.locator('img').count(), (await page.getByText(xssPayload).count()) > 1, pageErrors]).toEqual([0, true, []]);
});

test('in Chromium, the best restart config is reachable by keyboard, and the planner names an invalid field', async (context) => {
  skipUnlessAvailable(context, 'chromium');
  const { page } = await openReport(REFERENCE);
  await page.locator('#rolling-restart a', { hasText: 'nginx.conf' }).first().press('Enter');
  await expect.poll(() => page.locator('details:target pre').isVisible()).toBe(true);
  expect(await page.locator('details:target pre').textContent()).toContain('max_fails=0');
  await page.fill('[name=rate]', '-5');
  await expect.poll(() => page.locator('#plans').textContent()).toMatch(/calls per second/i);
  expect(await page.locator('#plans td').count()).toBe(0);
});
