import type { ListToolsResult } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { createTextResult, type Tool, type ToolCallContext, type ToolResult } from './tool.ts';

/** For servers without the SDK's tool registry: the list is built once, and a call is a lookup. */
export interface ToolDispatcher {
  list: ListToolsResult;
  /** Undefined for an unknown tool. */
  call(name: string, args: unknown, call: ToolCallContext): Promise<ToolResult | undefined>;
}

export function createToolDispatcher(tools: Tool[]): ToolDispatcher {
  const byName = new Map(tools.map((tool) => [tool.name, tool]));
  const entries = tools.map(({ name, description, input }) => ({ name, description, inputSchema: z.toJSONSchema(input, { io: 'input' }) }));
  return {
    list: { tools: entries } as ListToolsResult,
    async call(name, args, call) {
      const tool = byName.get(name);
      try {
        return await tool?.run(tool.input.parse(args ?? {}), call);
      } catch (error) {
        return { ...createTextResult(error instanceof z.ZodError ? z.prettifyError(error) : String(error)), isError: true };
      }
    },
  };
}
