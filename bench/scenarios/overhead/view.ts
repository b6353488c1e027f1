import type { Section } from '../../analysis/analysis.ts';
import { bars, byPercentile, createBarRows } from '../../analysis/charts.ts';
import type { BarChart, Finding, Headline, Table } from '../../analysis/content.ts';
import { createHeadline, finding, formatCell, formatIntervalCell, mergeFindings, table } from '../../analysis/findings.ts';
import { capitalizeText, formatDuration, formatPercent } from '../../core/format.ts';
import type { ArmRecord } from '../../core/records.ts';
import { armsWith, armWith } from '../../metrics/calls.ts';
import { derive, isKnown, isLowerBoundAbove, type Measured } from '../../metrics/measured.ts';
import type { OverheadFactors, OverheadPhaseName } from './arms.ts';
import type { OverheadMeasures } from './measures.ts';

const TOOL_TIMES_MS = [1, 20, 200];
const CROSS_CHECK_TOLERANCE = 0.15;
const NOTABLE_FAILED_SHARE = 0.01;

type Row = OverheadMeasures['rows'][number];
type Findings = (Finding | undefined)[];

function describeCallCost({ name, cpuUs, p50Ms, failedAtPeak }: Row): Finding | undefined {
  const failureFinding = finding({ failedAtPeak }, ({ failedAtPeak: failed }) => {
    return (
      failed.value > NOTABLE_FAILED_SHARE && `At the peak ${failed.share} of calls failed, and such trials report no CPU or byte counts.`
    );
  });
  const latency = finding({ p50Ms }, (shown) => `${capitalizeText(name)}: a call takes ${shown.p50Ms} ms at the median.`);
  return mergeFindings(
    latency,
    finding({ cpuUs }, (shown) => `It uses ${shown.cpuUs.in('µs')} of server CPU.`),
    failureFinding,
  );
}

function describeCpuOverhead({ extraCpu, protocolCpu, sessionlessCpu, rows }: OverheadMeasures): Findings {
  const extraUs = extraCpu.absolute;
  const hasCpuOverhead = isLowerBoundAbove(extraUs, 0);
  const formatToolShares = (us: number): string =>
    TOOL_TIMES_MS.map((toolMs) => `${formatPercent(us / 1000 / toolMs)} of a ${toolMs} ms tool`).join(', ');
  const lean = armWith(rows, { server: 'lean' });
  return [
    finding({ extraUs }, (shown) => `Server CPU per call, stateless against 2025-11-25: ${shown.extraUs.change('µs')}.`),
    finding({ extraUs }, (shown) => hasCpuOverhead && `That is ${formatToolShares(shown.extraUs.value)}.`),
    finding(
      { protocolUs: protocolCpu.absolute },
      (shown) => `The protocol's own part, on a server with no SDK: ${shown.protocolUs.change('µs')}.`,
    ),
    finding(
      { sessionlessUs: sessionlessCpu.absolute },
      (shown) => `2025-11-25 without sessions, where the SDK also builds a server for each request: ${shown.sessionlessUs.change('µs')}.`,
    ),
    lean && finding({ leanUs: lean.cpuUs }, (shown) => `The SDK's lowest-overhead stateless path uses ${shown.leanUs.in('µs')} in total.`),
  ];
}

function describeByteOverhead({ extraBytes, extraCpu, handshake, logged }: OverheadMeasures): Findings {
  const { bytes, cpuUs } = handshake;
  const breakEvenCallsByBytes = derive({ bytes, extraBytes }, (values) => values.bytes / values.extraBytes);
  const breakEvenCallsByCpu = derive({ cpuUs, extraUs: extraCpu.absolute }, (values) => values.cpuUs / values.extraUs);
  const hasBreakEven = isLowerBoundAbove(extraCpu.absolute, 0) && isKnown(cpuUs) && cpuUs.value > 0;
  return [
    finding({ extraBytes }, (shown) => `A stateless call transfers ${shown.extraBytes} more bytes, request and response combined.`),
    mergeFindings(
      finding(
        { bytes, evenInBytes: breakEvenCallsByBytes },
        (shown) => `A handshake transfers ${shown.bytes} bytes, so a session breaks even after ${shown.evenInBytes} calls.`,
      ),
      finding(
        { cpuUs, evenInCpu: breakEvenCallsByCpu },
        (shown) => hasBreakEven && `It takes about ${shown.cpuUs} µs of CPU, which breaks even after about ${shown.evenInCpu} calls.`,
      ),
    ),
    finding(
      { richBytes: logged.rich },
      (shown) => `With all client capabilities and trace context, a logged request is ${shown.richBytes} bytes.`,
    ),
  ];
}

