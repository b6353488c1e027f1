import { createUsageError } from '../core/errors.ts';
import { sumValues } from '../core/lists.ts';
import { getExpectedArrivalCount, type Load, type LoadModel, type OpenLoop, type Stage } from '../generator/spec.ts';
import type { Workload } from '../workload/types.ts';
import type { ExperimentFlags } from './experiment.ts';
import { getGeneratorCount } from './experiment.ts';

const DEFAULT_RATE_PER_SEC = 10;
/** Several times the throughput of one core. Above it, the generator is the bottleneck and its backlog grows without bound. */
const MAX_RATE_PER_GENERATOR = 250_000;

export interface LoadFlags extends ExperimentFlags {
  label?: string;
  rate?: number;
  stages?: Omit<Stage, 'fromPerSec'>[];
  concurrency?: number;
  pacing: OpenLoop['pacing'];
  duration: number;
  warmup: number;
  timeout: number;
  clients?: number;
  sessionCalls?: number;
  onSessionLost?: Load['onSessionLost'];
  protocol: 'auto' | 'stateless' | 'session';

  threshold?: string[];
  maxErrors?: number;

  during?: string;
  abortOn?: string[];
  metricsPort?: number;
  scrape?: string;
  trace?: boolean;
}

export function parseLoadOptions(flags: LoadFlags, workload: Workload): Load {
  const { concurrency, clients, pacing, onSessionLost } = flags;
  const generators = getGeneratorCount(flags);
  const stages = flags.stages
    ?.map((stage, index) => ({ ...stage, fromPerSec: flags.stages?.[index - 1]?.toPerSec ?? flags.rate ?? 0 }))
    .filter(({ durationMs }) => durationMs > 0);
  if (stages && sumValues(stages.map(getExpectedArrivalCount)) === 0)
    throw createUsageError('--stages schedules no arrivals. Give at least one stage a duration and a rate above zero.');
  if (stages && flags.during) throw createUsageError('--during requires a constant rate. Use --rate instead of --stages.');
  const openLoop = stages ? { stages, pacing } : { ratePerSec: flags.rate ?? DEFAULT_RATE_PER_SEC, pacing };
  const pace: LoadModel = concurrency ? { concurrency } : openLoop;
  if (Math.max(flags.rate ?? 0, ...(flags.stages ?? []).map(({ toPerSec }) => toPerSec)) > MAX_RATE_PER_GENERATOR * generators) {
    throw createUsageError(
      `the rate is over the limit of ${MAX_RATE_PER_GENERATOR} per second for each generator. Lower it, or add --workers.`,
    );
  }
  if (Math.min(clients ?? generators, concurrency ?? generators) < generators)
    throw createUsageError('each generator needs at least one client. Raise --clients or --concurrency.');
  return {
    ...pace,
    workload,
    onSessionLost,
    clients: clients ?? (concurrency || generators <= 10 ? undefined : 5 * generators),
    durationMs: stages ? sumValues(stages.map(({ durationMs }) => durationMs)) : flags.duration,
    warmupMs: flags.warmup,
    timeoutMs: flags.timeout,
    traces: flags.trace,
    arrivalsPerClient: flags.sessionCalls,
  };
}
