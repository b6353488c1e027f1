// The one loop that every measuring command runs: preflight, rounds of trials on fresh processes, and records.

import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT, ExitError, InvalidTrialError } from '../core/errors.ts';
import { createSlug, formatDuration, formatRemainingTime } from '../core/format.ts';
import { sumValues } from '../core/lists.ts';
import type { Phase, RunInfo, ScenarioRecord, Tags } from '../core/records.ts';
import { redactUrl } from '../core/secrets.ts';
import type { Fleet, FleetSetup } from '../fleet/fleet.ts';
import type { Topology } from '../fleet/topology.ts';
import type { PreflightRequest, PreflightResult } from '../generator/preflight.ts';
import { DEFAULT_TIMEOUT_MS } from '../generator/spec.ts';
import { createRunInfo } from '../store/run-info.ts';
import { RunWriter, requireUnusedRunDirectory } from '../store/run-writer.ts';
import type { Workload } from '../workload/types.ts';
import { hashWorkload } from '../workload/types.ts';
import { DataCursor } from './data-cursor.ts';
import type { EnvironmentOptions } from './environment.ts';
import { RunEnvironment, resolveCpuLimit } from './environment.ts';
import type { ExperimentTarget, ProbedTarget, ProgressReporter, TrialPlan } from './experiment.ts';
import { SINGLE_REPLICA_TOPOLOGY } from './experiment.ts';
import type { TrialResources } from './trial-context.ts';
import { createTrialContext } from './trial-context.ts';

/** After an interruption, calls in flight have this long to end and be recorded. */
const INTERRUPT_GRACE_MS = 1500;

export interface Experiment extends Pick<RunInfo, 'label' | 'objective' | 'settings'> {
  /** Names the run directory. */
  name: string;
  targets: ExperimentTarget[];
  workload?: Workload;
  preflight: Omit<PreflightRequest, 'target' | 'workload'>;
  /** Without it, a target that fails its preflight ends the run. */
  onPreflightError?(target: ExperimentTarget, error: unknown): void;
  /** On the clock of `performance.now()`. A trial that is still running then keeps its finished phases. */
  deadlineMs?: number;
  execute(runner: ExperimentRunner, targets: ProbedTarget[]): Promise<void>;
}

export interface RunnerOptions extends EnvironmentOptions {
  seed: number;
  out?: string;
  replicaHeader?: string;
  signal: AbortSignal;
  reporter: ProgressReporter;
  onWriteFailure(message: string): void;
}

export interface RoundOptions<Plan> {
  /** Asked after each round. */
  shouldStop?(roundCount: number): boolean;
  /** The summary in the progress line of a trial. Without it, trials have no such line. */
  describeTrial?(plan: Plan, phases: Phase[]): string;
}

function describeServer([target, ...others]: ProbedTarget[]): string {
  if (!target || others.length > 0) return 'Your servers';
  if ('url' in target) return redactUrl(target.preflight?.url ?? target.url);
  if (!target.own) return 'reference';
  return 'image' in target.own.launch ? `The image ${target.own.launch.image}` : 'Your server';
}

/** A B C, then C B A, and so on: a host whose speed drifts then favours no arm. */
const orderRound = <Plan extends { roundCount: number }>(plans: Plan[], round: number): Plan[] =>
  (round % 2 ? plans.toReversed() : plans).filter(({ roundCount }) => round < roundCount);

export class ExperimentRunner {
  readonly #dataCursor = new DataCursor();
  #writer: RunWriter | undefined;
  #targets: ProbedTarget[];

  constructor(
    private readonly experiment: Experiment,
    private readonly options: RunnerOptions,
    readonly environment: RunEnvironment,
  ) {
    this.#targets = experiment.targets;
  }

  get reporter(): ProgressReporter {
    return this.options.reporter;
  }

  /** Aborts when the user interrupts the run. */
  get signal(): AbortSignal {
    return this.options.signal;
  }

