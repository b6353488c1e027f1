import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CallToolResult } from '@modelcontextprotocol/server';
import { declaresTasksExtension, InMemoryTaskStore, type TaskStore, TasksExtension } from '@modelcontextprotocol/server/ext/tasks';
import { z } from 'zod';
import { connectRedis } from '../redis.ts';
import { replicaState } from '../replica.ts';
import type { ResolvedServerSettings } from '../settings.ts';
import { createTextResult, defineTool, requireSdkContext, type Tool } from './tool.ts';

const TASK_TTL_MS = 120_000;

interface TaskBackend {
  store: TaskStore;
  complete(taskId: string, result: CallToolResult): Promise<unknown>;
}

function createMemoryTaskBackend(): TaskBackend {
  const store = new InMemoryTaskStore();
  return { store, complete: (taskId, result) => store.handle(taskId).complete(result) };
}

async function createRedisTaskBackend(settings: ResolvedServerSettings): Promise<TaskBackend> {
  const redis = await connectRedis(settings);
  const saveTask = (taskId: string, entry: object): Promise<unknown> =>
    redis.set(`task:${taskId}`, JSON.stringify(entry), 'PX', TASK_TTL_MS);
  const loadTask = async (taskId: string) => JSON.parse((await redis.get(`task:${taskId}`)) ?? '{}');
  const getTask: TaskStore['get'] = async (taskId, access) => {
    const { task, principal } = await loadTask(taskId);
    return principal === access?.principal ? task : undefined;
  };
  async function finishTask(taskId: string, change: object): Promise<boolean> {
    const { task, principal } = await loadTask(taskId);
    if (task?.status === 'working')
      await saveTask(taskId, { principal, task: { ...task, ...change, lastUpdatedAt: new Date().toISOString() } });
    return task !== undefined;
  }
  return {
    complete: (taskId, result) => finishTask(taskId, { status: 'completed', result }),
    store: {
      async create({ ttlMs, pollIntervalMs, principal }) {
        const now = new Date().toISOString();
        const task = { taskId: randomUUID(), status: 'working' as const, createdAt: now, lastUpdatedAt: now, ttlMs, pollIntervalMs };
        await saveTask(task.taskId, { task, principal });
        return task;
      },
      get: getTask,
      update: async (taskId, _answers, access) => (await getTask(taskId, access)) !== undefined,
      cancel: async (taskId, access) => (await getTask(taskId, access)) !== undefined && finishTask(taskId, { status: 'cancelled' }),
    },
  };
}

/** A long-running tool: it returns a Task if the client supports Tasks, and otherwise blocks until it is done. */
export async function createJobTool(settings: ResolvedServerSettings): Promise<Tool> {
  const { store, complete } = settings.taskStore === 'redis' ? await createRedisTaskBackend(settings) : createMemoryTaskBackend();
  const extension = new TasksExtension(store);
  return defineTool({
    name: 'job',
    description: 'Works for `ms`.',
    input: z.object({ ms: z.number().min(0).max(TASK_TTL_MS), pollMs: z.int().min(1).default(250) }),
    serverOptions: { extensions: [extension] },
    async run({ ms, pollMs }, call) {
      const context = requireSdkContext(call);
      const result = sleep(ms, createTextResult('done'));
      if (!declaresTasksExtension(context)) return result;
      const task = await extension.create(context, { ttlMs: TASK_TTL_MS, pollIntervalMs: pollMs });
      replicaState.inFlightCount++;
      result
        .then((value) => complete(task.taskId, value))
        .catch(console.error)
        .finally(() => replicaState.inFlightCount--);
      return task;
    },
  });
}
