// Flags that several commands share.
import { type Command, Option } from 'commander';
import { BALANCERS } from '../fleet/balancers/index.ts';
import {
  type ComparisonTargetFlag,
  collectValues,
  createDecimalParser,
  createDurationParser,
  createIntegerParser,
  parsePercentage,
  parseRate,
  parseUrlPath,
} from './value-parsers.ts';

export const createChoiceOption = (flags: string, description: string, choices: string[]): Option =>
  new Option(flags, description).choices(choices).default(choices[0]);

export const createDurationOption = (flags: string, description: string, minMs: number, defaultValue?: string): Option => {
  const option = new Option(flags, description).argParser(createDurationParser(minMs));
  return defaultValue ? option.default(createDurationParser(0)(defaultValue), defaultValue) : option;
};

export const addWorkloadAndAuthOptions = (command: Command): Command =>
  command
    .optionsGroup('Workload:')
    .option('--tool <name>', 'the tool to call; no other tool is called')
    .option('--args <json>', "the tool's arguments, as a JSON object")
    .addOption(new Option('--workload <file>', 'a YAML or JSON file with a mix of calls and conversations').conflicts(['tool', 'args']))
    .optionsGroup('Authentication and TLS:')
    .option('-H, --header <header>', "a header, as 'Name: value'; may be repeated", collectValues)
    .option('--token-env <name>', 'the environment variable that holds a bearer token')
    .addOption(
      new Option(
        '--oauth-token-url <url>',
        'token endpoint for the client credentials grant; reads MCPSCALE_CLIENT_ID and MCPSCALE_CLIENT_SECRET',
      ).conflicts('tokenEnv'),
    )
    .option('--oauth-scope <scope>', 'the scope to request')
    .option('--oauth-resource <url>', "the audience to request (default: the server's URL)")
    .option('--oauth-param <name=value>', 'a field of the token request; an empty value omits it; may be repeated', collectValues)
    .option('--oauth-key <file>', 'a PEM key for client authentication instead of a secret (private_key_jwt)')
    .option(
      '--oauth-assertion-audience <aud>',
      "that assertion's audience; older issuers need the token URL (default: the issuer in its metadata)",
    )
    .option('--ca <file>', 'the PEM certificate of a private CA, trusted in addition to the default ones')
    .option('--cert <file>', 'a PEM client certificate')
    .option('--key <file>', 'the private key of the client certificate')
    .option('--http2', 'use HTTP/2: by ALPN over TLS, or by prior knowledge over cleartext')
    .option('--cookies', 'give each client a cookie jar (the official clients have none)')
    .addOption(new Option('--no-cookies').hideHelp());

const addServerSettingOptions = (command: Command): Command =>
  command
    .option('--network <name>', 'a Docker network for its containers to join, such as that of a database')
    .option('--path <path>', 'where it serves MCP', parseUrlPath, '/mcp')
    .option(
      '--env <name[=value]>',
      'an environment variable for the server; NAME with no value inherits the current one; may be repeated',
      collectValues,
    )
    .option('--ready <path>', 'readiness probe path, which must return 2xx (default: any HTTP response)', parseUrlPath);

export const addServerOptions = (command: Command): Command =>
  addServerSettingOptions(
    command
      .optionsGroup('Your own server:')
      .option('--server <command>', 'a shell command that starts it on $PORT')
      .addOption(new Option('--image <image>', 'a container image that serves on $PORT').conflicts('server')),
  );

/** Where servers and load generators run. */
const addRuntimeOptions = (command: Command): Command =>
  command
    .optionsGroup('Where it runs:')
    .addOption(
      createChoiceOption('--runtime <name>', 'where replicas run; auto selects Docker for an image or the reference server', [
        'auto',
        'local',
        'docker',
        'kubernetes',
      ]),
    )
    .option('--cpus <n>', 'CPU limit of each replica in a container (default: 2)', createDecimalParser(0.1, 64))

    .option('--workers <n>', 'generator processes on this machine', createIntegerParser(1, 64), 1)
    .addOption(
      new Option('--generators <n>', 'generator pods in a Kubernetes cluster').argParser(createIntegerParser(1, 1000)).conflicts('workers'),
    )
    .option('--context <name>', 'the Kubernetes context; never defaults to the current context')
    .option('--dry-run', 'print the Kubernetes manifests and start nothing')
    .option('--seed <n>', 'random seed of the arrival schedule', createIntegerParser(0, 1_000_000), 1);

