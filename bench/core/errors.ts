export const EXIT = { ok: 0, failed: 1, usage: 2, inconclusive: 3, couldNotRun: 4, interrupted: 130 } as const;

/** A user-facing error: it is printed without a stack trace and sets the exit code. */
export class ExitError extends Error {
  constructor(
    message: string,
    readonly exitCode: number,
  ) {
    super(message);
  }
}

/** An unplanned event occurred, or a planned fault did not take effect. The trial is discarded and the run continues. */
export class InvalidTrialError extends ExitError {
  constructor(message: string) {
    super(message, EXIT.inconclusive);
  }
}

export const createUsageError = (message: string): ExitError => new ExitError(message, EXIT.usage);

export const createRunError = (message: string): ExitError => new ExitError(message, EXIT.couldNotRun);

export const getErrorMessage = (error: unknown): string =>
  error instanceof Error ? error.message || String((error as NodeJS.ErrnoException).code) : String(error);
