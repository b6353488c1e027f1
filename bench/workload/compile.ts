import { isDeepStrictEqual } from 'node:util';
import { parseLosslessJson, stringifyValue } from '../core/exact-json.ts';
import { getOwnValue } from '../core/lists.ts';
import type { Json } from '../http/exchange.ts';
import type { McpClient } from '../mcp/client.ts';
import type { ToolListing } from '../mcp/lists.ts';
import { fetchAllPages } from '../mcp/lists.ts';
import type { ResultValidator } from '../mcp/validation.ts';
import {
  createMcpKey,
  findParamHeaders,
  formatHeaderLine,
  formatParamHeaders,
  formatRoutingHeaders,
  type ParamHeader,
  type PreparedRequest,
} from '../mcp/wire.ts';
import {
  compileMembersTemplate,
  compileTextTemplate,
  createInitialScope,
  findVariables,
  getValueAtPath,
  renderObject,
  renderTemplate,
  type Template,
  type TemplateScope,
  toJsonNumber,
} from './template.ts';
import { getStepName, type Step, type Workload } from './types.ts';

export interface CompiledStep {
  step: Step;
  name: string;
  /** The member that a result of this method must have. */
  resultMember: string | undefined;
  request(scope: TemplateScope): PreparedRequest;
  /** Lists the tools again after a header mismatch, and resolves to whether that worked. Concurrent calls share one list. */
  refreshHeaders?(client: McpClient): Promise<boolean>;
  answers: Template | undefined;
  validate: ResultValidator | undefined;
  /** Saves variables from the result. Returns an error message if an expectation fails. */
  inspect: ((result: Json, scope: TemplateScope) => string | undefined) | undefined;
}

export interface CompiledConversation {
  name: string | undefined;
  weight: number;
  steps: CompiledStep[];
  /** `steps`, grouped so that steps that start in parallel share a list. */
  turns: CompiledStep[][];
}

function resolveMethod({ tool, prompt, resource, list, method, args }: Step): { method: string; params: object; resultMember?: string } {
  if (method !== undefined) return { method, params: {} };
  if (tool !== undefined) return { method: 'tools/call', params: { name: tool, arguments: args ?? {} } };
  if (prompt !== undefined) return { method: 'prompts/get', params: { name: prompt, arguments: args }, resultMember: 'messages' };
  if (resource !== undefined) return { method: 'resources/read', params: { uri: resource }, resultMember: 'contents' };
  if (!list) return { method: 'server/discover', params: {}, resultMember: 'supportedVersions' };
  return { method: `${list}/list`, params: {}, resultMember: list === 'resources/templates' ? 'resourceTemplates' : list };
}

function createRequestBuilder(step: Step, paramHeaders: ParamHeader[]): CompiledStep['request'] {
  const { method, params } = resolveMethod(step);
  const template = compileMembersTemplate({ ...params, ...step.params });
  const stepHeaders = Object.entries(step.headers ?? {}).map(([name, value]) => ({ name, value: compileTextTemplate(value) }));
  const fixedHeaders = formatRoutingHeaders(method, step.tool ?? step.prompt);
  const hasDynamicHeaders = paramHeaders.length > 0 || step.resource !== undefined;
  const wantsProgress = step.progress === true;

  function buildRequest(scope: TemplateScope): PreparedRequest {
    const members = renderTemplate(template, scope);
    let modernHeaders = fixedHeaders;
    if (hasDynamicHeaders) {
      const sentParams = parseLosslessJson(`{${members}}`);
      modernHeaders =
        formatRoutingHeaders(method, String(sentParams.name ?? sentParams.uri)) + formatParamHeaders(paramHeaders, sentParams.arguments);
    }
    let headers = '';
    for (const { name, value } of stepHeaders) headers += formatHeaderLine(name, renderTemplate(value, scope));
    return { method, members, headers, modernHeaders, wantsProgress };
  }

  if (typeof template !== 'string' || stepHeaders.length > 0) return buildRequest;
  const staticRequest = buildRequest(createInitialScope());
  return () => staticRequest;
}

