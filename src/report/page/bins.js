// What the timeline draws: the time that each thread spent in each state, in equal stretches.

import { VIEWS } from './data.js';

/** @import { Data } from './data.js' */

const LEAST_BINS = 20;
const MAX_BINS = 200;
const LEAST_BIN_MS = 100;
/** A typical stretch fills at least this much of its lane, however high the bursts. */
const LEAST_TYPICAL_HEIGHT = 1 / 3;

export const STATES = [
  'guest-user',
  'guest-kernel',
  'host-kernel',
  'host-user',
  'blocked',
  'run-queue',
  'throttled',
];

/** The parts of the time budget that stacks don't place in time, and the states that they are. */
const WAITING_PARTS = { 'run-queue': 'run-queue', throttled: 'throttled' };
const ALL_PARTS = {
  ...WAITING_PARTS,
  blocked: 'blocked',
  guest: 'guest',
  kvm: 'host-kernel',
  running: 'host-user',
};

export class Bins {
  /** @type {Map<number, Float64Array>} by thread */
  #lanes = new Map();

  /** @param {Data} data */
  constructor(data) {
    const ms = data.to_ms - data.from_ms;
    const wanted = Math.max(LEAST_BINS, Math.min(MAX_BINS, Math.round(ms / LEAST_BIN_MS)));
    this.fromMs = data.from_ms;
    // Ticks are in whole milliseconds, so a finer bin would be empty.
    this.length = Math.min(wanted, ms);
    this.binMs = ms / this.length;
    this.#addStacks(data);
    this.#addBudget(data);
    /** The weight that fills a lane's height. */
    this.full = data.is_timed && !data.is_imported ? this.binMs * 1e6 : this.#findCeiling(data);
  }

  /**
   * @param {number} thread
   * @param {number} bin
   * @returns {number[]} by state
   */
  weightsAt(thread, bin) {
    return [
      ...(this.#lanes.get(thread)?.subarray(bin * STATES.length, (bin + 1) * STATES.length) ?? []),
    ];
  }

  /** @param {number} thread */
  weightOf(thread) {
    return this.#lanes.get(thread)?.reduce((a, b) => a + b) ?? 0;
  }

  /**
   * Other events than time have no natural ceiling, and the highest burst would flatten the rest.
   * @param {Data} data
   */
  #findCeiling({ is_timed }) {
    const sums = [...this.#lanes.keys()]
      .flatMap((thread) =>
        Array.from({ length: this.length }, (_, bin) =>
          this.weightsAt(thread, bin).reduce((a, b) => a + b),
        ),
      )
      .filter((sum) => sum > 0)
      .sort((a, b) => a - b);
    const typical = sums[(sums.length - 1) >> 1] ?? 1;
    return Math.min(
      typical / LEAST_TYPICAL_HEIGHT,
      is_timed ? this.binMs * 1e6 : (sums.at(-1) ?? 1),
    );
  }

  /** @param {Data} data */
  #addStacks({ functions, stacks, nodes, ticks, spans }) {
    const layers = Array.from(stacks.node, (node) =>
      STATES.indexOf(functions[nodes.func[node]].layer),
    );
    for (let i = 0; i < ticks.length; i++) {
      const stack = ticks.stack[i];
      if (!stacks.idle[stack])
        this.#add(stacks.thread[stack], layers[stack], ticks.ms[i], 0, ticks.weight[i]);
    }
    for (let i = 0; i < spans.length; i++) {
      const stack = spans.stack[i];
      const view = VIEWS[stacks.view[stack]];
      if ((view === 'cpu' || view === 'wait') && !stacks.idle[stack])
        this.#add(
          stacks.thread[stack],
          view === 'cpu' ? layers[stack] : STATES.indexOf('blocked'),
          spans.ns[i] / 1e6,
          spans.span[i] / 1e6,
          spans.weight[i],
        );
    }
  }

  /**
   * A long recording's budget is finer than its stacks, which then tell only the guest's mode.
   * @param {Data} data
   */
  #addBudget({ tallies, tally_keys, grain_ns }) {
    const sampled = this.#lanes;
    const states = new Map(Object.entries(grain_ns > 0 ? ALL_PARTS : WAITING_PARTS));
    if (grain_ns > 0 && tally_keys.some(({ name }) => name === 'budget')) this.#lanes = new Map();
    for (let i = 0; i < tallies.length; i++) {
      const { name, label, thread } = tally_keys[tallies.key[i]];
      const state = states.get(label);
      if (name !== 'budget' || thread === null || !state) continue;
      const from = tallies.ns[i] / 1e6;
      const add = (/** @type {string} */ wanted, /** @type {number} */ share) =>
        this.#add(
          thread,
          STATES.indexOf(wanted),
          from,
          tallies.span[i] / 1e6,
          share * tallies.sum[i],
        );
      if (state === 'guest') {
        const bin = Math.min(this.length - 1, Math.floor((from - this.fromMs) / this.binMs));
        const [user = 0, kernel = 0] = sampled.get(thread)?.subarray(bin * STATES.length) ?? [];
        add('guest-user', user / (user + kernel || 1));
        add('guest-kernel', 1 - user / (user + kernel || 1));
      } else {
        add(state, 1);
      }
    }
  }

  /**
   * @param {number} thread
   * @param {number} state
   * @param {number} ms
   * @param {number} spanMs
   * @param {number} weight
   */
  #add(thread, state, ms, spanMs, weight) {
    const start = (ms - this.fromMs) / this.binMs;
    const end = start + spanMs / this.binMs;
    let lane = this.#lanes.get(thread);
    if (!lane) this.#lanes.set(thread, (lane = new Float64Array(this.length * STATES.length)));
    for (let bin = Math.max(0, Math.floor(start)); bin <= end && bin < this.length; bin++)
      lane[bin * STATES.length + state] +=
        spanMs > 0
          ? (weight * (Math.min(end, bin + 1) - Math.max(start, bin))) / (end - start)
          : weight;
  }
}
