import type { Protocol, ScenarioRecord } from '../core/records.ts';
import type { RuntimeRequirement } from '../fleet/runtime.ts';
import { getTopologyRequirements } from '../fleet/topology.ts';
import { INSTALL_HINTS } from '../runner/setup.ts';
import type { Arm, Scenario, Settings } from './scenario.ts';

export interface Availability {
  has(need: RuntimeRequirement): boolean;
  /** Those that --protocol allows and the server speaks. */
  protocols: Protocol[];
  /** Clients speak HTTP/2. */
  http2?: boolean;
  /** From --repeats. */
  repeats?: number;
}

export interface SelectedArm extends Arm {
  trials: number;
}

/** A 2025 server that issues no sessions has the stateless arms' questions to answer. */
const convertToSessionless = (arm: Arm): Arm => ({
  ...arm,
  name: arm.name.replace('stateless', 'sessionless'),
  id: arm.id?.replace('stateless', 'sessionless'),
  topology: { ...arm.topology, protocol: 'sessionless' },
});

function applyRouting(arm: Arm, { comparesRoutings }: Scenario, { routing }: Settings): Arm | [] {
  const { topology } = arm;
  if (!routing || routing === topology.routing) return arm;
  if (comparesRoutings) return [];
  return topology.routing === 'round-robin'
    ? {
        ...arm,
        name: arm.name.replace('round-robin', routing),
        id: arm.id?.replace('round-robin', routing),
        topology: { ...topology, routing },
      }
    : arm;
}

const NO_HTTP2 = 'has no balancer, and the reference server supports only HTTP/1.1: omit --http2';

/** The arms that can run here, and those that cannot, with the reason. */
export function selectArms(scenario: Scenario, settings: Settings, { has, protocols, repeats, http2 }: Availability) {
  const getTrialCount = ({ repeats: [byDefault, full] = [1, 1] }: Arm): number => (settings.full ? full : byDefault);
  const requestedArms = scenario
    .arms(settings)
    .flatMap((arm) => applyRouting(arm, scenario, settings))
    .filter((arm) => getTrialCount(arm) > 0 && (settings.isReference || !arm.referenceOnly));
  const supportedArms = requestedArms.filter(({ topology }) => protocols.includes(topology.protocol));
  const candidates =
    supportedArms.length === 0 && protocols.includes('sessionless') && !settings.isReference
      ? requestedArms.filter(({ topology }) => topology.protocol === 'stateless').map(convertToSessionless)
      : supportedArms;
  const arms: SelectedArm[] = [];
  const leftOut: ScenarioRecord['leftOut'] = [];
  for (const arm of candidates) {
    const missing = getTopologyRequirements(arm.topology).find((need) => !has(need));
    const { redis = false, routing, server } = arm.topology;
    const toolTimes = settings.workload ? undefined : server?.toolTimes;
    const tags = {
      ...arm.tags,
      headline: arm.repeats?.[0] !== 0,
      redis,
      ...(arm.isGated && { gated: true }),
      ...(toolTimes && { toolTimes }),
    };
    if (missing) leftOut.push({ arm: arm.name, reason: INSTALL_HINTS[missing] });
    else if (http2 && settings.isReference && (routing === 'direct' || routing === 'service'))
      leftOut.push({ arm: arm.name, reason: NO_HTTP2 });
    else arms.push({ ...arm, tags, trials: repeats ?? getTrialCount(arm) });
  }
  return { arms, leftOut };
}
