/** Returns undefined if `text` is not valid JSON. */
// biome-ignore lint/suspicious/noExplicitAny: as with JSON.parse, the caller declares the expected type
export function parseJson(text: string): any {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
