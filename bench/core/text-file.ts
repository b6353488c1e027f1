import { readFileSync, statSync } from 'node:fs';
import { createUsageError, getErrorMessage } from './errors.ts';

/** Reads a user-supplied UTF-8 file and strips its byte order mark. */
export function readTextFile(path: string, maxMegabytes: number): string {
  let bytes: Buffer;
  try {
    if (statSync(path).size > maxMegabytes * 1e6) throw new Error(`its size is over the limit of ${maxMegabytes} MB`);
    bytes = readFileSync(path);
  } catch (error) {
    throw createUsageError(`${path} cannot be read: ${getErrorMessage(error)}. Check the path and the file.`);
  }
  try {
    if (!bytes.includes(0)) return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    // Reported below.
  }
  throw createUsageError(`${path} is not UTF-8 text: it may be UTF-16, a legacy encoding or a binary file. Save it as UTF-8.`);
}
