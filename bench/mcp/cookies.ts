import { CookieJar } from 'tough-cookie';
import { registerRuntimeSecret } from '../core/secrets.ts';

/** Reading the cookie jar is slow, so the header is cached for this long, or until a cookie changes. */
const HEADER_CACHE_TTL_MS = 1000;

/** A shorter value is masked only as `name=value`, because alone it may be an ordinary word. */
const MIN_SECRET_VALUE_LENGTH = 12;

/** Responses with identical headers share one array, so most are already registered. */
const registeredLists = new WeakSet<string[]>();

export function registerCookieSecrets(setCookies: string[]): void {
  if (registeredLists.has(setCookies)) return;
  registeredLists.add(setCookies);
  for (const cookie of setCookies) {
    const [pair = ''] = cookie.split(';');
    const value = pair.slice(pair.indexOf('=') + 1);
    registerRuntimeSecret(value.length >= MIN_SECRET_VALUE_LENGTH ? value : pair);
  }
}

/** One client's cookies. */
export class CookieStore {
  readonly #jar = new CookieJar(undefined, { rejectPublicSuffixes: false, looseMode: true });
  #lastSet = '';
  #line = '';
  #staleAtMs = 0;

  constructor(private readonly url: string) {}

  storeCookies(setCookies: string[]): void {
    const joined = setCookies.join('\n');
    if (joined === this.#lastSet && performance.now() < this.#staleAtMs) return;
    this.#lastSet = joined;
    for (const cookie of setCookies) this.#jar.setCookieSync(cookie, this.url, { ignoreError: true });
    this.#staleAtMs = 0;
  }

  getHeaderLine(): string {
    if (performance.now() >= this.#staleAtMs) {
      const cookies = this.#jar.getCookieStringSync(this.url);
      this.#line = cookies && `cookie: ${cookies}\r\n`;
      this.#staleAtMs = performance.now() + HEADER_CACHE_TTL_MS;
    }
    return this.#line;
  }
}
