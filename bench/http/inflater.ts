import type { Transform } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { InvalidResponseError } from './head.ts';

/** Decompresses a body. `onError` receives decompression errors and any error that `onBytes` throws. */
export function createDecompressor(encoding: string, onBytes: (bytes: Buffer) => void, onError: (error: unknown) => void): Transform {
  if (!/^(x-gzip|gzip|deflate|br)$/.test(encoding))
    throw new InvalidResponseError(`the response has the unsupported Content-Encoding ${encoding}`);
  return (encoding === 'br' ? createBrotliDecompress : createUnzip)({ chunkSize: 256 * 1024 })
    .on('error', (error) => onError(new InvalidResponseError(`the response cannot be decompressed: ${error.message}`)))
    .on('data', (bytes: Buffer) => {
      try {
        onBytes(bytes);
      } catch (error) {
        onError(error);
      }
    });
}
