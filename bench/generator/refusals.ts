// Detects refusals that a tool returns as ordinary results, with no `isError`.

const REFUSAL_PATTERN =
  /\b(?:429|50[234]|too many \w+|rate.?limit\w*|limit (?:reached|exceeded)|quota|throttl\w+|overloaded|busy|unavailable|try again|retry later|exhausted|at capacity)\b/gi;
const ERROR_PATTERN = /\b(?:\w*error|\w*exception|failed|failure|refused|rejected|denied|locked|timed out|timeout)\b/gi;
const MAX_REFUSAL_LENGTH = 500;
/** A refusal skips the tool's work, so it takes under this share of the time of the fastest normal result. */
const MAX_LATENCY_SHARE = 0.25;
const MIN_LATENCY_DIFFERENCE_MS = 3;
/** The minimum of more samples would keep falling with the length of the run. */
const NORMAL_SAMPLE_COUNT = 64;

/** What the preflight call showed of a tool's normal results. */
export interface ResultBaseline {
  latencyMs: number;
  errorPhrases: string[];
}

const findPhrases = (text: string, pattern: RegExp): string[] => text.slice(0, MAX_REFUSAL_LENGTH).match(pattern) ?? [];

export const findErrorPhrases = (text: string): string[] => [...findPhrases(text, ERROR_PATTERN), ...findPhrases(text, REFUSAL_PATTERN)];

/** Flags a result that is short, much faster than any normal one, and has an error phrase that the preflight result lacked. */
export class RefusalDetector {
  #normalCount = 0;
  #minNormalMs: number;

  constructor(private readonly baseline: ResultBaseline) {
    this.#minNormalMs = baseline.latencyMs;
  }

  #isFast(latencyMs: number): boolean {
    return latencyMs < MAX_LATENCY_SHARE * this.#minNormalMs && latencyMs < this.#minNormalMs - MIN_LATENCY_DIFFERENCE_MS;
  }

  /** False for nearly every call, which then costs no text processing. */
  needsText(latencyMs: number): boolean {
    return this.#normalCount < NORMAL_SAMPLE_COUNT || this.#isFast(latencyMs);
  }

  /** Returns the matched phrases of a refusal. The rest of a result is the user's data, and is never kept. */
  findRefusal(text: string, latencyMs: number): string[] | undefined {
    const isNew = (phrase: string): boolean => !this.baseline.errorPhrases.includes(phrase);
    const phrases = text.length > MAX_REFUSAL_LENGTH ? [] : findErrorPhrases(text).filter(isNew);
    if (phrases.length === 0) {
      if (this.#normalCount++ < NORMAL_SAMPLE_COUNT) this.#minNormalMs = Math.min(this.#minNormalMs, latencyMs);
      return undefined;
    }
    // The preflight call may have been a cold start, so its latency alone is weak evidence.
    const hasEvidence = this.#normalCount > 0 || (this.baseline.errorPhrases.length === 0 && findPhrases(text, REFUSAL_PATTERN).length > 0);
    return hasEvidence && this.#isFast(latencyMs) ? phrases : undefined;
  }
}

const detectors = new Map<string, RefusalDetector>();

/** A detector outlives its load phase, so that what it learned at light load applies at saturation. */
export const getRefusalDetector = (stepName: string, baseline: ResultBaseline): RefusalDetector =>
  detectors.getOrInsertComputed(`${baseline.latencyMs} ${stepName}`, () => new RefusalDetector(baseline));
