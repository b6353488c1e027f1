import { expect, test } from 'vitest';
import { warmUpUntilSteadyState } from './warm-up.ts';

/** A fake server that responds at each of `ratesPerSec` in order, and then repeats the last. */
function createFakeServer(...ratesPerSec) {
  const sent = [];
  const send = async (durationMs) => {
    sent.push(ratesPerSec[sent.length] ?? ratesPerSec.at(-1));
    return { concurrency: 1, durationMs, drainMs: {}, counts: { ok: (sent.at(-1) * durationMs) / 1000 } };
  };
  return { send, sent };
}

test('the warm-up continues past a temporary drop, until the rate stops rising', async () => {
  const { send, sent } = createFakeServer(1000, 2000, 1800, 3000, 4000);
  expect(await warmUpUntilSteadyState(send)).toBe(4000);
  expect(sent).toHaveLength(8);
});
