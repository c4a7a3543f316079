// The parts of the JSON reports that the page reads; docs/formats.md describes them.

export type View = 'cpu' | 'wait' | 'io' | 'guest-wait' | 'queue' | 'net';

/** Which of a disk's sides were timed. Their figures come from the tallies. */
export type Traffic = Record<'guest' | 'host' | 'qemu', object | null>;

/** Its figures come from the tallies too. */
export interface Nic {
  name: string;
  tap: string | null;
  model: string | null;
  backend: string | null;
  counted_by: 'guest' | 'tap' | null;
}

export interface Finding {
  id: string;
  summary: string;
  evidence: Record<string, number>;
  proof: { stacks: number; time_ns: number; untaken_ns: number; claimed_ns: number } | null;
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
}

export interface Report {
  target: {
    name: string | null;
    platform: string | null;
    platform_id: string | null;
    owner: string | null;
  };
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
  exits: { reason: string; meaning: string | null }[] | null;
  disks: ({ name: string } & Record<'read' | 'write' | 'flush' | 'discard' | 'zero', Traffic>)[];
  nics: Nic[] | null;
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

export interface Figures {
  unit: 'ns/s' | '1/s' | 'B/s' | 'ns';
  before: number;
  after: number;
}

export interface Change extends Figures {
  name: string;
  measure: string;
}

export interface Impact extends Figures {
  title: string;
  effect: 'better' | 'worse';
  ns_per_s: number;
  is_share: boolean;
}

export interface Diff extends Record<
  'budget' | 'exits' | 'disks' | 'nics' | 'functions',
  Change[] | null
> {
  before: Pick<Report, 'duration_ns' | 'samples' | 'range'> & {
    name: string | null;
    file: string;
    losses: string[];
  };
  after: Diff['before'];
  settings: { name: string; before: string | null; after: string | null }[];
  ranking: Impact[] | null;
  tuning: { better: 'before' | 'after' | null; verdict: string }[];
  findings: { id: string; summary: string; change: 'went' | 'came' | 'stayed' }[] | null;
}

/** A function, a marker, or the threads that share a label. */
export interface Func {
  label: string;
  kind: 'thread' | 'code' | 'marker' | 'exit' | 'cut' | 'inferred';
  layer: string;
  module: string | null;
}

export interface Thread {
  tid: number;
  label: string;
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

/** What a counter counts; docs/formats.md lists the names. */
export interface TallyKey {
  name: string;
  label: string;
  thread: number | null;
  /** Where exits came from; empty if that is not known. */
  place?: string;
  operation?: string;
  /** Of the network's: which interface and queue. */
  code?: number;
}

/** What html-data.c writes ahead of the numbers. */
export interface Contents {
  view: View;
  is_timed: boolean;
  is_imported: boolean;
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
  tally_kinds: Omit<TallyKey, 'thread'>[];
}
