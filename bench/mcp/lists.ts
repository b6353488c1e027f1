import type { Json } from '../http/exchange.ts';
import type { McpClient } from './client.ts';
import { retryProbe } from './probe-retry.ts';
import { createRequest, findParamHeaders, type ParamHeader } from './wire.ts';

export const MAX_PAGES = 100;

/** The `tools/list` metadata of the tools that the workload calls. */
export type ToolListing = Record<string, { paramHeaders: ParamHeader[]; outputSchema?: Json; isReadOnly?: boolean }>;

/** An empty string is a valid cursor. A cursor equal to `currentCursor` ends pagination. */
export const getNextCursor = ({ nextCursor }: Json, currentCursor?: unknown): string | undefined =>
  typeof nextCursor === 'string' && nextCursor !== currentCursor ? nextCursor : undefined;

/** Fetches every page of a list. Resolves to undefined if a request fails or the list exceeds MAX_PAGES. */
export async function fetchAllPages(client: McpClient, kind: 'tools' | 'prompts'): Promise<Json[] | undefined> {
  const items: Json[] = [];
  let cursor: string | undefined;
  for (let page = 0; page < MAX_PAGES; page++) {
    const { result } = await retryProbe(() => client.call(createRequest(`${kind}/list`, { cursor })));
    if (!Array.isArray(result?.[kind])) return undefined;
    items.push(...result[kind].filter((item: Json) => typeof item?.name === 'string'));
    cursor = getNextCursor(result, cursor);
    if (cursor === undefined) return items;
  }
  return undefined;
}

export const createToolListing = (tools: Json[], calledTools: (string | undefined)[]): ToolListing =>
  Object.fromEntries(
    tools
      .filter(({ name }) => calledTools.includes(name))
      .map(({ name, inputSchema, outputSchema, annotations }) => [
        name,
        { paramHeaders: findParamHeaders(inputSchema), outputSchema, isReadOnly: annotations?.readOnlyHint === true },
      ]),
  );
