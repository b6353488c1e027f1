// A named cause, with its evidence and its remedy.

const DIAGNOSIS_KINDS = {
  'concurrency-limit': 'limit',
  'rate-limit': 'limit',
  'event-loop-blocking': 'defect',
  'latency-drift': 'defect',
  'no-recovery': 'defect',
  'error-as-text': 'defect',
  'cached-arguments': 'validity',
} as const;

export interface Diagnosis {
  id: keyof typeof DIAGNOSIS_KINDS;
  tool?: string;
  value: number;
  unit: string;
  evidence: string;
  fix: string;
}

export const describeDiagnosis = ({ id, evidence, fix }: Diagnosis): string =>
  `${DIAGNOSIS_KINDS[id] === 'limit' ? 'Limit' : 'Problem'} (${id}): ${evidence} ${fix}`;
