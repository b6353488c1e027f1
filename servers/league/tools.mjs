// What every subject's two tools do. A subject in another language does the same.
import { setTimeout as sleep } from 'node:timers/promises';

export const add = ({ a, b }) => String(a + b);

/** As a call to a database: 10 ms of waiting, and 1,000 bytes of text. */
export async function lookup({ key }) {
  await sleep(10);
  return key.padEnd(1000, '.');
}

export const asResult = (text) => ({ content: [{ type: 'text', text }] });

export const address = { host: '127.0.0.1', port: Number(process.env.PORT) };
