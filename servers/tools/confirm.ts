import { randomUUID } from 'node:crypto';
import { acceptedContent, inputRequired } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { connectRedis } from '../redis.ts';
import type { ResolvedServerSettings } from '../settings.ts';
import { createKeyRingCodec } from './request-state.ts';
import { createTextResult, defineTool, requireSdkContext, type Tool } from './tool.ts';

interface State {
  order: string;
  nonce: string;
  padding: string;
}

const confirmationRequest = inputRequired.elicit({
  message: 'Place the order?',
  requestedSchema: { type: 'object', properties: { ok: { type: 'boolean' } }, required: ['ok'] },
});

/** Requests confirmation. The SDK uses an elicitation in a session, and a second request when stateless. */
export async function createConfirmTool(settings: ResolvedServerSettings): Promise<Tool> {
  const { singleUse, ttlSeconds } = settings.requestState;
  const codec = await createKeyRingCodec<State>(settings.requestState);
  const usedNonces = singleUse ? await connectRedis(settings) : undefined;
  return defineTool({
    name: 'confirm',
    description: 'Asks the user to confirm an order, carrying `stateBytes` of state between the rounds.',
    input: z.object({ order: z.string().default('order'), stateBytes: z.int().min(0).max(1e6).default(0) }),
    serverOptions: { requestState: { verify: codec.verify } },
    async run({ order, stateBytes }, call) {
      const context = requireSdkContext(call);
      const answer = acceptedContent(context.mcpReq.inputResponses, 'confirm');
      if (!answer) {
        const state = { order, nonce: randomUUID(), padding: 'x'.repeat(stateBytes) };
        return inputRequired({ inputRequests: { confirm: confirmationRequest }, requestState: await codec.mint(state, context) });
      }
      // The SDK verifies requestState only if it is present, and does not bind it to the arguments.
      const state = context.mcpReq.requestState<State>();
      if (state?.order !== order) throw new Error('requestState is missing or belongs to another order.');
      if (usedNonces && !(await usedNonces.set(`nonce:${state.nonce}`, 1, 'EX', Math.ceil(ttlSeconds) + 1, 'NX'))) {
        throw new Error('This requestState has already been used.');
      }
      return createTextResult(answer.ok ? 'confirmed' : 'declined');
    },
  });
}
