// The rules for `x-mcp-header` in a tool's inputSchema. A client must drop a tool that breaks one.
import type { Json } from '../http/exchange.ts';
import { isHeaderName } from '../mcp/wire.ts';

const ANNOTATION = 'x-mcp-header';
const HEADER_TYPES = ['string', 'integer', 'boolean'];
/** They hold instances, and not schemas. */
const DATA_KEYWORDS = ['default', 'const', 'enum', 'examples'];
/** Their keys are names that the author chose. */
const SCHEMA_MAP_KEYWORDS = ['properties', 'patternProperties', 'dependentSchemas', '$defs', 'definitions'];

interface AnnotatedSchema {
  path: string[];
  schema: Json;
  isReachedByProperties: boolean;
}

function findAnnotatedSchemas(schema: Json, path: string[] = [], isReachedByProperties = true): AnnotatedSchema[] {
  if (typeof schema !== 'object' || schema === null) return [];
  const nested = Object.entries<Json>(schema).flatMap(([keyword, value]) => {
    if (DATA_KEYWORDS.includes(keyword)) return [];
    if (!SCHEMA_MAP_KEYWORDS.includes(keyword)) return findAnnotatedSchemas(value, [...path, keyword], false);
    return Object.entries(value ?? {}).flatMap(([name, child]) =>
      findAnnotatedSchemas(child, [...path, name], isReachedByProperties && keyword === 'properties'),
    );
  });
  return ANNOTATION in schema ? [{ path, schema, isReachedByProperties: isReachedByProperties && path.length > 0 }, ...nested] : nested;
}

export function findAnnotationErrors(inputSchema: Json): string[] {
  const annotated = findAnnotatedSchemas(inputSchema);
  const headerNames = annotated.map(({ schema }) => String(schema[ANNOTATION]).toLowerCase());
  return annotated.flatMap(({ path, schema, isReachedByProperties }, index) => {
    const subject = `${ANNOTATION} at ${path.join('.') || 'the root'}`;
    if (!isReachedByProperties) return `${subject} is not on a plain property`;
    if (typeof schema[ANNOTATION] !== 'string' || !isHeaderName(schema[ANNOTATION])) return `${subject} is not a valid header name`;
    if (!HEADER_TYPES.includes(schema.type))
      return `${subject} annotates a property of the unsupported type ${JSON.stringify(schema.type ?? null)}`;
    return headerNames.indexOf(headerNames[index] as string) < index ? `${subject} repeats a header name` : [];
  });
}
