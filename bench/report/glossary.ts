// Glossary terms, each defined where a report first uses it.
const GLOSSARY: [RegExp, string, string][] = [
  [/\bp(50|9\d+)\b/, 'p50, p90, p95, p99', 'the time within which that percentage of calls were answered'],
  [/\bdrain/i, 'drain', 'a replica finishes its calls before it exits'],
  [/round-robin/i, 'round-robin', 'the balancer routes calls to the replicas in rotation'],
  [/least connections/i, 'least connections', 'the balancer routes each call to the replica with the fewest active connections'],
  [/\bsticky\b/i, 'sticky', 'the balancer keeps each client on one replica'],
  [/log-normal tool/, 'log-normal tool', 'its service times are log-normally distributed, with a p99 of 4 times the median'],
  [/constant tool/, 'constant tool', 'every call takes the same time'],
  [/\bsessionless\b/i, 'sessionless', 'a 2025 server that performs the initialize handshake but issues no session ID'],
  [/\bbare server\b/i, 'bare server', 'our reference server that uses no SDK'],
  [/\bgoodput\b/i, 'goodput', 'successful calls per second'],
  [/open.loop/i, 'open loop', 'calls arrive on a schedule, whether or not earlier ones have returned'],
  [/requestState/, 'requestState', 'the state that a client passes from one round trip of a call to the next'],
];

/** Call the returned function with each section's texts, in reading order. It returns the terms first used in that section. */
export function createTermFinder(): (texts: string[]) => { term: string; meaning: string }[] {
  const definedTerms = new Set<string>();
  return (texts) =>
    GLOSSARY.filter(([pattern, term]) => !definedTerms.has(term) && texts.some((text) => pattern.test(text)) && definedTerms.add(term)).map(
      ([, term, meaning]) => ({ term, meaning }),
    );
}