const describeCrossCheck = ({ name, autocannonRatio }: Row): Finding | undefined =>
  finding({ autocannonRatio }, ({ autocannonRatio: ratio }) => {
    const verdict =
      Math.abs(ratio.value - 1) <= CROSS_CHECK_TOLERANCE
        ? 'which agrees'
        : `over ${formatPercent(CROSS_CHECK_TOLERANCE)} apart, so treat that peak rate as approximate`;
    return `To cross-check the load generator, autocannon loaded the same process (${name}). It reached ${ratio.percent} of mcpscale's peak rate, ${verdict}.`;
  });

function createOverheadTables({ rows, sweeps }: OverheadMeasures): Table[] {
  return [
    table('Cost per call, with 95% intervals', rows, {
      'CPU (µs)': ({ cpuUs }) => formatIntervalCell(cpuUs),
      'peak (calls/s)': ({ peakPerSec }) => formatIntervalCell(peakPerSec),
      'p50 (ms)': ({ p50Ms }) => p50Ms,
      'p99 (ms)': ({ p99Ms }) => p99Ms,
      'failed at the peak': ({ failedAtPeak }) => formatCell(failedAtPeak, (failed) => failed.percent),
      processes: ({ cpuUs }) => (isKnown(cpuUs) ? cpuUs.n : 0),
    }),
    table('Bytes per call on the socket', rows, {
      'request head': ({ requestHead }) => requestHead,
      'request body': ({ requestBody }) => requestBody,
      'reply head': ({ replyHead }) => replyHead,
      'reply body': ({ replyBody }) => replyBody,
      total: ({ bytes }) => bytes,
    }),
    table('By _meta, payload and tool count', sweeps, {
      'CPU (µs)': ({ cpuUs }) => formatIntervalCell(cpuUs),
      'bytes per call': ({ bytes }) => bytes,
    }),
  ];
}

function createCpuBreakdownChart(protocolUs: Measured, totalUs: Measured): BarChart {
  const rows = isKnown(protocolUs)
    ? [...createBarRows('the protocol alone, with no SDK', 0, protocolUs), ...createBarRows('on the SDK', 'stateless', totalUs)]
    : [];
  return { kind: 'bars', title: 'Per-call overhead of the stateless protocol', unit: 'server CPU (µs), with 95% intervals', rows };
}

/** The headline reports the service time at which the extra CPU is this share of a call. */
const ACCEPTABLE_OVERHEAD_SHARE = 0.05;

function createCostHeadline({ extraCpu: { absolute: extraUs }, protocolCpu, extraBytes, rows }: OverheadMeasures): Headline | undefined {
  const hasCpuOverhead = isKnown(extraUs) && extraUs.value > 0;
  const summary = mergeFindings(
    finding(
      { extraBytes, extraUs },
      (shown) => `A stateless call transfers ${shown.extraBytes} more bytes. Server CPU per call: ${shown.extraUs.change('µs')}.`,
    ),
    finding({ protocolUs: protocolCpu.absolute }, (shown) => `That is on the official SDK. With no SDK: ${shown.protocolUs.change('µs')}.`),
  );
  const clause = hasCpuOverhead
    ? `your tools take ${formatDuration(Number(((extraUs.interval?.[1] ?? extraUs.value) / 1000 / ACCEPTABLE_OVERHEAD_SHARE).toPrecision(2)))} or more, so that the extra CPU is at most 5% of a call`
    : undefined;
  const shown = rows.filter(({ protocol, tags }) => protocol !== 'sessionless' && tags.server !== 'lean');
  return createHeadline('cost', summary, { clause, chart: bars('Server CPU per call', 'µs', shown, ({ cpuUs }) => cpuUs) });
}

export function buildOverheadSection(measures: OverheadMeasures, arms: ArmRecord<OverheadFactors, OverheadPhaseName>[]): Section {
  const { rows, sweeps, protocolCpu, extraCpu } = measures;
  const sdkRows = armsWith(rows, { server: 'sdk' });
  const lightRate = rows[0] ? formatCell(rows[0].lightPerSec, String) : '';
  return {
    findings: [
      ...sdkRows.map(describeCallCost),
      ...describeCpuOverhead(measures),
      ...describeByteOverhead(measures),
      ...sdkRows.map(describeCrossCheck),
    ],
    headlines: [createCostHeadline(measures)],
    tables: createOverheadTables(measures),
    charts: [
      bars('Server CPU per call', 'µs, with 95% intervals', rows, ({ cpuUs }) => cpuUs),
      createCpuBreakdownChart(protocolCpu.absolute, extraCpu.absolute),
      bars('Bytes per call, request and response', 'bytes', rows, ({ bytes }) => bytes),
      byPercentile(`Latency at ${lightRate} evenly spaced calls/s`, armsWith(arms, { sweep: 'none' })),
      bars('Server CPU per call, by _meta, payload and tool count', 'µs, with 95% intervals', sweeps, ({ cpuUs }) => cpuUs),
    ],
  };
}
