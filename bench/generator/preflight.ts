import { findClosestNames } from '../core/closest-names.ts';
import { createRunError, createUsageError, EXIT, ExitError } from '../core/errors.ts';
import { formatDuration, formatList } from '../core/format.ts';
import { createExcerpt } from '../core/secrets.ts';
import type { Json } from '../http/exchange.ts';
import { getCredentialsHint } from '../mcp/connection-errors.ts';
import { type DetectionResult, detectProtocol, type ProtocolEra } from '../mcp/detect.ts';
import { runWithEndpoint, type Target } from '../mcp/endpoint.ts';
import { createToolListing, fetchAllPages, type ToolListing } from '../mcp/lists.ts';
import { getResultText } from '../mcp/outcome.ts';
import { MAX_PROBE_ATTEMPTS, retryProbe } from '../mcp/probe-retry.ts';
import { compileWorkload } from '../workload/compile.ts';
import type { Workload } from '../workload/types.ts';
import { ConversationInterpreter, type StepFailure } from './interpreter.ts';
import { MetricsRecorder } from './recorder.ts';
import type { ResultBaseline } from './refusals.ts';
import { findErrorPhrases } from './refusals.ts';
import type { LoadSpec } from './spec.ts';
import { DEFAULT_TIMEOUT_MS } from './spec.ts';
import { createEndpoint, VirtualUser } from './virtual-user.ts';

const MISSING_CAPABILITY = -32021;
const LEGACY_TASKS =
  'mcpscale supports the Tasks extension of 2026-07-28, and not the experimental tasks of 2025-11-25. Use a server and a --protocol that have it.';

export interface PreflightRequest {
  target: Target;
  workload: Workload;
  eras: ProtocolEra[];
  /** Probes every era instead of stopping at the first that responds. */
  allEras?: boolean;
  timeoutMs?: number;
  /** A call that times out ends the run. Without it, the load may be meant to count such calls. */
  requiresReply?: boolean;
  /** For a replica that clients will reach only through a balancer. */
  usesHttp1?: boolean;
}

export interface PreflightResult extends Pick<DetectionResult, 'eras' | 'issuesSessions'> {
  /** The URL after any redirect. */
  url: string;
  listing: ToolListing;
  baselines: Record<string, ResultBaseline>;
  /** The preflight latency of each entry in the mix. */
  trialCallsMs: number[];
}

function createPreflightError(
  { step: { step, name }, kind, detail, code }: StepFailure,
  listedEntries: Json[] | undefined,
  target: Target,
): Error {
  const summary = `the preflight call to ${name} failed, so nothing was measured (${kind}): ${createExcerpt(detail)}`;
  if (kind === 'unauthorized') return createRunError(`${summary}\n${getCredentialsHint(target)}`);
  if (code === MISSING_CAPABILITY)
    return createUsageError(
      `${summary}\nIn a workload file, "tasks: true" declares Tasks and "answers" declares elicitation. Sampling and Roots are not supported.`,
    );
  if (kind === 'wrong-result') return createUsageError(`${summary}\nCheck that step of the workload against what the tool returns.`);
  const requestedName = step.tool ?? step.prompt;
  const entry = listedEntries?.find((item) => item.name === requestedName);
  if (requestedName && listedEntries?.length && !entry) {
    const names = listedEntries.map((item) => item.name);
    return createUsageError(
      `${summary}\nThe server does not list "${requestedName}". The closest names are ${createExcerpt(formatList(findClosestNames(requestedName, names)))}.`,
    );
  }
  const parameterNames = Object.keys(entry?.inputSchema?.properties ?? {});
  return createUsageError(
    `${summary}\nCheck the arguments, in --args or the workload's step${parameterNames.length > 0 ? `. The tool's parameters are ${createExcerpt(formatList(parameterNames))}` : ''}.`,
  );
}

