import { hostname } from 'node:os';

/** Process-wide replica name and counters. */
export const replicaState = {
  name: process.env.REPLICA ?? hostname(),
  toolCalls: 0,
  /** Calls of `work` that were given a slot. */
  jobsStarted: 0,
  /** Calls and tasks that a drain waits for. */
  inFlightCount: 0,
};
