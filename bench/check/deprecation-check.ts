import { removeDuplicates } from '../core/lists.ts';
import type { Json } from '../http/exchange.ts';
import { canFollowUrl, discoverResourceMetadata, fetchMetadata } from './auth-checks.ts';
import { type Check, type CheckContext, pass, warn } from './check-context.ts';

const MIGRATIONS: Record<string, string> = {
  'roots/list': 'Roots: take paths as tool arguments, resource URIs or configuration',
  'sampling/createMessage': "Sampling: call a model provider's API from the server",
  'notifications/message': 'Logging: write to stderr, or use OpenTelemetry',
  registration: 'Dynamic Client Registration: accept Client ID Metadata Documents',
};

/** The other checks cannot call a tool that requires one of these client methods. */
export const BLOCKING_METHODS = ['roots/list', 'sampling/createMessage'];

/** Declares Roots and Sampling on the workload's calls, and returns the methods that the server sends or requests. */
export function collectRequestedMethods(context: CheckContext): Promise<string[]> {
  return context.runWithClient(
    async (client) => {
      const methods: string[] = [];
      client.onMessage = ({ method = '' }) => methods.push(method);
      for (const step of context.calls?.firstSteps ?? [undefined]) {
        const { result } = await client.call(context.buildSampleRequest(step));
        methods.push(...Object.values<Json>(result?.inputRequests ?? {}).map((inputRequest) => String(inputRequest?.method)));
      }
      return methods;
    },
    { capabilities: { roots: {}, sampling: {}, elicitation: { form: {} } } },
  );
}

/** Issuer metadata is at the RFC 8414 path or at one of the two OpenID Connect discovery paths. */
async function hasOnlyDynamicRegistration(context: CheckContext): Promise<boolean> {
  const servers = (await discoverResourceMetadata(context))?.metadata?.authorization_servers;
  const issuer = Array.isArray(servers) ? String(servers[0]) : '';
  if (!canFollowUrl(context, issuer)) return false;
  const path = new URL(issuer).pathname.replace(/\/$/, '');
  const metadataPaths = [
    `/.well-known/oauth-authorization-server${path}`,
    `/.well-known/openid-configuration${path}`,
    `${path}/.well-known/openid-configuration`,
  ];
  const metadata = await fetchMetadata(
    context,
    removeDuplicates(metadataPaths).map((pathname) => Object.assign(new URL(new URL(issuer).origin), { pathname })),
  );
  return metadata?.registration_endpoint !== undefined && metadata.client_id_metadata_document_supported !== true;
}

export const DEPRECATION_CHECK: Check = {
  id: 'deprecated',
  fix: 'Migrate from the listed features. Roots, Sampling, Logging and Dynamic Client Registration may be removed from 2027-07-28, and HTTP+SSE sooner.',
  async run(context) {
    const usedFeatures = [
      ...context.requiredClientMethods,
      ...(await collectRequestedMethods(context)),
      ...(context.detected.capabilities?.logging ? ['notifications/message'] : []),
      ...((await hasOnlyDynamicRegistration(context)) ? ['registration'] : []),
    ];
    const migrations = removeDuplicates(usedFeatures).flatMap((name) =>
      Object.hasOwn(MIGRATIONS, name) ? (MIGRATIONS[name] as string) : [],
    );
    const fallbackNote = context.requiredClientMethods.length > 0 ? '. The tool requires it, so the other checks used only tools/list' : '';
    return migrations.length > 0
      ? warn(migrations.join('; ') + fallbackNote)
      : pass(`no deprecated feature in the capabilities, the metadata or one ${context.buildSampleRequest().method}`);
  },
};
