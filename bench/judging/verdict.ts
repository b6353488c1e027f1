// The one value from which the exit code, the terminal, the report and JUnit all take a run's status.

import type { RunInfo } from '../core/records.ts';
import type { GateResult } from './gates.ts';
import { formatGateName, formatThresholdValue } from './gates.ts';

export type RunStatus = 'passed' | 'failed' | 'inconclusive';

/** One thing that was asked of a run. A `skipped` one did not apply, and does not affect the status. */
export interface Assertion {
  group: string;
  name: string;
  status: RunStatus | 'skipped';
  message: string;
}

export interface RunVerdict {
  /** Absent where nothing was asked that can pass or fail. */
  status?: RunStatus;
  assertions: Assertion[];
}

export const THRESHOLD_GROUP = 'thresholds';
/** Whether there is a valid measurement at all. */
export const MEASUREMENT_GROUP = 'measurement';

const STATUS_PRECEDENCE: RunStatus[] = ['failed', 'inconclusive', 'passed'];

export const createMeasurementAssertion = (name: string, status: RunStatus, message: string): Assertion => ({
  group: MEASUREMENT_GROUP,
  name,
  status,
  message,
});

const convertGate = (gate: GateResult): Assertion => ({
  group: THRESHOLD_GROUP,
  name: formatGateName(gate),
  status: gate.held === null ? 'inconclusive' : gate.held ? 'passed' : 'failed',
  message: formatThresholdValue(gate),
});

export function decideVerdict(
  { interrupted, abortedBy, objective }: RunInfo,
  gates: GateResult[],
  scenarioAssertions: Assertion[],
): RunVerdict {
  const assertions = [...gates.map(convertGate), ...scenarioAssertions];
  if (abortedBy)
    assertions.push({ group: THRESHOLD_GROUP, name: `--abort-on ${abortedBy}`, status: 'failed', message: 'the load was stopped' });
  if (interrupted && (assertions.length > 0 || objective.isGate))
    assertions.push(createMeasurementAssertion('run', 'inconclusive', 'it was interrupted'));
  return { status: STATUS_PRECEDENCE.find((status) => assertions.some((assertion) => assertion.status === status)), assertions };
}
