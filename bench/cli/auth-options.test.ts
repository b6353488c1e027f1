// Getting in: OAuth, TLS and the network.
import { createPublicKey, generateKeyPairSync } from 'node:crypto';
import { createSecureServer } from 'node:http2';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { decodeJwt, jwtVerify } from 'jose';
import { expect, test } from 'vitest';
import { createRoundRobinLookup } from '../http/dial.ts';
import { readAllFiles, runCli, SHORT_RUN_FLAGS } from '../testing/drive.ts';
import { skipUnlessAvailable } from '../testing/prerequisites.ts';
import { createDirectoryWith, createTempDirectory, createTestCertificate, startMockServer } from '../testing/servers.ts';

const env = { MCPSCALE_CLIENT_ID: 'me-the-client', MCPSCALE_CLIENT_SECRET: 'hunter2 hunter2' };
const runLoad = (url, flags, options) => runCli(['load', url, '--tool', 'echo', ...SHORT_RUN_FLAGS, ...flags], { env, ...options });

/** Starts an issuer that grants a token unless `getRejection` returns a response, and a server that accepts each token `uses` times. */
async function startProtectedServer(getRejection, uses = Number.POSITIVE_INFINITY) {
  const usesLeft = new Map();
  async function issueToken({ request, body, send }) {
    const rejection = await getRejection(new URLSearchParams(body), request.headers);
    if (rejection) return send(...rejection);
    usesLeft.set(`Bearer token-number-${usesLeft.size}`, uses);
    return send(200, { access_token: `token-number-${usesLeft.size - 1}` });
  }
  function checkToken({ request: { headers }, send }) {
    if (!(usesLeft.get(headers.authorization) > 0)) return send(401, '');
    usesLeft.set(headers.authorization, usesLeft.get(headers.authorization) - 1);
  }
  const [issuer, server] = [await startMockServer({ onAny: issueToken }), await startMockServer({ onAny: checkToken })];
  return { url: server.url, flags: ['--oauth-token-url', issuer.url], tokens: usesLeft };
}

test('an issuer that requires Basic auth and a User-Agent issues one token for a whole check', async () => {
  const basic = `Basic ${btoa('me-the-client:hunter2%20hunter2')}`;
  const { url, flags, tokens } = await startProtectedServer(
    (_, sent) => !(sent.authorization === basic && sent['user-agent']) && [401, {}],
  );
  const { json } = await runCli(['check', url, ...flags, '--tool', 'echo', '--json'], { env });
  expect([json.checks.find(({ id }) => id === 'token-every-call').status, tokens.size]).toEqual(['pass', 1]);
});

test('the issuer’s reason is shown, and --oauth-param sets and removes fields', async () => {
  const isWrong = (form) => form.has('resource') || form.get('audience') !== 'api';
  const { url, flags } = await startProtectedServer(
    (form) => isWrong(form) && [400, { error: 'invalid_target', error_description: 'Name an audience' }],
  );
  expect(await runLoad(url, flags)).toMatchObject({ code: 4, stderr: expect.stringMatching(/Name an audience.*--oauth-param/) });
  expect((await runLoad(url, [...flags, '--oauth-param', 'resource=', '--oauth-param', 'audience=api'])).code).toBe(0);
});

test('private_key_jwt signs with the key, which is never saved', async (context) => {
  skipUnlessAvailable(context, 'openssl');
  const directory = createTempDirectory();
  const { key } = createTestCertificate(directory, 'signer');
  const verifyAssertion = (form) =>
    jwtVerify(form.get('client_assertion'), createPublicKey(key), { issuer: env.MCPSCALE_CLIENT_ID, audience: 'older' });
  const { url, flags } = await startProtectedServer(async (form) => {
    const isValid = (await verifyAssertion(form).catch(() => false)) && !form.has('client_secret');
    return !isValid && [401, { error: 'invalid_client' }];
  });
  const signing = [...flags, '--oauth-key', join(directory, 'signer.key')];
  expect(await runLoad(url, signing)).toMatchObject({ code: 4, stderr: expect.stringContaining('--oauth-assertion-audience') });
  const { code, cwd } = await runLoad(url, [...signing, '--oauth-assertion-audience', 'older']);
  expect([code, readAllFiles(cwd).includes(key.split('\n')[1])]).toEqual([0, false]);
});

