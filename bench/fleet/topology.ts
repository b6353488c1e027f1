import type { ServerSettings } from '../../servers/settings.ts';
import type { Protocol } from '../core/records.ts';
import type { HealthChecks, NginxTuning, RoutingPolicy } from './balancers/balancer.ts';
import type { BalancerName } from './balancers/index.ts';
import { getBaseImage } from './base-images.ts';
import type { LaunchSpec, RuntimeRequirement, ServiceSlot, ServiceSpec } from './runtime.ts';

export type { ServerSettings };

export interface Topology {
  protocol: Protocol;
  /**
   * `sticky` routes by session ID prefix: the reference server's own prefix, or one that the balancer adds.
   * `direct` has no balancer, and `service` is a plain Kubernetes Service.
   */
  routing: RoutingPolicy | 'sticky' | 'direct' | 'service';
  replicas: number;
  server?: ServerSettings;
  /** Defaults to the run's balancer, or to nginx if `nginx` is set. */
  balancer?: BalancerName;
  nginx?: NginxTuning;
  /** Puts a fault proxy in front of the first replica, initially with no latency and no fault. */
  hasSeam?: boolean;
  /** The balancer's read timeout for a replica's response. */
  readTimeoutMs?: number;
  health?: HealthChecks;
  /** Concurrency limit per replica. The balancer rejects calls above it. */
  maxInFlight?: number;
  redis?: boolean;
  /** Makes the replicas OAuth resource servers with this token validation method. */
  auth?: 'jwt' | 'cached-jwt' | 'introspection';
  preStopSeconds?: number;
  /** In Kubernetes the server is process 1, as in production. It can then not be killed or frozen. */
  runsAsPid1?: boolean;
}

/** A user's own server. We assume only that it listens on $PORT. */
export interface CustomServer {
  launch: Extract<LaunchSpec, { command: string } | { image: string }>;
  path: string;
  env?: Record<string, string>;
  readyPath?: string;
}

export const AUDIENCE = 'https://mcpscale.example/mcp';

const SETTINGS_BY_PROTOCOL: Record<Protocol, ServerSettings> = {
  session: { legacy: 'session', modern: false },
  sessionless: { legacy: 'sessionless', modern: false },
  stateless: {},
  mixed: { legacy: 'session' },
};

export const getTopologyRequirements = ({ nginx, balancer, redis, routing, preStopSeconds }: Topology): RuntimeRequirement[] =>
  [
    nginx && 'nginx',
    balancer !== 'embedded' && balancer,
    redis && 'redis',
    (routing === 'service' || preStopSeconds) && 'kubernetes',
  ].filter(Boolean) as RuntimeRequirement[];

export const buildListenEnv = ({ listen }: Pick<ServiceSlot, 'listen'>): Record<string, string> => ({
  HOST: listen.host,
  PORT: String(listen.port),
});

export function createReplicaService(
  name: string,
  slot: ServiceSlot,
  topology: Topology,
  settings: ServerSettings,
  customServer?: CustomServer,
): ServiceSpec {
  const copies = topology.routing === 'service' ? topology.replicas : undefined;
  const shared = { copies, preStopSeconds: topology.preStopSeconds, runsAsPid1: topology.runsAsPid1 };
  if (customServer)
    return {
      ...shared,
      launch: customServer.launch,
      readyPath: customServer.readyPath,
      env: { ...customServer.env, ...buildListenEnv(slot) },
    };
  const env = { ...buildListenEnv(slot), SERVER_SETTINGS: JSON.stringify({ ...SETTINGS_BY_PROTOCOL[topology.protocol], ...settings }) };
  // Pods behind one Service use their hostnames as replica names.
  return { ...shared, launch: { program: 'server' }, env: copies ? env : { ...env, REPLICA: name } };
}

export const createRedisService = ({ listen }: ServiceSlot): ServiceSpec => ({
  launch: { binary: 'redis-server', from: getBaseImage('redis') },
  probe: 'PING\r\n',
  args: ['--bind', listen.host, '--port', String(listen.port), '--save', '', '--protected-mode', 'no', '--loglevel', 'warning'],
});

export const createIssuerService = (slot: ServiceSlot): ServiceSpec => ({
  launch: { program: 'issuer' },
  env: { ...buildListenEnv(slot), ISSUER: `http://${slot.address}` },
});
