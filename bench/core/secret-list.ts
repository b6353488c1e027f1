const MASK = '***';
/** Masking shorter values would corrupt ordinary text. */
const MIN_LENGTH = 6;

/** Values to mask. Masking time is proportional to the text length and independent of the number of values. */
export class SecretList {
  readonly #values = new Set<string>();
  /** Maps a MIN_LENGTH prefix to the lengths of the values that have it, longest first. */
  readonly #lengthsByPrefix = new Map<string, number[]>();

  get values(): string[] {
    return [...this.#values];
  }

  get size(): number {
    return this.#values.size;
  }

  delete(value: string): void {
    this.#values.delete(value);
  }

  add(value: string): void {
    if (value.length < MIN_LENGTH) return;
    this.#values.add(value);
    const prefix = value.slice(0, MIN_LENGTH);
    const lengths = this.#lengthsByPrefix.get(prefix) ?? [];
    if (lengths.includes(value.length)) return;
    this.#lengthsByPrefix.set(
      prefix,
      [...lengths, value.length].sort((a, b) => b - a),
    );
  }

  /** Returns the length of the longest value that starts at `offset` in `text`, or 0. */
  getMatchLength(text: string, offset: number): number {
    const lengths = this.#lengthsByPrefix.get(text.slice(offset, offset + MIN_LENGTH));
    return lengths?.find((length) => this.#values.has(text.slice(offset, offset + length))) ?? 0;
  }
}

/** Values that overlap in the text become one mask. */
export function maskSecrets(text: string, lists: SecretList[]): string {
  const nonEmptyLists = lists.filter(({ size }) => size > 0);
  let masked = '';
  let copiedLength = 0;
  for (let offset = 0; offset <= text.length - MIN_LENGTH; offset++) {
    for (const list of nonEmptyLists) {
      const length = list.getMatchLength(text, offset);
      if (length === 0) continue;
      if (offset >= copiedLength) masked += text.slice(copiedLength, offset) + MASK;
      copiedLength = Math.max(copiedLength, offset + length);
    }
  }
  return masked + text.slice(copiedLength);
}