test('private_key_jwt has the issuer identifier as its audience', async () => {
  const key = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
  const audiences = [];
  function onAny({ request, body, send }) {
    const issuer = `http://${request.headers.host}/realms/shop`;
    if (request.url === '/realms/shop/.well-known/openid-configuration')
      return send(200, { issuer, token_endpoint: `${issuer}/protocol/token` });
    if (request.method === 'GET') return send(404, '');
    audiences.push(decodeJwt(new URLSearchParams(body).get('client_assertion')).aud);
    return send(200, { access_token: 'opaque-token' });
  }
  const issuer = `http://127.0.0.1:${(await startMockServer({ onAny })).port}/realms/shop`;
  await runLoad((await startMockServer()).url, ['--oauth-token-url', `${issuer}/protocol/token`, '--oauth-key', 'k.pem'], {
    cwd: createDirectoryWith({ 'k.pem': key }),
  });
  expect(audiences).toEqual([issuer]);
});

test('a token with no stated life is renewed when it is refused, and no call fails', async () => {
  const { url, flags, tokens } = await startProtectedServer(() => false, 15);
  expect([(await runLoad(url, flags)).json.calls.ok, tokens.size]).toEqual([20, 2]);
});

test('the certificate must be for the Host header, and --ca adds to NODE_EXTRA_CA_CERTS', async (context) => {
  skipUnlessAvailable(context, 'openssl');
  const cwd = createTempDirectory();
  const [site] = [createTestCertificate(cwd, 'site', 'DNS:mcp.test'), createTestCertificate(cwd, 'other')];
  const url = `https://127.0.0.1:${(await startMockServer({ create: (handler) => createServer(site, handler) })).port}/mcp`;
  const host = ['-H', 'Host: mcp.test'];
  expect((await runLoad(url, host, { cwd })).stderr).toContain('pass --ca');
  expect((await runLoad(url, ['--ca', 'site.pem'], { cwd })).stderr).toContain("-H 'Host: NAME'");
  expect((await runLoad(url, [...host, '--ca', 'other.pem'], { cwd })).stderr).toContain('did not sign it');
  expect((await runLoad(url, [...host, '--ca', 'other.pem'], { cwd, env: { NODE_EXTRA_CA_CERTS: join(cwd, 'site.pem') } })).code).toBe(0);
});

test('a client certificate authenticates, and HTTP/2 is negotiated by ALPN', async (context) => {
  skipUnlessAvailable(context, 'openssl');
  const cwd = createTempDirectory();
  const options = {
    ...createTestCertificate(cwd, 'site'),
    ca: createTestCertificate(cwd, 'me').cert,
    requestCert: true,
    rejectUnauthorized: true,
  };
  const url = `https://127.0.0.1:${(await startMockServer({ create: (handler) => createSecureServer(options, handler) })).port}/mcp`;
  const [caFlags, clientCertFlags] = [
    ['--ca', 'site.pem'],
    ['--cert', 'me.pem', '--key', 'me.key'],
  ];
  expect((await runLoad(url, [...caFlags, '--http2'], { cwd })).stderr).toContain('--cert and --key');
  expect((await runLoad(url, [...caFlags, ...clientCertFlags], { cwd })).stderr).toContain('Pass --http2');
  expect((await runLoad(url, [...caFlags, ...clientCertFlags, '--http2'], { cwd })).json.calls.ok).toBe(20);
});

test('connections rotate through a hostname’s addresses', async () => {
  const addresses = ['127.0.0.1', '127.0.0.2', '127.0.0.3'].map((address) => ({ address, family: 4 }));
  const lookup = createRoundRobinLookup((_host, _options, done) => done(null, addresses));
  const resolveFirstAddress = () => new Promise((done) => lookup('mcp.test', {}, (_error, all) => done(all[0])));
  expect([await resolveFirstAddress(), await resolveFirstAddress(), await resolveFirstAddress()]).toEqual(addresses);
});

test('a proxy variable is reported as unsupported, unless the host is exempt', async () => {
  const runWithProxyEnv = (extraEnv) =>
    runCli(['load', 'https://mcp.invalid/mcp'], { env: { HTTPS_PROXY: 'http://127.0.0.1:1', https_proxy: '', no_proxy: '', ...extraEnv } });
  expect((await runWithProxyEnv({ NO_PROXY: '' })).stderr).toContain('HTTPS_PROXY is set');
  expect((await runWithProxyEnv({ NO_PROXY: 'a.test,.invalid' })).stderr).not.toContain('is set');
});
