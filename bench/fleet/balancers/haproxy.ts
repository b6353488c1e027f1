import { getBaseImage } from '../base-images.ts';
import { type Balancer, ROUTING_HEADER, type RoutingPolicy, renderBalancerConfig } from './balancer.ts';

const ALGORITHMS: Partial<Record<RoutingPolicy, string>> = {
  'least-conn': 'leastconn',
  'two-choices': 'random(2)',
  'session-hash': 'hdr(mcp-session-id)',
  header: `hdr(${ROUTING_HEADER})`,
};

/** Enough halvings to close a thousand idle connections. */
const PURGE_PERIOD_COUNT = 15;

export const createHaproxyService: Balancer = (config) => {
  const method = ALGORITHMS[config.policy] ?? 'roundrobin';
  return {
    launch: { binary: 'haproxy', from: getBaseImage('haproxy') },
    args: ['-W', '-db', '-f', 'haproxy.cfg'],
    reload: { signal: 'SIGUSR2', takesMs: 200 },
    files: {
      'haproxy.cfg': renderBalancerConfig('haproxy', 'haproxy.cfg', config, {
        method,
        purgeDelayMs: Math.ceil(config.idleMs / PURGE_PERIOD_COUNT),
        hashes: /^(hdr|random)/.test(method),
      }),
    },
  };
};
