// Sums the samples that a State selects, as src/analysis does for the other reports.

import { VIEWS } from './data.js';
import { Rounder, shareInRange } from './tallies.js';

/** @import { Data } from './data.js' */
/** @import { State } from './state.js' */

/**
 * In a diff, the weight is that of both recordings together, for each of their seconds.
 * What is marked is the weight of the stacks behind a finding.
 * @typedef {{ weight: number, count: number, before: number, marked: number }} Amount
 */

/** An Amount for each of many things. */
export class Amounts {
  /** @param {number} length */
  constructor(length) {
    this.weight = new Float64Array(length);
    this.count = new Float64Array(length);
    this.before = new Float64Array(length);
    this.marked = new Float64Array(length);
  }

  /**
   * @param {number} index
   * @param {Amounts} other
   * @param {number} otherIndex
   */
  add(index, other, otherIndex) {
    this.weight[index] += other.weight[otherIndex];
    this.count[index] += other.count[otherIndex];
    this.before[index] += other.before[otherIndex];
    this.marked[index] += other.marked[otherIndex];
  }

  /**
   * @param {number} index
   * @returns {Amount}
   */
  get(index) {
    return {
      weight: this.weight[index],
      count: this.count[index],
      before: this.before[index],
      marked: this.marked[index],
    };
  }

  /** @param {Iterable<number>} indexes */
  sum(indexes) {
    const total = new Amounts(1);
    for (const index of indexes) total.add(0, this, index);
    return total.get(0);
  }
}

/** The shape of the tree of calls, which no choice changes. */
export class Tree {
  /** @param {Data} data */
  constructor(data) {
    const { parent, func, length } = data.nodes;
    this.firstChild = new Int32Array(length);
    this.nextSibling = new Int32Array(length);
    for (let node = length - 1; node > 0; node--) {
      this.nextSibling[node] = this.firstChild[parent[node]];
      this.firstChild[parent[node]] = node;
    }

    /** Whether a node's function is not among its callers; a recursive call counts once. */
    this.isOutermost = new Uint8Array(length);
    const depths = new Int32Array(data.functions.length);
    for (let node = this.firstChild[0]; node !== 0;) {
      this.isOutermost[node] = depths[func[node]]++ === 0 ? 1 : 0;
      let next = this.firstChild[node];
      for (; next === 0 && node !== 0; node = parent[node]) {
        depths[func[node]]--;
        next = this.nextSibling[node];
      }
      node = next;
    }
  }

  /** @param {number} node */
  childrenOf(node) {
    const children = [];
    for (let child = this.firstChild[node]; child !== 0; child = this.nextSibling[child])
      children.push(child);
    return children;
  }
}

/**
 * @param {import('./report.js').Thread} thread
 * @param {State} state
 */
export function isThreadChosen(thread, state) {
  return state.thread === '' || state.thread === thread.label || state.thread === `${thread.tid}`;
}

/**
 * @param {Data} data
 * @param {State} state
 */
function sumStacks({ stacks, ticks, spans, chunks }, { from, to }) {
  const amounts = new Amounts(stacks.length);
  for (let i = 0; i < ticks.length; i++) {
    if (ticks.ms[i] < from || ticks.ms[i] >= to) continue;
    amounts.weight[ticks.stack[i]] += ticks.weight[i];
    amounts.count[ticks.stack[i]]++;
  }
  // As in range.c, a chunk that is cut is shared pro rata.
  const edges = [from * 1e6, to * 1e6]
    .map((ns) => chunks.to.findIndex((chunkEnd) => ns < chunkEnd))
    .filter((chunk) => chunk >= 0);
  const rounder = new Rounder();
  for (let i = 0; i < spans.length; i++) {
    const stack = spans.stack[i];
    let start = spans.ns[i];
    let stop = start + Math.max(spans.span[i], 1);
    for (const chunk of edges)
      if (chunks.from[chunk] <= start && stop <= chunks.to[chunk])
        [start, stop] = [chunks.from[chunk], chunks.to[chunk]];
    const share = shareInRange(start, stop, { from, to });
    if (share <= 0) continue;
    amounts.weight[stack] += spans.weight[i] * share;
    amounts.count[stack] += rounder.share(stacks.view[stack], spans.count[i], share);
  }
  return amounts;
}

export class Selection {
  /**
   * @param {Data} data
   * @param {State} state
   */
  constructor(data, state) {
    const { stacks, nodes, proofs } = data;
    const byStack = sumStacks(data, state);
    const isOnlyMarked = state.only && proofs.proof.includes(state.proof);
    const chosen = data.threads.map((thread) => isThreadChosen(thread, state));
    for (let i = 0; i < proofs.length; i++)
      if (proofs.proof[i] === state.proof)
        byStack.marked[proofs.stack[i]] = byStack.weight[proofs.stack[i]];
    this.data = data;
    this.view = state.view;
    this.process = state.process;
    this.byStack = byStack;
    /** @type {number[]} Those that pass every choice but that of a process. */
    this.stacksOfAllProcesses = [];
    this.self = new Amounts(nodes.length);
    for (let i = 0; i < stacks.length; i++) {
      if (VIEWS[stacks.view[i]] !== state.view || !chosen[stacks.thread[i]]) continue;
      if (stacks.before[i]) byStack.before[i] = byStack.weight[i];
      if (!byStack.marked[i] && (isOnlyMarked || (stacks.idle[i] && !state.idle))) continue;
      this.stacksOfAllProcesses.push(i);
      if (state.process === '' || state.process === this.#processOf(i)?.name)
        this.self.add(stacks.node[i], byStack, i);
    }
    this.weightOfAllProcesses = byStack.sum(this.stacksOfAllProcesses).weight;
  }

  /**
   * @param {number} stack
   * @returns {import('./report.js').Process | undefined}
   */
  #processOf(stack) {
    return this.data.processes[this.data.stacks.process[stack] - 1];
  }

  /**
   * The function with the most self time in some stacks; -1 if all end in markers.
   * @param {number[]} group
   */
  #findHottest(group) {
    const { functions, nodes, stacks } = this.data;
    let hottest = { func: -1, weight: 0 };
    for (const [func, own] of groupBy(group, (stack) => nodes.func[stacks.node[stack]])) {
      const { weight } = this.byStack.sum(own);
      if (functions[func].kind === 'code' && weight > hottest.weight) hottest = { func, weight };
    }
    return hottest.func;
  }

  /** The processes that have samples, by name, whichever of them is chosen. */
  sumProcesses() {
    const owned = this.stacksOfAllProcesses.filter(
      (stack) => this.#processOf(stack) && this.byStack.weight[stack] > 0,
    );
    return [...groupBy(owned, (stack) => this.#processOf(stack)?.name ?? '')].map(
      ([name, group]) => ({
        name,
        processes: [...new Set(group.flatMap((stack) => this.#processOf(stack) ?? []))],
        amount: this.byStack.sum(group),
        hottest: this.#findHottest(group),
      }),
    );
  }
}

/**
 * @template Item, Key
 * @param {Item[]} items
 * @param {(item: Item) => Key} keyOf
 */
export function groupBy(items, keyOf) {
  /** @type {Map<Key, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
