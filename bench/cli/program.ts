// Defines all commands and flags. docs/cli.md is generated from this file. Each command's module is imported lazily.
import { Command, Option } from 'commander';
import { getPackageVersion } from '../core/paths.ts';
import { SPREADING_POLICIES } from '../fleet/balancers/balancer.ts';
import { detectRepeatedFlags } from './explicit-flags.ts';
import {
  addComparisonOptions,
  addFleetOptions,
  addServerOptions,
  addTargetOptions,
  addWorkloadAndAuthOptions,
  createChoiceOption,
  createDurationOption,
  createMaxErrorsOption,
  createP99Option,
  createSessionLostOption,
  createThresholdOption,
} from './flag-groups.ts';
import {
  collectValues,
  createDecimalParser,
  createIntegerParser,
  parseRate,
  parseRepeatCounts,
  parseReplicaCounts,
  parseStages,
} from './value-parsers.ts';

const MAX_CLIENTS = 100_000;

/** `onExit` receives the exit code of the command that ran. */
export function buildProgram(onExit: (code: number) => void): Command {
  const program = new Command('mcpscale')
    .description('Load tests and scaling benchmarks for MCP servers.')
    .version(getPackageVersion())
    .addHelpText('after', '\nExample:\n  mcpscale run failover')
    .exitOverride();
  function defineCommand(
    usage: string,
    description: string,
    example: string,
    importModule: () => Promise<{ default: (...args: never[]) => Promise<number> }>,
  ): Command {
    return program
      .command(usage)
      .description(description)
      .option('--json', 'print one JSON object on stdout and nothing else')
      .addHelpText('after', `\nExample:\n  ${example}`)
      .action(async (...args) => onExit(await (await importModule()).default(...(args as never[]))));
  }

  addFleetOptions(
    defineCommand(
      'run [scenarios...]',
      'start fleets, measure, and write a run directory with a report; accepts scenario names, "all" or files',
      'mcpscale run failover --server "python app.py" --tool search',
      () => import('./run.ts'),
    )
      .option('--full', 'run all arms and parameter sweeps, with enough repeats for publication')
      .option('--repeats <n>', "trials per arm, optionally per scenario: failover=3,spike=5 (default: the scenario's)", parseRepeatCounts)
      .option('--replicas <n,...>', 'fleet size; scaling accepts a list', parseReplicaCounts)
      .option('--rate <n>', "arrivals per second (default: the scenario's)", parseRate)
      .addOption(createChoiceOption('--protocol <name>', 'run only the arms of one protocol', ['auto', 'stateless', 'session']))
      .addOption(new Option('--routing <policy>', 'replaces round-robin in every fleet').choices(SPREADING_POLICIES))
      .addOption(createDurationOption('--grace <time>', 'how long a replica has to exit after SIGTERM (default: 30s)', 1))
      .addOption(createDurationOption('--pre-stop <time>', 'delay between deregistration from the balancer and SIGTERM', 0))
      .addOption(createSessionLostOption('never for your server, resend for the reference'))
      .addOption(createDurationOption('--budget <time>', 'scaling: the time for each fleet’s search', 3000))
      .addOption(createThresholdOption("such as 'search:p95<300ms': the objective of a search, and a gate on faults and restarts"))
      .addOption(createP99Option())
      .addOption(createMaxErrorsOption()),
  );

  addTargetOptions(
    defineCommand(
      'capacity [url]',
      'find the highest rate that meets the objectives, for a URL or for one replica of --server or --image',
      `mcpscale capacity --server "python app.py" --tool search --threshold 'p95<300ms'`,
      () => import('./capacity.ts'),
    )
      .addOption(createThresholdOption("an objective, such as 'p99<200ms', 'search:p95<300ms' or 'errors<1%'"))
      .addOption(createP99Option())
      .addOption(createMaxErrorsOption())
      .option('--max-rate <n>', 'maximum calls per second; required for a URL on another machine', parseRate)
      .addOption(createDurationOption('--budget <time>', 'total time budget', 3000, '2m'))
      .option('--repeats-intended', 'real clients repeat these arguments, so cache hits count towards capacity')
      .addOption(createDurationOption('--timeout <time>', 'timeout per call', 10, '30s'))
      .addOption(createChoiceOption('--protocol <name>', 'auto prefers stateless', ['auto', 'stateless', 'session']))
      .option('--replica-header <name>', 'the response header that identifies the replica', 'x-replica'),
  );

  addTargetOptions(
    defineCommand(
      'load [url]',
      'send load to a URL, or to one replica of --server or --image',
      `mcpscale load http://127.0.0.1:3000/mcp --tool echo --rate 200 --threshold 'p99<50ms'`,
      () => import('./load.ts'),
    )
      .option('--rate <n>', 'open loop: arrivals per second (default: 10)', parseRate)
      .addOption(
        new Option('--stages <time:rate,...>', 'open loop: ramp to each rate in turn, from --rate or zero')
          .argParser(parseStages)
          .conflicts('duration'),
      )
      .addOption(
        new Option('--concurrency <n>', 'closed loop: concurrent calls')
          .argParser(createIntegerParser(1, 10_000))
          .conflicts(['rate', 'stages', 'pacing']),
      )
      .addOption(createChoiceOption('--pacing <name>', 'distribution of interarrival times', ['poisson', 'steady']))
      .addOption(createDurationOption('--duration <time>', 'duration of the measurement', 100, '10s'))
      .addOption(createDurationOption('--warmup <time>', 'warm-up duration, excluded from the results', 0, '2s'))
      .addOption(createDurationOption('--timeout <time>', 'timeout per call, from its scheduled start', 1, '10s'))
      .option(
        '--clients <n>',
        'clients, each with its own session and connections (default: 50, or --concurrency)',
        createIntegerParser(1, MAX_CLIENTS),
      )
      .option('--during <command>', 'a shell command, such as a deploy, to run under load; the load continues until it exits')
      .option(
        '--abort-on <rule>',
        "stop and exit 1 when the last 3 s exceed this limit, such as 'errors>5%'; may be repeated",
        collectValues,
      )
      .option('--metrics-port <n>', 'serve live Prometheus metrics on 127.0.0.1', createIntegerParser(1, 65_535))
      .option('--scrape <url>', "the server's Prometheus metrics, for its CPU per call and memory growth")
      .option('--trace', 'send W3C trace context in _meta, and list the trace ids of the slowest and the failed calls')
      .option('--session-calls <n>', 'arrivals after which a client disconnects and a new one replaces it', createIntegerParser(1, 1e9))
      .addOption(createSessionLostOption('never with a threshold, or else reopen'))
      .addOption(createChoiceOption('--protocol <name>', 'auto prefers stateless', ['auto', 'stateless', 'session']))
      .option('--replica-header <name>', 'the response header that identifies the replica', 'x-replica')
      .option('--threshold <rule>', "such as 'p99<50ms', 'errors<1%', 'goodput>100' or 'TOOL:p90<1s'; may be repeated", collectValues)
      .addOption(createMaxErrorsOption()),
  );

  addWorkloadAndAuthOptions(
    addServerOptions(
      defineCommand(
        'check [url]',
        'check that the server works behind round-robin load balancing',
        'mcpscale check --server "node server.js" --tool search',
        () => import('./check.ts'),
      )
        .option('--out <dir>', 'also save a run directory with a report')
        .option('--label <name>', 'the server’s name in that report')
        .option('--skip <id,...>', 'skip these checks; may be repeated', collectValues)
        .addOption(createDurationOption('--timeout <time>', 'timeout per call', 1000, '10s'))
        .option('--replica-header <name>', 'the response header that identifies the replica', 'x-replica'),
    ),
  );

  addFleetOptions(
    defineCommand(
      'plan <run>',
      'compute the required replica count from a saved capacity or scaling run',
      'mcpscale plan results/mine --rate 1000 --zones 3',
      () => import('./plan.ts'),
    )
      .requiredOption('--rate <n>', 'calls per second to serve', parseRate)
      .addOption(createThresholdOption("an objective (default: the run's)"))
      .addOption(createP99Option())
      .addOption(createMaxErrorsOption())
      .option('--spare <n>', 'replicas that may be down', createIntegerParser(0, 1000), 0)
      .addOption(
        new Option('--zones <n>', 'spread the fleet over this many zones, of which one may be down')
          .argParser(createIntegerParser(2, 100))
          .conflicts('spare'),
      )
      .addOption(new Option('--routing <name>', 'plan for this routing only').choices(['round-robin', 'least-conn', 'sticky']))
      .option('--clients <n>', 'client count, used to estimate memory and the imbalance of sticky routing', createIntegerParser(0, 1e9))
      .option('--price <amount>', 'also compute the monthly cost, at this price per replica-hour', createDecimalParser(0, 1e6))
      .option('--verify', 'run each planned fleet with its spares killed; the flags below require it'),
  );

  addComparisonOptions(
    defineCommand(
      'compare [runs...]',
      'detect regressions against the first target, by measuring servers or from saved runs',
      'mcpscale compare --server "node main.js" --server "node branch.js" --label main --label branch --tool search',
      () => import('./compare.ts'),
    ),
  );
  defineCommand(
    'report <run>',
    'regenerate the report of a saved run',
    'mcpscale report results/mine --format md',
    () => import('./report.ts'),
  ).addOption(
    createChoiceOption('--format <name>', 'format of the file written to the run directory', [
      'html',
      'md',
      'summary',
      'junit',
      'csv',
      'slices',
    ]),
  );
  defineCommand('list', 'list the scenarios and the question that each answers', 'mcpscale list', () => import('./list.ts'));
  for (const subcommand of program.commands) detectRepeatedFlags(subcommand);
  return program;
}
