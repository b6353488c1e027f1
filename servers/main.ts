// A reference replica. SERVER_SETTINGS (JSON, see settings.ts) configures it; it listens on HOST and PORT.
import { createBareEndpoint } from './bare.ts';
import { serveEndpoint } from './host.ts';
import { parseServerSettings } from './settings.ts';
import { createTools } from './tools/catalog.ts';

const settings = parseServerSettings(process.env.SERVER_SETTINGS ?? '{}');
const tools = await createTools(settings);
const endpoint = await {
  bare: () => createBareEndpoint(settings, tools),
  sdk: async () => (await import('./sdk/endpoint.ts')).createSdkEndpoint(settings, tools),
  'sdk-lean': async () => (await import('./sdk/lean.ts')).createLeanEndpoint(settings, tools),
}[settings.implementation]();

serveEndpoint(settings.auth ? (await import('./auth/guard.ts')).requireToken(endpoint, settings.auth) : endpoint);
