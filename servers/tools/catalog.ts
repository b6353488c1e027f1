import type { ResolvedServerSettings } from '../settings.ts';
import { createEchoTool, createEffectTool, createFillerTool, createProgressTool, createWorkTool } from './basic.ts';
import { createCartTools } from './cart.ts';
import { createSearchTool } from './search.ts';
import type { Tool } from './tool.ts';

// Tools that need the SDK load on demand, so that the bare server never loads it.
const TOOL_FACTORIES: Record<string, (settings: ResolvedServerSettings) => Tool | Promise<Tool | Tool[]>> = {
  echo: createEchoTool,
  work: createWorkTool,
  progress: createProgressTool,
  effect: createEffectTool,
  cart: createCartTools,
  search: createSearchTool,
  confirm: async (settings) => (await import('./confirm.ts')).createConfirmTool(settings),
  conformance: async (settings) => (await import('./conformance.ts')).createConformanceTools(settings),
  job: async (settings) => (await import('./job.ts')).createJobTool(settings),
};

export async function createTools(settings: ResolvedServerSettings): Promise<Tool[]> {
  const created = settings.tools.map((name) => {
    const createTool = TOOL_FACTORIES[name];
    if (!createTool) throw new Error(`Unknown tool "${name}". Choose from: ${Object.keys(TOOL_FACTORIES).join(', ')}.`);
    return createTool(settings);
  });
  const tools = (await Promise.all(created)).flat();
  while (tools.length < settings.toolCount) tools.push(createFillerTool(tools.length));
  return tools;
}
