import Mustache from 'mustache';
import { readPackageFile } from '../../core/paths.ts';
import type { ServiceSlot, ServiceSpec } from '../runtime.ts';

/** Policies with no affinity. */
export const SPREADING_POLICIES = ['round-robin', 'least-conn', 'two-choices'] as const;

/** `id-prefix` requires session IDs prefixed with the replica name. With `id-rewrite` the balancer adds the prefix. */
export type RoutingPolicy = (typeof SPREADING_POLICIES)[number] | 'session-hash' | 'id-prefix' | 'id-rewrite' | 'cookie' | 'header';

/** The header that the `header` policy hashes. */
export const ROUTING_HEADER = 'x-client-id';

/** Settings that only nginx has. */
export interface NginxTuning {
  /** nginx's default: one failure ejects a replica for 10 s. */
  marksDown?: boolean;
  retriesSentCalls?: boolean;
}

/** `passive` ejects a replica when its calls fail. `active` probes each replica, and requires HAProxy. */
export type HealthChecks = 'none' | 'passive' | 'active';

/** Much shorter intervals than in production, since an injected fault lasts only seconds. */
const HEALTH_CHECK_DEFAULTS = { everyMs: 250, failures: 3, restMs: 2000 };

export interface BalancerConfig extends NginxTuning {
  listen: ServiceSlot['listen'];
  policy: RoutingPolicy;
  /** A draining replica keeps its own clients and gets no new ones. */
  replicas: { name: string; address: string; draining: boolean }[];
  readTimeoutMs: number;
  /** Idle timeout of an upstream connection. It must be below the replica's keep-alive timeout. */
  idleMs: number;
  health?: HealthChecks;
  /** The path of an active health check. By default, any status below 500 for `OPTIONS /` is healthy. */
  readyPath?: string;
  /** Concurrency limit per replica. A call above it is rejected immediately. */
  maxInFlight?: number;
  /** Clients use HTTP/2. Replicas always get HTTP/1.1. */
  http2?: boolean;
}

/** A balancer only describes a service. The runtime starts it, and reloads it with new files. index.ts lists them all. */
export type Balancer = (config: BalancerConfig) => ServiceSpec & Required<Pick<ServiceSpec, 'files' | 'reload'>>;

/** Renders `infra/DIRECTORY/NAME.mustache`, with partials from the same directory. */
export function renderBalancerConfig(directory: string, name: string, config: BalancerConfig, extraView: object): string {
  const { listen, policy, health } = config;
  const view = {
    ...config,
    ...HEALTH_CHECK_DEFAULTS,
    listen: `${listen.host}:${listen.port}`,
    byId: policy === 'id-prefix' || policy === 'id-rewrite',
    rewritesIds: policy === 'id-rewrite',
    byCookie: policy === 'cookie',
    isPassive: health === 'passive',
    isActive: health === 'active',
    ...extraView,
  };
  const readTemplate = (file: string): string => readPackageFile('infra', directory, `${file}.mustache`);
  return Mustache.render(readTemplate(name), view, readTemplate, { escape: String });
}
