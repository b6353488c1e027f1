import { getBaseImage } from '../base-images.ts';
import { type Balancer, ROUTING_HEADER, type RoutingPolicy, renderBalancerConfig } from './balancer.ts';

const ALGORITHMS: Partial<Record<RoutingPolicy, string>> = {
  'least-conn': 'least_conn',
  'two-choices': 'random two least_conn',
  'session-hash': 'hash $http_mcp_session_id consistent',
  header: `hash $http_${ROUTING_HEADER.replaceAll('-', '_')} consistent`,
};

export const createNginxService: Balancer = (balancerConfig) => {
  const { policy, replicas, marksDown, health } = balancerConfig;
  const config = renderBalancerConfig('nginx', 'nginx.conf', balancerConfig, {
    method: ALGORITHMS[policy],
    pinned: ['id-prefix', 'id-rewrite', 'cookie'].includes(policy),
    neverMarksDown: !marksDown && health !== 'passive',
    replicas: replicas.map((replica) => ({
      ...replica,
      backups: replicas.filter((other) => other !== replica).map(({ address }) => address),
    })),
  });
  // As root, nginx would run its workers as a user with no access to the working directory.
  const userDirective = process.getuid?.() === 0 ? ' user root;' : '';
  return {
    launch: { binary: 'nginx', from: getBaseImage('nginx') },
    args: ['-p', './', '-c', 'nginx.conf', '-g', `daemon off;${userDirective}`],
    // nginx starts the new worker, and the old one stops accepting connections 100 ms later.
    reload: { signal: 'SIGHUP', takesMs: 150 },
    files: { 'nginx.conf': config },
  };
};
