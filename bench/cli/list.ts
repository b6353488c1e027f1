import { EXIT } from '../core/errors.ts';
import { SCENARIOS } from '../scenarios/index.ts';
import { printJson, printLine, printWrapped } from './terminal.ts';

export default async function runListCommand({ json }: { json?: boolean }): Promise<number> {
  const scenarios = [...SCENARIOS].map(([name, { question, takesOwnServer = false }]) => ({ name, question, takesOwnServer }));
  if (json) {
    printJson({ scenarios });
    return EXIT.ok;
  }
  const width = Math.max(...scenarios.map(({ name }) => name.length)) + 4;
  for (const { name, question, takesOwnServer } of scenarios)
    printWrapped(question, '', `${name}${takesOwnServer ? ' *' : ''}`.padEnd(width));
  printLine('\n* also runs on your own server, with --server or --image.');
  return EXIT.ok;
}
