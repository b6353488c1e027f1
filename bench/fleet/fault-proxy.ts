// A TCP proxy in front of a service, which simulates network latency and faults.
import type { ServiceSlot, ServiceSpec } from './runtime.ts';

export interface NetworkConditions {
  /** Added to every exchange, and once more to a new connection. */
  roundTripMs?: number;
  /** `dark` takes every byte and passes none on. `reset` resets every connection. `http-503` answers every request with that status. */
  trouble?: 'dark' | 'reset' | 'http-503';
}

export interface FaultProxyConfig extends NetworkConditions {
  listen: ServiceSlot['listen'];
  upstream: string;
  /** Printed when the config takes effect, so that a fault can be confirmed. */
  confirmation: string;
}

export const createFaultProxyService = (config: FaultProxyConfig): ServiceSpec & Required<Pick<ServiceSpec, 'files'>> => ({
  launch: { program: 'seam' },
  reload: { signal: 'SIGHUP', takesMs: 0 },
  files: { 'seam.json': JSON.stringify(config) },
});
