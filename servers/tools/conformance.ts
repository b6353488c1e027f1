import { z } from 'zod';
import type { ResolvedServerSettings } from '../settings.ts';
import { createEchoTool, createProgressTool } from './basic.ts';
import { createConfirmTool } from './confirm.ts';
import { createJobTool } from './job.ts';
import type { Tool } from './tool.ts';

type Args = Record<string, unknown>;

const createAlias = (name: string, tool: Tool, mapArgs: (args: Args) => Args): Tool => ({
  ...tool,
  name,
  input: z.looseObject({}),
  run: (args, call) => tool.run(tool.input.parse(mapArgs(args)), call),
});

/** Our own tools under the names that the official conformance suite calls. */
export async function createConformanceTools(settings: ResolvedServerSettings): Promise<Tool[]> {
  const [echoTool, confirmTool, jobTool] = [createEchoTool(settings), await createConfirmTool(settings), await createJobTool(settings)];
  return [
    createAlias('test_simple_text', echoTool, () => ({ text: 'simple' })),
    createAlias('test_error_handling', echoTool, () => ({ bytes: -1 })),
    createAlias('test_tool_with_progress', createProgressTool(), () => ({ stepMs: 20 })),
    createAlias('test_input_required_result_request_state', confirmTool, () => ({})),
    createAlias('test_input_required_result_tampered_state', confirmTool, () => ({})),
    createAlias('greet', echoTool, ({ name }) => ({ text: `Hello, ${name}!` })),
    createAlias('slow_compute', jobTool, ({ seconds }) => ({ ms: Number(seconds) * 1000 })),
  ];
}
