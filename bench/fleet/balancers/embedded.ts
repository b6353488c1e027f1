import type { Balancer } from './balancer.ts';

export const createEmbeddedBalancerService: Balancer = (config) => ({
  launch: { program: 'balancer' },
  reload: { signal: 'SIGHUP', takesMs: 50 },
  files: { 'balancer.json': JSON.stringify(config, null, 2) },
});
