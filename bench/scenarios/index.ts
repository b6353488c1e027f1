// The scenario registry.
import type { Analyser } from '../analysis/analysis.ts';
import affinity from './affinity.ts';
import auth from './auth.ts';
import balancing from './balancing/index.ts';
import capacity from './capacity.ts';
import coldStart from './cold-start.ts';
import compare from './compare.ts';
import degraded from './degraded/index.ts';
import discovery from './discovery.ts';
import failover from './failover/index.ts';
import league from './league.ts';
import load from './load/index.ts';
import migration from './migration.ts';
import overhead from './overhead/index.ts';
import overload from './overload.ts';
import rollingRestart from './rolling-restart/index.ts';
import roundTrips from './round-trips/index.ts';
import scaling from './scaling/index.ts';
import type { Scenario } from './scenario.ts';
import soak from './soak.ts';
import spike from './spike.ts';
import state from './state/index.ts';
import subscriptions from './subscriptions.ts';
import tasks from './tasks.ts';

export const SCENARIOS = new Map<string, Scenario>(
  Object.entries({
    overhead,
    failover,
    'rolling-restart': rollingRestart,
    scaling,
    spike,
    affinity,
    balancing,
    degraded,
    overload,
    'cold-start': coldStart,
    state,
    'round-trips': roundTrips,
    auth,
    tasks,
    discovery,
    subscriptions,
    migration,
    soak,
  }),
);

/** Keyed by name, so that a report can be regenerated from records. Includes those of other commands, which `run` does not offer. */
export const ANALYSERS = new Map<string, Analyser>([...SCENARIOS, ...Object.entries({ load, capacity, compare, league })]);
