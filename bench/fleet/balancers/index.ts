import { createEmbeddedBalancerService } from './embedded.ts';
import { createHaproxyService } from './haproxy.ts';
import { createNginxService } from './nginx.ts';

/** `--balancer auto` takes the first that works. */
export const BALANCERS = { nginx: createNginxService, haproxy: createHaproxyService, embedded: createEmbeddedBalancerService };

export type BalancerName = keyof typeof BALANCERS;
