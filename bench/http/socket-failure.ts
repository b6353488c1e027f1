import { getErrorMessage } from '../core/errors.ts';
import type { GeneratorLimit } from '../core/problem.ts';
import type { Failure } from './exchange.ts';

type SocketError = NodeJS.ErrnoException & { address?: string; errors?: SocketError[] };

const LIMIT_BY_ERROR_CODE: Record<string, GeneratorLimit> = {
  EMFILE: 'open-files',
  ENFILE: 'open-files',
  EADDRNOTAVAIL: 'local-ports',
  EADDRINUSE: 'local-ports',
  ENOBUFS: 'memory',
  ENOMEM: 'memory',
};

/** A host without IPv6 reports this for every IPv6 address, regardless of the outcome of the other attempts. */
const isIpv6Unavailable = ({ code, address }: SocketError): boolean => code === 'EADDRNOTAVAIL' && address?.includes(':') === true;

/** Distinguishes local resource exhaustion from network and server failures. */
export function classifySocketError(error: SocketError): Failure {
  const attempts = error.errors?.filter((attempt) => !isIpv6Unavailable(attempt)) ?? [error];
  const localError = attempts.find(({ code = '' }) => Object.hasOwn(LIMIT_BY_ERROR_CODE, code));
  if (localError) return { kind: 'unsent', limit: LIMIT_BY_ERROR_CODE[localError.code as string], detail: getErrorMessage(localError) };
  return { kind: 'network', detail: getErrorMessage(attempts[0] ?? error) };
}
