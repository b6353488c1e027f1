import { replicaState } from '../replica.ts';

interface Job {
  arrivedMs: number;
  durationMs: number;
  done(): void;
  timer?: NodeJS.Timeout;
}

/** A backend with a connection pool: FIFO, with a saturation throughput of `slots` / mean service time. */
export class SlotPool {
  #freeSlotCount: number;
  readonly #waiting = new Set<Job>();

  constructor(slots: number) {
    this.#freeSlotCount = slots;
  }

  /** `onCancel` receives a function that cancels the job, whether queued or running. */
  run(durationMs: number, onCancel?: (cancel: () => void) => void): Promise<void> {
    return new Promise((done) => {
      const job: Job = { arrivedMs: performance.now(), durationMs, done };
      onCancel?.(() => {
        if (this.#waiting.delete(job)) done();
        else if (job.timer) this.#finishJob(job, performance.now());
      });
      if (this.#freeSlotCount === 0) return void this.#waiting.add(job);
      this.#freeSlotCount--;
      this.#startJob(job, job.arrivedMs);
    });
  }

  /** End times are computed from the schedule, so a late timer delays one reply and not the whole queue. */
  #startJob(job: Job, slotFreeMs: number): void {
    replicaState.jobsStarted++;
    const endMs = Math.max(slotFreeMs, job.arrivedMs) + job.durationMs;
    job.timer = setTimeout(() => this.#finishJob(job, endMs), Math.max(0, Math.round(endMs - performance.now())));
  }

  #finishJob(job: Job, endMs: number): void {
    clearTimeout(job.timer);
    job.timer = undefined;
    job.done();
    const [next] = this.#waiting;
    if (next && this.#waiting.delete(next)) this.#startJob(next, endMs);
    else this.#freeSlotCount++;
  }
}
