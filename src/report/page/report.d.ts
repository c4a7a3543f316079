// The parts of the JSON reports that the page reads; docs/formats.md describes them.

export type View = 'cpu' | 'wait' | 'io' | 'guest-wait' | 'queue';

export interface Latency {
  count: number;
  time_ns: number;
  p50_ns: number | null;
  p99_ns: number | null;
  latencies: { from_ns: number; count: number }[];
}

export interface Exit extends Latency {
  reason: string;
  places: { access: string | null; address: string | null; function: string | null }[];
}

export interface Traffic {
  guest: (Latency & { bytes: number }) | null;
  host: (Latency & { bytes: number }) | null;
  qemu: { count: number; time_ns: number; bytes: number } | null;
}

export interface Finding {
  id: string;
  summary: string;
  evidence: Record<string, number>;
  stack: { view: View; thread: string; frames: string[] } | null;
  remedy: string;
  command: string | null;
  undo: string | null;
  trade_off: string;
}

export interface Stall {
  start_ns: number;
  duration_ns: number;
  who: string;
  summary: string;
  stack: Finding['stack'];
}

export interface Report {
  target: { name: string | null };
  facts: Record<string, string | undefined>;
  duration_ns: number;
  samples: number;
  range: { from_ns: number; to_ns: number; whole: boolean; process: string | null };
  loss: { summary: string } | null;
  overhead: { summary: string };
  verdict: string;
  verdict_summary: string;
  stalls: Stall[] | null;
  findings: Finding[];
  exits: Exit[] | null;
  disks: ({ name: string } & Record<'read' | 'write' | 'flush' | 'discard' | 'zero', Traffic>)[];
  gaps: { summary: string; remedy: string }[];
  stacks: { total: number; complete: number; cut: Record<string, number> };
  unnamed: {
    layer: string;
    path: string | null;
    total: number;
    remedy: string | null;
    command: string | null;
  }[];
}

export interface Change {
  name: string;
  measure: string;
  unit: 'ns/s' | '1/s' | 'B/s' | 'ns';
  before: number;
  after: number;
}

export interface Diff extends Record<'budget' | 'exits' | 'disks' | 'functions', Change[] | null> {
  before: Pick<Report, 'duration_ns' | 'samples' | 'range'> & {
    name: string | null;
    losses: string[];
  };
  after: Diff['before'];
  settings: { name: string; before: string | null; after: string | null }[];
  tuning: { verdict: string }[];
  findings: { id: string; summary: string; change: 'went' | 'came' | 'stayed' }[] | null;
}

/** A function, a marker, or the threads that share a name. */
export interface Func {
  label: string;
  kind: 'thread' | 'code' | 'marker' | 'exit' | 'cut' | 'inferred';
  layer: string;
  module: string | null;
}

export interface Thread {
  tid: number;
  name: string;
  role: string;
  /** It is no thread, but one kind of the guest's waits. */
  of_guest: boolean;
}

export interface Process {
  name: string;
  pid: number | null;
  program: string | null;
  cgroup: string | null;
}

/** What html-data.c writes ahead of the numbers. */
export interface Contents {
  view: View;
  is_timed: boolean;
  from_ms: number;
  to_ms: number;
  grain_ns: number;
  lost?: string | null;
  report?: Report;
  diff?: Diff;
  cuts: Record<string, string>;
  threads: Thread[];
  processes: Process[];
  functions: Func[];
  files: string[];
  counter_ids: string[];
}
