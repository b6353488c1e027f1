import Mustache from 'mustache';
import type { RunResults } from '../analysis/results.ts';
import { createUsageError } from '../core/errors.ts';
import { replaceControlCharacters } from '../core/format.ts';

const TEMPLATE = `<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{{name}}" tests="{{cases.length}}" failures="{{failures}}" errors="0" skipped="{{skipped}}" timestamp="{{timestamp}}">
    {{#cases}}
    <testcase classname="{{group}}" name="{{name}}">{{#hasFailed}}<failure message="{{message}}"/>{{/hasFailed}}{{#isSkipped}}<skipped message="{{message}}"/>{{/isSkipped}}<system-out>{{message}}</system-out></testcase>
    {{/cases}}
  </testsuite>
</testsuites>
`;

/** One case for each assertion. What could not be decided is skipped. */
export function renderJunit({ run, verdict }: RunResults): string {
  const cases = verdict.assertions.map(({ status, ...assertion }) => ({
    ...assertion,
    hasFailed: status === 'failed',
    isSkipped: status === 'inconclusive' || status === 'skipped',
  }));
  if (cases.length === 0)
    throw createUsageError(
      'this run has no pass/fail results for JUnit. Rerun with --threshold, or use a run of compare or of check --out.',
    );
  const counts = {
    failures: cases.filter(({ hasFailed }) => hasFailed).length,
    skipped: cases.filter(({ isSkipped }) => isSkipped).length,
  };
  const view = { name: run.label ?? 'mcpscale', timestamp: run.startedAt.slice(0, 19), cases, ...counts };
  // XML allows no control characters, not even escaped.
  return Mustache.render(
    TEMPLATE,
    view,
    {},
    { escape: (text) => Mustache.escape(replaceControlCharacters(String(text)).replace(/[\ufffe\uffff]/g, ' ')) },
  );
}
