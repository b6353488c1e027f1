import { appendFileSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { getErrorMessage } from '../core/errors.ts';

/** Resolves `path` first: Node's recursive mkdir hangs on a relative path if the working directory was deleted. */
export const createDirectory = (path: string): unknown => mkdirSync(resolve(path), { recursive: true });

/** Replaces the file atomically by rename, so that a full disk or SIGKILL leaves the old file intact. */
export function replaceFile(path: string, contents: string | Uint8Array): void {
  createDirectory(dirname(path));
  try {
    writeFileSync(`${path}.new`, contents);
    renameSync(`${path}.new`, path);
  } finally {
    rmSync(`${path}.new`, { force: true });
  }
}

/** Writes a run's files. The first failure is reported once and disables further writes, which keeps the files consistent. */
export class FileWriter {
  hasFailed = false;

  constructor(private readonly onFailure: (message: string) => void) {}

  replaceFile(path: string, contents: string): void {
    this.#tryWrite(path, () => replaceFile(path, contents));
  }

  appendFile(path: string, text: string): void {
    this.#tryWrite(path, () => {
      createDirectory(dirname(path));
      appendFileSync(path, text);
    });
  }

  removeFile(path: string): void {
    this.#tryWrite(path, () => rmSync(path, { force: true }));
  }

  #tryWrite(path: string, write: () => void): void {
    if (this.hasFailed) return;
    try {
      write();
    } catch (error) {
      this.hasFailed = true;
      const cause = getErrorMessage(error).split(',')[0];
      this.onFailure(
        `${path} cannot be written (${cause}). The run continues unsaved and prints its results. Free disk space, or use another --out.`,
      );
    }
  }
}
