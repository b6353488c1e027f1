import type { Phase } from '../core/records.ts';
import { AUDIENCE } from '../fleet/topology.ts';
import type { LoadSpec } from '../generator/spec.ts';
import { mergeLoadOptions } from '../generator/spec.ts';
import type { ProtocolEra } from '../mcp/detect.ts';
import { failedCalls } from '../metrics/calls.ts';
import { usesSequence } from '../workload/template.ts';
import { type DataCursor, getRowOffsets } from './data-cursor.ts';
import type { ArmLoad, ArmLoadOverrides, TrialContext, TrialPlan } from './experiment.ts';
import type { PhaseContext } from './phase.ts';
import { measurePhase } from './phase.ts';
import type { ConnectionOptions } from './setup.ts';

export interface TrialResources extends Pick<PhaseContext, 'generators' | 'journal' | 'fleet' | 'serverHost' | 'signal'> {
  /** What may be sent to the generators. */
  access: ConnectionOptions;
  seed: number;
  replicaHeader?: string;
  dataCursor: DataCursor;
  roundKey: string;
}

/** Each phase of a trial gets arrivals of its own, or a search would repeat one sample of them. */
const getPhaseSeed = (seed: number, phaseIndex: number): number => seed + 1_000_003 * phaseIndex;

function createLoadSpec(load: ArmLoad, { target, topology }: TrialPlan, { fleet, access, replicaHeader }: TrialResources): LoadSpec {
  const { preflight } = target;
  const { tokenAlgorithm: alg } = load;
  const oauth = alg && { tokenUrl: `http://${fleet?.issuer?.loadAddress}/token`, form: { alg, resource: AUDIENCE } };
  // The preflight may have been redirected.
  const redirected = preflight && new URL(preflight.url);
  const url = fleet ? new URL(redirected ? redirected.pathname + redirected.search : '', fleet.url).href : (redirected as URL).href;
  return {
    ...load,
    cookies: load.cookies ?? (fleet?.topology.routing === 'cookie' || access.cookies),
    target: { ...access, url, ...(oauth && { oauth }) },
    listing: preflight?.listing,
    baselines: { ...preflight?.baselines, ...load.baselines },
    era:
      load.era ?? (topology ? (topology.protocol === 'sessionless' ? 'session' : topology.protocol) : (preflight?.eras[0] as ProtocolEra)),
    replicaHeader,
    seed: 0,
  };
}

/** Appends each phase to `phases` as it ends. */
export function createTrialContext(plan: TrialPlan, resources: TrialResources, phases: Phase[]): Omit<TrialContext, 'repeat' | 'startMs'> {
  const { generators, journal, fleet, serverHost, seed, dataCursor } = resources;
  const signal = fleet ? AbortSignal.any([resources.signal, fleet.signal]) : resources.signal;
  const rowPosition = dataCursor.beginTrial(resources.roundKey);
  const createSpec = (changes: ArmLoadOverrides, isMeasured: boolean, phaseIndex = phases.length): LoadSpec => ({
    ...createLoadSpec(mergeLoadOptions(plan.load, changes), plan, resources),
    seed: getPhaseSeed(seed, phaseIndex),
    rowOffsets: getRowOffsets(rowPosition, isMeasured),
  });
  return {
    fleet,
    signal,
    getUsedRowCount: () => dataCursor.usedRowCount,
    localSpec: serverHost === 'elsewhere' ? undefined : createSpec({}, false),
    async send(changes) {
      const spec = createSpec(changes, false);
      const sent = await generators.run(spec, { signal });
      if (usesSequence(spec.workload.mix)) dataCursor.advance(rowPosition, sent, false);
      return sent.load;
    },
    async measure(name, changes = {}, options = {}) {
      const spec = createSpec(changes, true, options.sharesArrivals ? 0 : undefined);
      const phaseSignal = AbortSignal.any([signal, ...(options.stopSignal ? [options.stopSignal] : [])]);
      const phaseContext = { generators, journal, fleet, serverHost, signal: phaseSignal };
      const { phase, arrivalCounts } = await measurePhase(phaseContext, name, spec, { purpose: plan.purpose, ...options });
      if (usesSequence(spec.workload.mix)) dataCursor.advance(rowPosition, arrivalCounts, true);
      // Calls that fail to the very end may be the first sign of a service that has just exited.
      if (phase.load.slices.slice(-2).some((slice) => failedCalls(slice) > 0)) await fleet?.waitForExitEvent();
      fleet?.signal.throwIfAborted();
      // An interrupted phase is a shorter one. But it may lack the cost of its faults.
      if (signal.aborted && options.faults?.length) phase.problems.push({ kind: 'cut-short' });
      phases.push(phase);
      journal.addPhase(phase);
      signal.throwIfAborted();
      return phase;
    },
  };
}
