import { runWithEndpoint } from '../mcp/endpoint.ts';
import { compileWorkload } from '../workload/compile.ts';
import { ConversationInterpreter, type StepFailure } from './interpreter.ts';
import { MetricsRecorder } from './recorder.ts';
import type { LoadSpec } from './spec.ts';
import { createEndpoint, VirtualUser } from './virtual-user.ts';

/** Runs the workload's first conversation in-process, as a new client with no think time. `onEnd` runs before the client closes. */
export function runSingleConversation(spec: LoadSpec, client: number, onEnd = (): void => {}): Promise<StepFailure | undefined> {
  return runWithEndpoint(createEndpoint(spec), async (endpoint) => {
    const context = { spec, endpoint, recorder: new MetricsRecorder(1, 1) };
    const [first] = await compileWorkload(spec.workload, spec.listing);
    const interpreter = Object.assign(new ConversationInterpreter(context), { skipsThinking: true });
    const user = new VirtualUser(context, client, 0);
    const failure = first && (await interpreter.runConversation(first, user, -1 - client, performance.now()));
    onEnd();
    await user.close();
    return failure;
  });
}
