// One list of credentials for a run. Generators get the CLI's, and tell it of those that they learn.
// Text is masked where it leaves the program: the terminal, --json, and the run directory with its logs.

import { parseLosslessJson, stringifyValue } from './exact-json.ts';
import { maskSecrets, SecretList } from './secret-list.ts';

const SECRET_NAME = /token|secret|passw|credential|authorization|cookie|(api|access|private)[-_]?key|[-_]key$|^(key|auth|pass|pat)$/i;
/** At least 20 token characters, including both letters and digits. */
const isKeyLike = (value: string): boolean => /^[\w.~+/=-]{20,}$/.test(value) && /\d/.test(value) && /[a-z]/i.test(value);

/** Patterns for secrets that were never registered. Each runs in linear time. */
const SECRET_PATTERNS = [
  /(?<=:\/\/[^\s/:@]{0,200}:)[^\s/@]{1,500}(?=@)/g,
  /(?<=\bBearer(?: |%20))(?![\w-]+=")[\w.~+/-]{8,}=*/gi,
  /(?<![\w.%+-])[\w.%+-]{1,64}@(?:[a-z\d-]{1,63}\.){1,5}[a-z]{2,24}\b(?!:\d)/gi,
  /(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w-]+/g,
  /(?<=\bmcp-session-id["']?[:=] ?["']?)(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{8,}=*/gi,
];

/** A long run sees unboundedly many sessions, so only the most recent secrets are kept: between this count and twice this count. */
const RUNTIME_SECRET_LIMIT = 100_000;
const EXCERPT_LENGTH = 400;
/** Redaction extends this many characters past the truncation point, which could otherwise split a secret. */
const TRUNCATION_MARGIN = 20_000;
/** The program's own identifiers. Masking a credential that is an ordinary word must not break them. */
const IDENTIFIER_KEYS = new Set(
  'run arm name id protocol routing kind purpose verdict status tags dir path files runtime balancer server thresholds threshold tool group unit metric'.split(
    ' ',
  ),
);

const configuredSecrets = new SecretList();
let [previousRuntimeSecrets, runtimeSecrets] = [new SecretList(), new SecretList()];
/** Tool names and thresholds, which every output shows. */
const publicNames: string[] = [];
/** The workload's arguments and data rows. The list is built on first use, since a data file can be large. */
let privateData: { values: object; list?: SecretList } = { values: {} };
let onRuntimeSecret = (_value: string): void => {};

const getEncodings = (value: string): string[] => [value, encodeURIComponent(value.toWellFormed()), JSON.stringify(value).slice(1, -1)];

/** Makes `redactText` mask `value`, including its URL-encoded and JSON-escaped forms. */
export function registerSecret(value: string): void {
  if (publicNames.some((name) => name.includes(value))) return;
  for (const variant of getEncodings(value)) configuredSecrets.add(variant);
}

/** A header or an argument that equals a part of one of these is no secret, and masking it would garble them. */
export function registerPublicNames(names: string[]): void {
  publicNames.push(...names);
  for (const value of configuredSecrets.values)
    if (names.some((name) => name.includes(value))) for (const variant of getEncodings(value)) configuredSecrets.delete(variant);
}

/** From now on `redactLogLine` hides every string and number in `values`. */
export function registerPrivateData(values: object): void {
  privateData = { values };
}

function getPrivateDataList(): SecretList {
  if (privateData.list) return privateData.list;
  const list = new SecretList();
  visitStringValues(privateData.values, (value) => {
    if (!publicNames.some((name) => name.includes(value)))
      for (const variant of /^\w*$/.test(value) ? [value] : getEncodings(value)) list.add(variant);
  });
  privateData.list = list;
  return list;
}

/** A service may log the arguments of any call. */
export const redactLogLine = (line: string, length: number): string =>
  maskSecrets(redactAndTruncate(line, length + TRUNCATION_MARGIN), [getPrivateDataList()]).slice(0, length);

/** Hides a call's own arguments in what the server said about it. `members` is the JSON of its params, without the braces. */
export function maskArguments(text: string, members: string): string {
  if (!members.includes('"arguments":{"') && !members.includes('"inputResponses":')) return text;
  const { arguments: args, inputResponses } = parseLosslessJson(`{${members}}`);
  const forms: string[] = [];
  visitStringValues([args, Object.values(inputResponses ?? {}).map((response) => Object(response).content)], (value) => {
    // Three digits may be an HTTP status.
    if (value.length >= (/^\d+$/.test(value) ? 4 : 3)) forms.push(...getEncodings(value));
  });
  const isWordCharacter = (character = ''): boolean => /[\p{L}\d]/u.test(character);
  return forms
    .sort((a, b) => b.length - a.length)
    .reduce(
      (masked, variant) =>
        masked.replaceAll(variant, (found, index: number) =>
          isWordCharacter(masked[index - 1]) || isWordCharacter(masked[index + found.length]) ? found : '***',
        ),
      text,
    );
}

/** The same for what a server hands out: a token, a cookie or a session id. */
export function registerRuntimeSecret(value: string): void {
  if (runtimeSecrets.size >= RUNTIME_SECRET_LIMIT) [previousRuntimeSecrets, runtimeSecrets] = [runtimeSecrets, new SecretList()];
  for (const variant of getEncodings(value)) runtimeSecrets.add(variant);
  onRuntimeSecret(value);
}

export const getConfiguredSecrets = (): string[] => configuredSecrets.values;

export function setRuntimeSecretListener(listener: (value: string) => void): void {
  onRuntimeSecret = listener;
}

/** Any header may be a credential, so all but the ones that HTTP and MCP define are treated as such. */
export function registerHeaderSecret(name: string, value: string): void {
  if (/^(host|origin|accept.*|content-type|user-agent|mcp-protocol-version)$/i.test(name)) return;
  const cookieValues = value.split(';').map((pair) => pair.replace(/^[^=]*=/, ''));
  for (const part of [value, value.replace(/^\w+ +/, ''), ...cookieValues]) registerSecret(part);
}

function visitStringValues(values: object, visit: (value: string, hasSecretName: boolean) => void, isInsideSecret = false): void {
  for (const [name, value] of Object.entries(values)) {
    const hasSecretName = isInsideSecret || SECRET_NAME.test(name);
    if (typeof value === 'object' && value !== null) visitStringValues(value, visit, hasSecretName);
    else if (typeof value === 'string' || typeof value === 'number') visit(stringifyValue(value), hasSecretName);
  }
}

/** Registers values whose key is a name such as `token` or `api_key`. */
export const registerNamedSecrets = (values: object): void =>
  visitStringValues(values, (value, hasSecretName) => hasSecretName && registerSecret(value));

/** For user input: also registers values that look like API keys, regardless of their key name. */
export const registerLikelySecrets = (values: object): void =>
  visitStringValues(values, (value, hasSecretName) => (hasSecretName || isKeyLike(value)) && registerSecret(value));

/** Finds `API_KEY=value` and `--token value` in a shell command. */
export function registerCommandSecrets(command: string): void {
  for (const [, name = '', ...values] of command.matchAll(/(?<![\w-])-*([\w-]+)(?=[= ]+(?:"([^"]*)"|'([^']*)'|([^\s;&|]+)))/g)) {
    const value = values.find(Boolean) ?? '';
    const isPath = /^\.{0,2}\//.test(value);
    (isPath ? registerNamedSecrets : registerLikelySecrets)({ [name]: value });
  }
}

/** Such as `v1`, `sse` or `my-server`. */
const isRouteSegment = (segment: string): boolean =>
  segment.length < 8 || (segment.length < 20 && /^\.?[a-z]+\d{0,2}([-_.][a-z]+\d{0,2})*$/.test(segment));

/** Some hosts put the key in the query, or in a segment of the path. */
export function registerUrlSecrets(url: URL): void {
  const keySegments = url.pathname.split('/').filter((segment) => !isRouteSegment(segment));
  for (const value of [url.username, url.password, ...url.searchParams.values(), ...keySegments]) registerSecret(value);
}

export const redactText = (text: string): string =>
  SECRET_PATTERNS.reduce(
    (masked, variant) => masked.replace(variant, '***'),
    maskSecrets(text, [configuredSecrets, runtimeSecrets, previousRuntimeSecrets]),
  );

const redactAndTruncate = (text: string, length: number): string => redactText(text.slice(0, length + TRUNCATION_MARGIN)).slice(0, length);

/** Redacts and truncates server-provided text so that it can be saved. */
export const createExcerpt = (text: string): string =>
  redactAndTruncate(text, TRUNCATION_MARGIN).replace(/\s+/g, ' ').trim().slice(0, EXCERPT_LENGTH);

/** Returns a copy of JSON `data` with its strings redacted. */
export function redactData<Data>(data: Data): Data {
  if (typeof data === 'string') return redactText(data) as Data;
  if (typeof data !== 'object' || data === null) return data;
  if (Array.isArray(data)) return data.map(redactData) as Data;
  const entries = Object.entries(data).map(([key, value]) => [key, IDENTIFIER_KEYS.has(key) ? value : redactData(value)]);
  return Object.fromEntries(entries);
}

/** A URL that is safe to show: no user, password or query. */
export function redactUrl(url: string): string {
  const { origin, pathname } = new URL(url);
  return redactText(origin + pathname.replace(/[^/]+/g, (segment) => (isRouteSegment(segment) ? segment : '***')));
}