  /** Created on first use, so that a URL that fails its preflight leaves no directory. */
  get writer(): RunWriter {
    const { name, label, objective, settings, workload } = this.experiment;
    const { fleetRuntimes, balancer = 'none' } = this.environment;
    const runtime = fleetRuntimes.map(({ name: runtimeName }) => runtimeName).join(' and ') || 'none';
    const container = fleetRuntimes.find((fleetRuntime) => fleetRuntime.name !== 'local');
    const environment = {
      runtime,
      balancer,
      server: describeServer(this.#targets),
      cpusPerReplica: container && resolveCpuLimit(container.name, this.options.cpus),
    };
    const allSettings = (): Tags => ({ ...settings, ...(workload && { workload: hashWorkload(workload) }) });
    this.#writer ??= new RunWriter(
      this.options.out,
      name,
      createRunInfo({ label, seed: this.options.seed, objective, environment, settings: allSettings() }),
      this.options.onWriteFailure,
    );
    return this.#writer;
  }

  /** The scenario that trials are now recorded under. */
  get record(): ScenarioRecord {
    return this.writer.run.scenarios.at(-1) as ScenarioRecord;
  }

  get hasScenario(): boolean {
    return Boolean(this.#writer?.run.scenarios.length);
  }

  beginScenario(scenario: Pick<ScenarioRecord, 'name' | 'question' | 'arms'> & Partial<ScenarioRecord>): void {
    this.writer.addScenario({ leftOut: [], voided: [], ...scenario });
  }

  async execute(): Promise<void> {
    const { experiment } = this;
    const probed: ProbedTarget[] = [];
    for (const target of experiment.targets) {
      try {
        probed.push({ ...target, preflight: await this.#runPreflight(target) });
      } catch (error) {
        if (!experiment.onPreflightError) throw error;
        experiment.onPreflightError(target, error);
      }
    }
    this.#targets = probed;
    await experiment.execute(this, probed);
  }

  /** Runs `plan` on a fleet of its own, and records its phases. Resolves to undefined where the trial is invalid. */
  async runTrial<Value>(plan: TrialPlan<Value>, round: number, phases: Phase[] = []): Promise<Value | undefined> {
    const { writer, record, signal, environment } = this;
    const { arm, target, topology } = plan;
    signal.throwIfAborted();
    const armRecord = record.arms.find(({ name }) => name === arm);
    const repeat = armRecord?.trials.length ?? 0;
    const seed = this.options.seed * 1000 + round;
    const logs = writer.createLogSink(createSlug(record.name), `${createSlug(arm)}-${round < 0 ? `setup${round}` : round + 1}`);
    writer.beginTrial(record.name, arm, repeat, round);
    try {
      return await this.#runWithTarget(target, topology, { logs, seed }, async ({ startMs, ...started }) => {
        const roundKey = `${record.name} ${round}`;
        const shared = {
          journal: writer.journal,
          serverHost: environment.getServerHost(target),
          replicaHeader: this.options.replicaHeader,
        };
        const context = createTrialContext(plan, { ...started, ...shared, signal, seed, dataCursor: this.#dataCursor, roundKey }, phases);
        const value = await plan.procedure({ ...context, repeat, startMs });
        context.signal.throwIfAborted();
        if (phases.length > 0) writer.addTrial(record.name, { arm, repeat, round, phases });
        for (const [file, text] of Object.entries(started.fleet?.config ?? {}))
          writer.addConfig(`${createSlug(record.name)}--${createSlug(arm)}.${file}`, text);
        return value;
      });
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof InvalidTrialError)) throw error;
      environment.stopGenerators();
      phases.length = 0;
      writer.addInvalidTrial(record.name, { arm, repeat, reason: error.message });
      this.reporter.line(`${arm}: invalid trial: ${error.message}`);
      return undefined;
    } finally {
      if (!signal.aborted) environment.endTrial(topology);
    }
  }

  /** One trial of each plan in every round, up to its `roundCount`. */
  async runRounds<Plan extends TrialPlan & { roundCount: number }>(
    plans: Plan[],
    { shouldStop, describeTrial }: RoundOptions<Plan> = {},
  ): Promise<void> {
    const trialCount = sumValues(plans.map(({ roundCount }) => roundCount));
    const beganMs = performance.now();
    let doneCount = 0;
    for (let round = 0; doneCount < trialCount; round++) {
      for (const plan of orderRound(plans, round)) {
        const position = Number.isFinite(trialCount) ? `${doneCount + 1}/${trialCount}` : `round ${round + 1}`;
        const remainingMs = ((performance.now() - beganMs) * (trialCount - doneCount)) / doneCount;
        this.reporter.status(
          `${this.record.name} ${position}${Number.isFinite(remainingMs) ? ` (about ${formatRemainingTime(remainingMs)})` : ''}: ${plan.arm}`,
        );
        const phases: Phase[] = [];
        await this.runTrial(plan, round, phases);
        if (describeTrial && phases.length > 0)
          this.reporter.line(`${this.record.name} ${position}: ${plan.arm}: ${describeTrial(plan, phases)}`);
        doneCount++;
      }
      if (shouldStop?.(round + 1)) return;
    }
  }

  /** Returns undefined where nothing was written. */
  finish(isInterrupted: boolean): RunWriter | undefined {
    const rowCount = this.experiment.workload?.rows?.length ?? Number.POSITIVE_INFINITY;
    const { usedRowCount } = this.#dataCursor;
    if (this.#writer && usedRowCount > rowCount) this.#writer.run.dataWrap = { rowCount, usedRowCount };
    this.#writer?.finish(isInterrupted);
    return this.#writer;
  }

  async #runPreflight(target: ExperimentTarget): Promise<PreflightResult | undefined> {
    const { workload, preflight } = this.experiment;
    if (!workload) return undefined;
    const timeout = formatDuration(preflight.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    this.reporter.status(`preflight: one call of each entry of the mix, with a timeout of ${timeout} (--timeout changes it)`);
    const logs =
      'url' in target ? undefined : this.writer.createLogSink('trial-call', ...(this.#targets.length > 1 ? [createSlug(target.name)] : []));
    return this.#runWithTarget(target, undefined, { logs }, async ({ fleet, generators, access }) => {
      const url = fleet?.url ?? (target as { url: string }).url;
      // Behind a balancer a replica gets HTTP/1.1, whatever the clients use.
      const http2 = access.http2 && !(fleet && preflight.usesHttp1);
      const found = await generators.preflight({ ...preflight, target: { ...access, http2, url }, workload });
      // A server that our signals cannot reach shows here, before more replicas of it are started.
      await fleet?.replica(0).slot.stop(0);
      return found;
    });
  }

  async #runWithTarget<Value>(
    target: ExperimentTarget,
    topology: Topology = SINGLE_REPLICA_TOPOLOGY,
    setup: Pick<FleetSetup, 'logs' | 'seed'>,
    use: (started: Pick<TrialResources, 'fleet' | 'generators' | 'access'> & { startMs?: number }) => Promise<Value>,
  ): Promise<Value> {
    const starting = this.environment.getGenerators(target);
    if ('url' in target) return use(await starting);
    await using fleet: Fleet = this.environment.createFleet(target, topology, setup);
    try {
      const beganMs = performance.now();
      const [started, startMs] = await Promise.all([starting, fleet.start().then(() => performance.now() - beganMs)]);
      return await use({ ...started, fleet, startMs });
    } catch (error) {
      throw this.signal.aborted ? error : await fleet.explain(error);
    }
  }
}

/** Resolves to what `conclude` makes of the finished run, or to undefined where it was interrupted before anything was written. */
export async function runExperiment<Result>(
  experiment: Experiment,
  options: RunnerOptions,
  conclude: (writer: RunWriter) => Result,
): Promise<Result | undefined> {
  requireUnusedRunDirectory(options.out);
  const { signal } = options;
  const { deadlineMs } = experiment;
  await using environment = new RunEnvironment(options);
  await environment.start(experiment.targets, options.reporter);
  const runner = new ExperimentRunner(experiment, options, environment);
  const finish = (isInterrupted: boolean): Result | undefined => {
    const writer = runner.finish(isInterrupted);
    return writer && conclude(writer);
  };
  const interrupted = (signal.aborted ? Promise.resolve() : once(signal, 'abort')).then(() => sleep(INTERRUPT_GRACE_MS));
  const deadline = deadlineMs === undefined ? [] : [sleep(Math.max(0, deadlineMs - performance.now()), 'deadline', { ref: false })];
  try {
    const outcome = await Promise.race([runner.execute(), interrupted, ...deadline]);
    if (outcome === 'deadline' && !runner.hasScenario)
      throw new ExitError(
        '--budget ended during the preflight calls, so nothing was measured. Raise --budget, or lower --timeout.',
        EXIT.inconclusive,
      );
    if (outcome === 'deadline') runner.writer.journal.dropUnfinishedPhase();
  } catch (error) {
    if (signal.aborted) return finish(true);
    finish(true);
    throw error;
  }
  return finish(signal.aborted);
}
