// Validates results against the official client's schemas. Loaded only for a user's server or workload.
import * as schemas from '@modelcontextprotocol/core';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/server/validators/ajv';
import { getErrorMessage } from '../core/errors.ts';
import type { Json } from '../http/exchange.ts';

/** Full schema validation of results that are not plain text uses at most this share of wall time. */
const MAX_VALIDATION_TIME_SHARE = 0.02;

const SCHEMAS: Record<string, { safeParse(value: unknown): { error?: { issues: { path: PropertyKey[]; message: string }[] } } }> = {
  'tools/call': schemas.CallToolResultSchema,
  'tools/list': schemas.ListToolsResultSchema,
  'prompts/get': schemas.GetPromptResultSchema,
  'prompts/list': schemas.ListPromptsResultSchema,
  'resources/read': schemas.ReadResourceResultSchema,
  'resources/list': schemas.ListResourcesResultSchema,
  'resources/templates/list': schemas.ListResourceTemplatesResultSchema,
};

/** Returns an error message, or undefined if `result` is valid. */
export type ResultValidator = (result: Json) => string | undefined;

const isPlainText = (item: Json): boolean => item?.type === 'text' && typeof item.text === 'string' && item.annotations === undefined;

function createOutputValidator(outputSchema: Json): ResultValidator {
  try {
    const validate = new AjvJsonSchemaValidator().getValidator(outputSchema);
    return ({ structuredContent }) => {
      if (structuredContent === undefined) return 'the tool has an outputSchema, and the result has no structuredContent';
      const { valid, errorMessage } = validate(structuredContent);
      return valid ? undefined : `structuredContent does not match the tool's outputSchema: ${errorMessage}`;
    };
  } catch (error) {
    return () => `the tool's outputSchema is not valid: ${getErrorMessage(error)}`;
  }
}

/** Plain text and output schemas are cheap and always validated. Other results are sampled until one fails, then always validated. */
export function createResultValidator(method: string, outputSchema: Json): ResultValidator {
  const validateOutput = outputSchema && createOutputValidator(outputSchema);
  let nextSampleMs = 0;
  let hasFailed = false;

  function validateShape(result: Json): string | undefined {
    if (Array.isArray(result.content) && result.content.every(isPlainText)) return undefined;
    const startMs = performance.now();
    if (startMs < nextSampleMs && !hasFailed) return undefined;
    const [issue] = SCHEMAS[method]?.safeParse(result).error?.issues ?? [];
    nextSampleMs = startMs + (performance.now() - startMs) / MAX_VALIDATION_TIME_SHARE;
    hasFailed ||= issue !== undefined;
    return issue && `${issue.path.join('.')}: ${issue.message}`;
  }

  return (result) => validateShape(result) ?? validateOutput?.(result);
}
