// `load --scrape`: a server's CPU and memory, from the process metrics that Prometheus clients publish.
import { sleepUntil } from '../core/clock.ts';
import { createUsageError } from '../core/errors.ts';
import { sumValues } from '../core/lists.ts';
import { createExcerpt, redactUrl } from '../core/secrets.ts';
import type { TlsSettings } from '../http/dial.ts';
import { fetchOnce } from '../mcp/fetch-once.ts';

import type { MeasureOptions } from '../runner/experiment.ts';

/** Of all series of that name. NaN where there is none. */
function sumSeries(text: string, name: string): number {
  const values = [...text.matchAll(new RegExp(`^\\w*${name}(?:\\{.*\\})? +(\\S+)`, 'gm'))].map(([, value]) => Number(value));
  return values.length > 0 ? sumValues(values) : Number.NaN;
}

const MAX_REDIRECT_COUNT = 3;

/** Follows redirects within one origin, such as Starlette's from /metrics to /metrics/. */
async function fetchMetrics(url: URL, tls: TlsSettings, redirectCount = 0): ReturnType<typeof fetchOnce> {
  const exchange = await fetchOnce(url, { tls, headers: { accept: 'text/plain' } });
  const location = exchange.head?.headers.get('location');
  const next = location && URL.parse(location, url);
  if (!next || redirectCount === MAX_REDIRECT_COUNT) return exchange;
  if (next.origin !== url.origin)
    throw createUsageError(
      `--scrape ${redactUrl(url.href)} redirects to another origin, ${redactUrl(next.href)}. If you trust it, give that URL.`,
    );
  return fetchMetrics(next, tls, redirectCount + 1);
}

/** Micrometer has names of its own, and gives the JVM's memory by pool in place of resident memory. */
async function readProcessMetrics(url: URL, tls: TlsSettings) {
  const { text, head, failure } = await fetchMetrics(url, tls);
  const findKnown = (...values: number[]): number => values.find(Number.isFinite) ?? Number.NaN;
  return {
    detail: createExcerpt(failure?.detail ?? `HTTP ${head?.status}`),
    cpuUs: findKnown(1e6 * sumSeries(text, 'process_cpu_seconds_total'), sumSeries(text, 'process_cpu_time_ns_total') / 1000),
    bytes: findKnown(sumSeries(text, 'process_resident_memory_bytes'), sumSeries(text, 'jvm_memory_used_bytes')),
    startedAt: sumSeries(text, 'process_start_time_seconds'),
  };
}

/** Tries the address at once, so that a mistake shows before any load is sent. */
export async function startScraping(url: URL, tls: TlsSettings): Promise<Pick<MeasureOptions, 'alongside' | 'sample'>> {
  let before = await readProcessMetrics(url, tls);
  if (Number.isNaN(before.cpuUs))
    throw createUsageError(
      `--scrape ${redactUrl(url.href)} gave no process_cpu_seconds_total or process_cpu_time_ns_total (${before.detail}). Give the address of the server's Prometheus metrics.`,
    );
  return {
    async alongside(originEpochMs) {
      await sleepUntil(originEpochMs);
      before = await readProcessMetrics(url, tls);
      return {};
    },
    async sample() {
      const after = await readProcessMetrics(url, tls);
      if (Math.abs(after.startedAt - before.startedAt) > 0 || after.cpuUs < before.cpuUs) return { scrapedTwoProcesses: 1 };
      const values = {
        scrapedCpuUs: after.cpuUs - before.cpuUs,
        scrapedBytes: after.bytes,
        scrapedGrowthBytes: after.bytes - before.bytes,
      };
      return Object.fromEntries(Object.entries(values).filter(([, value]) => Number.isFinite(value)));
    },
  };
}
