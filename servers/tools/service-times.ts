import type { ResolvedServerSettings } from '../settings.ts';

const SIGMA = 0.6;
const LONG_TAIL = { share: 0.05, times: 20 };

/** Mulberry32. Each replica has its own stream, so that slow calls are not correlated across replicas. */
function createSeededRandom(seed: number, name: string): () => number {
  let state = [...name].reduce((hash, character) => Math.imul(hash, 31) + character.charCodeAt(0), Math.imul(seed, 0x9e3779b9));
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let bits = Math.imul(state ^ (state >>> 15), state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** Returns a sampler of per-call multipliers for a tool's mean service time. Their mean is 1. */
export function createTimeFactorSampler(
  { toolTimes, seed }: Pick<ResolvedServerSettings, 'toolTimes' | 'seed'>,
  replicaName: string,
): () => number {
  const random = createSeededRandom(seed, replicaName);
  const sampleNormal = (): number => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  return {
    constant: () => 1,
    'log-normal': () => Math.exp(SIGMA * sampleNormal() - SIGMA ** 2 / 2),
    'long-tailed': () => (random() < LONG_TAIL.share ? LONG_TAIL.times : 1) / (1 + LONG_TAIL.share * (LONG_TAIL.times - 1)),
  }[toolTimes];
}