/** Runs each conversation once, so that an invalid workload stops the run before any load is sent. */
export function validateWorkload(
  { target, eras }: DetectionResult,
  workload: Workload,
  timeoutMs?: number,
  requiresReply = false,
): Promise<Pick<PreflightResult, 'listing' | 'baselines' | 'trialCallsMs'>> {
  const spec: LoadSpec = { target, workload, era: eras[0] as ProtocolEra, seed: 0, concurrency: 1, durationMs: 1, timeoutMs };
  return runWithEndpoint(createEndpoint(spec), async (endpoint) => {
    const context = { spec, endpoint, recorder: new MetricsRecorder(1, 1) };
    const user = new VirtualUser(context, 0, 0);
    if (!user.client.isOpen) await retryProbe(() => user.open(endpoint.getProbeDeadlineMs()));
    const tools = await fetchAllPages(user.client, 'tools');
    const calledTools = workload.mix.flatMap(({ steps }) => steps.map(({ tool }) => tool));
    const listing = createToolListing(tools ?? [], calledTools);
    const taskOnly =
      eras[0] === 'session' && tools?.find(({ name, execution }) => calledTools.includes(name) && execution?.taskSupport === 'required');
    if (taskOnly) throw createUsageError(`the tool "${createExcerpt(taskOnly.name)}" runs only as a task. ${LEGACY_TASKS}`);
    const interpreter = Object.assign(new ConversationInterpreter(context), { skipsThinking: true });
    const baselines = new Map<string, ResultBaseline>();
    interpreter.onToolResult = (stepName, result, latencyMs) => {
      const baseline = baselines.getOrInsert(stepName, { latencyMs, errorPhrases: [] });
      baseline.latencyMs = Math.min(baseline.latencyMs, latencyMs);
      baseline.errorPhrases.push(...findErrorPhrases(getResultText(result)));
    };
    const trialCallsMs: number[] = [];
    try {
      for (const [index, conversation] of (await compileWorkload(workload, listing)).entries()) {
        // A server with intermittent failures must still be measurable, so a failed preflight call is retried.
        for (let attempt = 1; ; attempt++) {
          const startMs = performance.now();
          const failure = await interpreter.runConversation(conversation, user, -attempt, startMs);
          trialCallsMs[index] = performance.now() - startMs;
          if (failure?.kind === 'timeout' && requiresReply) {
            const waited = formatDuration(timeoutMs ?? DEFAULT_TIMEOUT_MS);
            throw new ExitError(
              `the preflight call of ${failure.step.name} timed out after ${waited}, so nothing was measured. If the tool is that slow, raise --timeout.`,
              EXIT.inconclusive,
            );
          }
          if (!failure || !['tool-error', 'rpc-error', 'wrong-result', 'unauthorized'].includes(failure.kind)) break;
          if (attempt < MAX_PROBE_ATTEMPTS) continue;
          const listedEntries = failure.step.step.prompt ? await fetchAllPages(user.client, 'prompts') : tools;
          // A failure in a later step may be the effect under test: state that exists only on another replica.
          const isListed = listedEntries?.some(({ name }) => name === (failure.step.step.tool ?? failure.step.step.prompt));
          if (failure.step !== conversation.steps[0] && isListed && failure.kind === 'tool-error' && !/valid/i.test(failure.detail)) break;
          throw createPreflightError(failure, listedEntries, target);
        }
      }
    } finally {
      await user.close();
    }
    return { listing, baselines: Object.fromEntries(baselines), trialCallsMs };
  });
}

export async function runPreflight({
  target,
  workload,
  eras,
  allEras,
  timeoutMs,
  requiresReply,
}: PreflightRequest): Promise<PreflightResult> {
  const detected = await detectProtocol({ ...target, timeoutMs }, eras, allEras);
  if (workload.tasks) detected.eras = detected.eras.filter((era) => era === 'stateless');
  if (detected.eras.length === 0)
    throw createUsageError(`the workload has "tasks: true", and this run would use ${detected.version}. ${LEGACY_TASKS}`);
  const validation = await validateWorkload(detected, workload, timeoutMs, requiresReply);
  return { eras: detected.eras, issuesSessions: detected.issuesSessions, url: detected.target.url, ...validation };
}
