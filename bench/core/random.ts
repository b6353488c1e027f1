/** Uniform in [0, 1). */
export type Random = () => number;

/** A Weyl sequence through MurmurHash3's finaliser. The seed is mixed first, so that adjacent seeds are uncorrelated. */
export function createSeededRandom(seed: number): Random {
  const mixBits = (value: number): number => {
    let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return bits ^ (bits >>> 16);
  };
  let state = mixBits(seed + 1);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    return (mixBits(state) >>> 0) / 2 ** 32;
  };
}

export const shuffleItems = <Item>(items: Item[], random: Random): Item[] =>
  items
    .map((item) => ({ item, key: random() }))
    .sort((a, b) => a.key - b.key)
    .map(({ item }) => item);
