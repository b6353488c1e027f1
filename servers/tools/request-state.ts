import { createHash, randomBytes } from 'node:crypto';
import { createRequestStateCodec, type RequestStateCodec, type ServerContext } from '@modelcontextprotocol/server';
import { EncryptJWT, jwtDecrypt } from 'jose';
import type { ResolvedServerSettings } from '../settings.ts';

const getBindingKey = (context?: ServerContext): string => `${context?.mcpReq.method}\0${context?.http?.authInfo?.clientId ?? 'anonymous'}`;

/** The SDK only signs, which leaves the state readable. This one also encrypts it (JWE, AES-256-GCM). */
async function createAeadCodec<State>(secret: string, ttlSeconds: number): Promise<RequestStateCodec<State>> {
  const keyBytes = createHash('sha256').update(secret).digest();
  const key = await crypto.subtle.importKey('raw', keyBytes, 'AES-GCM', false, ['encrypt', 'decrypt']);
  return {
    mint: (state, context) =>
      new EncryptJWT({ state })
        .setProtectedHeader({ alg: 'dir', enc: 'A256GCM' })
        .setSubject(getBindingKey(context))
        .setExpirationTime(`${ttlSeconds}s`)
        .encrypt(key),
    verify: async (token, context) => (await jwtDecrypt(token, key, { subject: getBindingKey(context) })).payload.state as State,
  };
}

/** Signs or encrypts with the first key and verifies with any of them, so that a key can be rotated. */
export async function createKeyRingCodec<State>(settings: ResolvedServerSettings['requestState']): Promise<RequestStateCodec<State>> {
  const { seal, ttlSeconds, keys } = settings;
  const createCodec = async (key: string): Promise<RequestStateCodec<State>> =>
    seal === 'aead' ? createAeadCodec(key, ttlSeconds) : createRequestStateCodec({ key, ttlSeconds, bind: getBindingKey });
  const current = await createCodec(keys[0] ?? randomBytes(32).toString('hex'));
  const others = await Promise.all(keys.slice(1).map(createCodec));
  return {
    mint: (state, context) => current.mint(state, context),
    verify: (token, context) =>
      others.reduce((previousAttempt, codec) => previousAttempt.catch(() => codec.verify(token, context)), current.verify(token, context)),
  };
}
