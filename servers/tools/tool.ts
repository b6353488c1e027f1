import type { CallToolResult, InputRequiredResult, McpServer, ServerContext } from '@modelcontextprotocol/server';
import type { z } from 'zod';
import { replicaState } from '../replica.ts';

export type ToolResult = CallToolResult | InputRequiredResult;

export interface ToolCallContext {
  /** Lives as long as the session; without sessions, as long as the call. */
  memory: Map<string, unknown>;
  /** Absent on the bare server, which serves plain calls only. */
  context?: ServerContext;
  /** Defined if the server cancels work when the client disconnects. */
  onAbort?(cancel: () => void): void;
}

export interface Tool {
  name: string;
  description: string;
  input: z.ZodObject;
  /** The McpServer options that this tool requires. */
  serverOptions?: ConstructorParameters<typeof McpServer>[1];
  run(args: Record<string, unknown>, call: ToolCallContext): ToolResult | Promise<ToolResult>;
}

export function defineTool<Input extends z.ZodObject>(
  tool: Omit<Tool, 'input' | 'run'> & { input: Input; run(args: z.infer<Input>, call: ToolCallContext): ReturnType<Tool['run']> },
): Tool {
  return {
    ...tool,
    run(args, call) {
      replicaState.toolCalls++;
      return tool.run(args as z.infer<Input>, call);
    },
  };
}

export const createTextResult = (value: string): CallToolResult => ({ content: [{ type: 'text', text: value }] });

export const createStructuredResult = (value: Record<string, unknown>): CallToolResult => ({ content: [], structuredContent: value });

export function requireSdkContext({ context }: ToolCallContext): ServerContext {
  if (!context) throw new Error('This tool requires the SDK server. Set "implementation": "sdk".');
  return context;
}
