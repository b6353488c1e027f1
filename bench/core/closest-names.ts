import { distance } from 'fastest-levenshtein';

/** Returns the `count` entries of `names` with the smallest edit distance from `name`, closest first. */
export const findClosestNames = (name: string, names: string[], count = 3): string[] =>
  names.toSorted((a, b) => distance(name, a) - distance(name, b)).slice(0, count);
