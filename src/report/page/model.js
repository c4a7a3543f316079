// Sums the samples that a State selects, as src/analysis does for the other reports.

import { VIEWS } from './data.js';

/** @import { Data } from './data.js' */
/** @import { State } from './state.js' */

/**
 * In a diff, the weight is that of both recordings together, for each of their seconds.
 * @typedef {{ weight: number, count: number, before: number }} Amount
 */

/** An Amount for each of many things. */
export class Amounts {
  /** @param {number} length */
  constructor(length) {
    this.weight = new Float64Array(length);
    this.count = new Float64Array(length);
    this.before = new Float64Array(length);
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
  }

  /**
   * @param {number} index
   * @returns {Amount}
   */
  get(index) {
    return { weight: this.weight[index], count: this.count[index], before: this.before[index] };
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
  return state.thread === '' || state.thread === thread.name || state.thread === `${thread.tid}`;
}

/**
 * @param {Data} data
 * @param {State} state
 */
function sumStacks({ stacks, ticks, spans, chunks }, { from, to }) {
  const amounts = new Amounts(stacks.length);
  const end = to || Infinity;
  for (let i = 0; i < ticks.length; i++) {
    if (ticks.ms[i] < from || ticks.ms[i] >= end) continue;
    amounts.weight[ticks.stack[i]] += ticks.weight[i];
    amounts.count[ticks.stack[i]]++;
  }
  // As in range.c, a chunk that is cut is shared pro rata, and counts carry their rounding along.
  const edges = [from * 1e6, end * 1e6]
    .map((ns) => chunks.to.findIndex((chunkEnd) => ns < chunkEnd))
    .filter((chunk) => chunk >= 0);
  const owed = VIEWS.map(() => 0);
  for (let i = 0; i < spans.length; i++) {
    const stack = spans.stack[i];
    let start = spans.ns[i];
    let stop = start + Math.max(spans.span[i], 1);
    for (const chunk of edges)
      if (chunks.from[chunk] <= start && stop <= chunks.to[chunk])
        [start, stop] = [chunks.from[chunk], chunks.to[chunk]];
    const share = (Math.min(stop, end * 1e6) - Math.max(start, from * 1e6)) / (stop - start);
    if (share <= 0) continue;
    const due = owed[stacks.view[stack]] + spans.count[i] * share;
    const count =
      share < 1 ? Math.min(Math.round(Math.max(due, 0)), spans.count[i]) : spans.count[i];
    owed[stacks.view[stack]] = due - count;
    amounts.weight[stack] += spans.weight[i] * share;
    amounts.count[stack] += count;
  }
  return amounts;
}

export class Selection {
  /**
   * @param {Data} data
   * @param {Tree} tree
   * @param {State} state
   */
  constructor(data, tree, state) {
    const { stacks, nodes } = data;
    const byStack = sumStacks(data, state);
    const chosen = data.threads.map((thread) => isThreadChosen(thread, state));
    this.data = data;
    this.tree = tree;
    this.view = state.view;
    this.process = state.process;
    this.byStack = byStack;
    /** @type {number[]} Those that pass every choice but that of a process. */
    this.stacksOfAllProcesses = [];
    this.self = new Amounts(nodes.length);
    for (let i = 0; i < stacks.length; i++) {
      if (VIEWS[stacks.view[i]] !== state.view || !chosen[stacks.thread[i]]) continue;
      if (stacks.before[i]) byStack.before[i] = byStack.weight[i];
      if (stacks.idle[i] && !state.idle) continue;
      this.stacksOfAllProcesses.push(i);
      if (state.process === '' || state.process === this.#processOf(i)?.name)
        this.self.add(stacks.node[i], byStack, i);
    }
    this.weightOfAllProcesses = byStack.sum(this.stacksOfAllProcesses).weight;

    this.total = new Amounts(nodes.length);
    for (let node = nodes.length - 1; node > 0; node--) {
      this.total.add(node, this.self, node);
      this.total.add(nodes.parent[node], this.total, node);
    }
    this.whole = this.total.get(0);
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

  /** The functions that have samples, each with the node where it has the most. */
  sumFunctions() {
    const { functions, nodes } = this.data;
    const self = new Amounts(functions.length);
    const total = new Amounts(functions.length);
    const heaviest = new Int32Array(functions.length);
    for (let node = 1; node < nodes.length; node++) {
      const func = nodes.func[node];
      if (this.total.weight[node] === 0 || functions[func].kind !== 'code') continue;
      self.add(func, this.self, node);
      if (this.tree.isOutermost[node]) total.add(func, this.total, node);
      if (heaviest[func] === 0 || this.self.weight[node] > this.self.weight[heaviest[func]])
        heaviest[func] = node;
    }
    return [...functions.keys()]
      .filter((func) => heaviest[func] !== 0)
      .map((func) => ({
        func,
        node: heaviest[func],
        self: self.get(func),
        total: total.get(func),
      }));
  }

  /** @param {boolean[]} matches by function */
  sumMatching(matches) {
    const { parent, func, length } = this.data.nodes;
    const isWithin = new Uint8Array(length);
    const outermost = [];
    for (let node = 1; node < length; node++) {
      isWithin[node] = isWithin[parent[node]] || (matches[func[node]] ? 1 : 0);
      if (isWithin[node] && !isWithin[parent[node]]) outermost.push(node);
    }
    return this.total.sum(outermost);
  }

  /** @param {number} wanted a function */
  findNeighbours(wanted) {
    const { parent, func, length } = this.data.nodes;
    const calls = [];
    for (let node = 1; node < length; node++)
      if (func[node] === wanted && this.tree.isOutermost[node]) calls.push(node);
    const callees = calls.flatMap((node) => this.tree.childrenOf(node));
    const sumBy = (/** @type {number[]} */ nodes, /** @type {(node: number) => number} */ key) =>
      [...groupBy(nodes, key)]
        .map(([neighbour, group]) => ({ func: neighbour, amount: this.total.sum(group) }))
        .filter(({ amount }) => amount.weight > 0);
    return {
      callers: sumBy(calls, (node) => func[parent[node]]),
      callees: sumBy(callees, (node) => func[node]),
    };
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

/**
 * @param {Data} data
 * @param {string} search plain text, or a regular expression
 */
export function matchFunctions(data, search) {
  const text = search.toLowerCase();
  let pattern = /$./;
  try {
    pattern = new RegExp(search, 'i');
  } catch {
    // It is plain text, then.
  }
  return data.functions.map(
    ({ label }) => label.toLowerCase().includes(text) || pattern.test(label),
  );
}