/** For a command with one target. */
export const addTargetOptions = (command: Command): Command =>
  addWorkloadAndAuthOptions(
    addServerOptions(
      addRuntimeOptions(
        command
          .option('--label <name>', 'the server’s name in the report')
          .option('--out <dir>', 'the run directory (default: results/TIME-NAME)'),
      ),
    ),
  );

export const addFleetOptions = (command: Command): Command =>
  addTargetOptions(
    command
      .addOption(createChoiceOption('--balancer <name>', 'auto selects the first available balancer', ['auto', ...Object.keys(BALANCERS)]))
      .addOption(createDurationOption('--duration <time>', "length of each measurement (default: the scenario's)", 200))
      .addOption(createDurationOption('--timeout <time>', "timeout per call (default: the scenario's)", 10)),
  );

export const createSessionLostOption = (defaultValue: string): Option =>
  new Option(
    '--on-session-lost <policy>',
    `reopen fails the call and re-initializes for the next, resend also sends it again, and never reuses the expired session ID, as the official clients do (default: ${defaultValue})`,
  ).choices(['reopen', 'resend', 'never']);

export const createMaxErrorsOption = (): Option =>
  new Option('--max-errors <percent>', 'the share of calls that may fail (default: 0.1%)').argParser(parsePercentage);

export const createP99Option = (): Option => createDurationOption('--p99 <time>', "short for --threshold 'p99<TIME'", 0.01);

export const createThresholdOption = (description: string): Option =>
  new Option('--threshold <rule>', `${description}; may be repeated`).argParser(collectValues);

export function addComparisonOptions(command: Command): Command {
  // The three flags append to one list, which preserves their command-line order.
  const subjects: ComparisonTargetFlag[] = [];
  for (const kind of ['server', 'image', 'url'] as const)
    command.on(`option:${kind}`, (text: string) => command.setOptionValue('subjects', subjects.push({ kind, text }) && subjects));
  command
    .option('--label <name>', 'the name of each target or run, in order; may be repeated', collectValues)
    .addOption(
      new Option('--tolerance <percent>', 'smaller changes are not reported as regressions').argParser(parsePercentage).default(0.05, '5%'),
    )
    .option('--out <dir>', 'the run directory (default: results/TIME-compare)')
    .optionsGroup('Live comparison:')
    .option('--server <command>', 'a target: a shell command that starts the server on $PORT; may be repeated', collectValues)
    .option('--image <image>', 'a target: a container image that serves on $PORT; may be repeated', collectValues)
    .option('--url <url>', 'a target that is already running; may be repeated', collectValues)
    .option('--rate <n>', 'arrivals per second (default: half of the slowest target’s throughput at concurrency 32)', parseRate)
    .addOption(createDurationOption('--budget <time>', 'total time budget', 3000, '2m'))
    .option('--rounds <n>', 'exactly this many rounds, with no early stop', createIntegerParser(1, 1000))
    .addOption(
      createDurationOption('--duration <time>', 'duration per target per round (default: 2.5s, or twice the slowest common call)', 200),
    )
    .addOption(createDurationOption('--timeout <time>', 'timeout per call', 10, '30s'))
    .addOption(createThresholdOption('also compare capacity at this objective, with half of the budget'))
    .addOption(createP99Option())
    .addOption(createMaxErrorsOption())
    .option('--max-rate <n>', 'maximum calls per second of the capacity search', parseRate)
    .addOption(createChoiceOption('--protocol <name>', 'auto prefers stateless', ['auto', 'stateless', 'session']));
  return addWorkloadAndAuthOptions(addRuntimeOptions(addServerSettingOptions(command)));
}