/** A result is the user's data, so a failure names only the type of a value. */
function describeType(value: unknown): string {
  if (value === undefined || value === null) return value === null ? 'a null' : 'a missing value';
  if (typeof value === 'object') return Array.isArray(value) ? 'an array' : 'an object';
  return `a ${typeof value}`;
}

/** `numeric` names the variables that the conversation sends as numbers. */
function createResultInspector({ expect, save, stopAtInput }: Step, numericVariables: string[]): CompiledStep['inspect'] {
  if (!expect && !save) return undefined;
  const contains = compileTextTemplate(expect?.contains ?? '');
  const equals = compileMembersTemplate(expect?.equals ?? {});
  const containsText = (value: unknown, text: string): boolean =>
    typeof value === 'object' && value !== null
      ? Object.values(value).some((item) => containsText(item, text))
      : stringifyValue(value).includes(text);
  return (result, scope) => {
    if (stopAtInput && result.resultType === 'input_required' && !save) return undefined;
    const text = renderTemplate(contains, scope);
    const { _meta, resultType: _type, ...content } = result;
    if (text && !containsText(content, text)) return `the result does not contain "${expect?.contains}"`;
    for (const [path, expected] of Object.entries(renderObject(equals, scope))) {
      const actual = getValueAtPath(result, path);
      if (!isDeepStrictEqual(actual, expected))
        return `${path} is ${describeType(actual)} that differs from expect.equals, which has ${describeType(expected)}`;
    }
    for (const [name, path] of Object.entries(save ?? {})) {
      const actual = getValueAtPath(result, path);
      if (actual === undefined) return `the result has no ${path} to save as ${name}`;
      if (numericVariables.includes(name) && toJsonNumber(actual) === undefined)
        return `${path} is ${describeType(actual)} that cannot be sent as a number`;
      scope.saved ??= new Map();
      scope.saved.set(name, actual);
    }
    return undefined;
  };
}

function groupParallelSteps(steps: CompiledStep[]): CompiledStep[][] {
  const turns: CompiledStep[][] = [];
  for (const step of steps) {
    if (step.step.withPrevious && turns.length > 0) turns.at(-1)?.push(step);
    else turns.push([step]);
  }
  return turns;
}

/** With a listing, results are validated as the official client would. */
export async function compileWorkload({ mix }: Workload, listing?: ToolListing): Promise<CompiledConversation[]> {
  const validation = listing && (await import('../mcp/validation.ts'));

  function compileStep(step: Step, numericVariables: string[]): CompiledStep {
    const { method, resultMember } = resolveMethod(step);
    const toolEntry = getOwnValue(listing ?? {}, step.tool ?? '');
    let refreshing: Promise<boolean> | undefined;
    async function refreshHeaders(client: McpClient): Promise<boolean> {
      const tool = (await fetchAllPages(client, 'tools'))?.find(({ name }) => name === step.tool);
      if (tool) compiled.request = createRequestBuilder(step, findParamHeaders(tool.inputSchema));
      refreshing = undefined;
      return tool !== undefined;
    }
    const compiled: CompiledStep = {
      step,
      refreshHeaders: step.tool === undefined ? undefined : (client) => (refreshing ??= refreshHeaders(client)),
      name: getStepName(step),
      resultMember,
      request: createRequestBuilder(step, toolEntry?.paramHeaders ?? []),
      answers: step.answers && compileMembersTemplate(step.answers),
      validate: validation?.createResultValidator(method, toolEntry?.outputSchema),
      inspect: createResultInspector(step, numericVariables),
    };
    return compiled;
  }

  return mix.map(({ name, weight = 1, steps: sourceSteps }) => {
    const numericVariables = findVariables(sourceSteps).flatMap((variable) => (variable.asNumber ? variable.name : []));
    const steps = sourceSteps.map((step) => compileStep(step, numericVariables));
    return { name, weight, steps, turns: groupParallelSteps(steps) };
  });
}

/** A client declares only the capabilities that its workload supports. */
export function getClientCapabilities({ mix, tasks }: Workload): object {
  const answersInput = mix.some(({ steps }) => steps.some((step) => step.answers || step.stopAtInput));
  return { ...(answersInput && { elicitation: { form: {} } }), ...(tasks && { extensions: { [createMcpKey('tasks')]: {} } }) };
}
