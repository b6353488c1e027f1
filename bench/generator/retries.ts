import { createSeededRandom, type Random } from '../core/random.ts';
import type { Reply } from '../mcp/client.ts';
import type { RetryPolicy } from './spec.ts';

/** Caps the retry budget, so that a period without failures cannot fund a retry storm. */
const MAX_RETRY_TOKENS = 10;

/** Applies the retry policy for one generator, with a token bucket as the retry budget. */
export class RetryController {
  #tokenCount = MAX_RETRY_TOKENS;
  readonly #random: Random;

  constructor(
    readonly policy: RetryPolicy,
    seed: number,
  ) {
    this.#random = createSeededRandom(seed);
  }

  onCall(): void {
    this.#tokenCount = Math.min(MAX_RETRY_TOKENS, this.#tokenCount + (this.policy.budgetShare ?? 0));
  }

  /** Returns the delay before the next attempt, or undefined if the call must not be retried. */
  getRetryDelayMs({ failure, exchange: { head } }: Reply, retryCount: number): number | undefined {
    const { times, onlyUnanswered, budgetShare, backsOff, pauseMs = 0 } = this.policy;
    const isNetwork = failure?.kind === 'network';
    const isRetryable = onlyUnanswered ? isNetwork && !head : isNetwork || failure?.kind === 'timeout' || (head?.status ?? 0) >= 500;
    if (!isRetryable || retryCount >= times) return undefined;
    if (budgetShare !== undefined) {
      if (this.#tokenCount < 1) return undefined;
      this.#tokenCount--;
    }
    return backsOff ? this.#random() * pauseMs * 2 ** retryCount : pauseMs;
  }
}
