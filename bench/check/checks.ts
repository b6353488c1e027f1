import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, ExitError } from '../core/errors.ts';
import type { CheckResult } from '../core/records.ts';
import { validateWorkload } from '../generator/preflight.ts';
import { DeprecatedTransportError, UnauthorizedError } from '../mcp/connection-errors.ts';
import { type DetectionResult, detectProtocol } from '../mcp/detect.ts';
import type { Target } from '../mcp/endpoint.ts';
import { parseRetryAfterMs } from '../mcp/probe-retry.ts';
import { compileWorkload } from '../workload/compile.ts';
import type { Workload } from '../workload/types.ts';
import { METADATA_CHECK, TOKEN_CHECK } from './auth-checks.ts';
import { type Check, CheckContext, type CheckOutcome, fail, selectFirstSteps, skip } from './check-context.ts';
import { BLOCKING_METHODS, collectRequestedMethods, DEPRECATION_CHECK } from './deprecation-check.ts';
import { PROTOCOL_CHECKS } from './protocol-checks.ts';
import { REPLICA_CHECKS } from './replica-checks.ts';
import { STATE_CHECKS } from './state-checks.ts';
import { TRANSPORT_CHECKS } from './transport-checks.ts';

export const CHECKS: Check[] = [
  ...PROTOCOL_CHECKS,
  ...REPLICA_CHECKS,
  ...STATE_CHECKS,
  TOKEN_CHECK,
  METADATA_CHECK,
  ...TRANSPORT_CHECKS,
  DEPRECATION_CHECK,
];

/** Maximum total Retry-After wait across all checks. */
const MAX_RATE_LIMIT_WAIT_MS = 45_000;

export interface CheckOptions {
  workload?: Workload;
  replicaHeader: string;
  skipped?: string[];
  onCheck?(id: string): void;
}

async function createCheckContext(detected: DetectionResult, { workload, replicaHeader }: CheckOptions): Promise<CheckContext> {
  if (!workload) return new CheckContext(detected, replicaHeader);
  const samples = selectFirstSteps(workload);
  const createContext = async (listing = {}): Promise<CheckContext> =>
    new CheckContext(detected, replicaHeader, {
      workload,
      listing,
      firstSteps: (await compileWorkload(samples, listing)).flatMap(({ steps }) => steps),
    });
  try {
    // A wrong name or wrong arguments are the user's mistake, and must not read as the server's.
    return await createContext((await validateWorkload(detected, samples, detected.target.timeoutMs, true)).listing);
  } catch (error) {
    if (!(error instanceof ExitError) || error.exitCode !== EXIT.usage) throw error;
    const requiredMethods = (await collectRequestedMethods(await createContext())).filter((method) => BLOCKING_METHODS.includes(method));
    if (requiredMethods.length === 0) throw error;
    return new CheckContext(detected, replicaHeader, undefined, requiredMethods);
  }
}

/** A 429 makes a check inconclusive, so the check is retried once after Retry-After. */
function createRetryingRunner(context: CheckContext): (check: Check) => Promise<CheckOutcome> {
  let waitedMs = 0;
  return async function runWithRetry(check, canRetry = true): Promise<CheckOutcome> {
    context.exchanges.length = 0;
    const outcome = await check.run(context);
    const rateLimited = context.exchanges.findLast(({ head }) => head?.status === 429);
    if (!rateLimited) return outcome;
    const waitMs = parseRetryAfterMs(rateLimited.head?.headers.get('retry-after'));
    if (!canRetry || waitedMs + waitMs > MAX_RATE_LIMIT_WAIT_MS) return skip('inconclusive: the server rate-limited the check (429)');
    waitedMs += waitMs;
    await sleep(waitMs);
    return runWithRetry(check, false);
  };
}

export async function runChecks(target: Target, options: CheckOptions): Promise<{ checks: CheckResult[]; wasAdmitted: boolean }> {
  async function runAllChecks(getOutcome: (check: Check) => Promise<CheckOutcome> | CheckOutcome, wasAdmitted = true) {
    const checks: CheckResult[] = [];
    for (const check of CHECKS) {
      options.onCheck?.(check.id);
      const outcome = options.skipped?.includes(check.id) ? skip('excluded by --skip') : await getOutcome(check);
      checks.push({ id: check.id, ...outcome, fix: check.fix });
    }
    return { checks, wasAdmitted };
  }

  options.onCheck?.('preflight');
  let detected: DetectionResult;
  try {
    detected = await detectProtocol(target, ['stateless', 'session'], true);
  } catch (error) {
    if (error instanceof DeprecatedTransportError)
      return runAllChecks(
        (check) => (check === DEPRECATION_CHECK ? fail(error.message) : skip('the server does not support Streamable HTTP')),
        false,
      );
    if (!(error instanceof UnauthorizedError)) throw error;
    const unauthenticatedContext = new CheckContext(
      { target, eras: ['stateless'], version: '', capabilities: {}, issuesSessions: false },
      options.replicaHeader,
    );
    return runAllChecks((check) => (check === METADATA_CHECK ? check.run(unauthenticatedContext) : skip(error.message)), false);
  }
  return runAllChecks(createRetryingRunner(await createCheckContext(detected, options)));
}
