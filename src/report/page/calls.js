// Sums some stacks over the tree of calls, by node and by function.

import { Amounts, groupBy } from './model.js';

/** @import { Data } from './data.js' */
/** @import { Tree } from './model.js' */

export class Calls {
  /**
   * @param {Data} data
   * @param {Tree} tree
   * @param {Amounts} self by node: the stacks that end there
   */
  constructor(data, tree, self) {
    const { parent, length } = data.nodes;
    this.data = data;
    this.tree = tree;
    this.self = self;
    this.total = new Amounts(length);
    for (let node = length - 1; node > 0; node--) {
      this.total.add(node, self, node);
      this.total.add(parent[node], this.total, node);
    }
    this.whole = this.total.get(0);
  }

  /**
   * Only the stacks that begin with some functions, or if inverted, that end with them.
   * @param {number[]} path
   * @param {boolean} isInverted
   */
  narrow(path, isInverted) {
    const { parent, func, length } = this.data.nodes;
    const self = new Amounts(length);
    // For each node, how many of the path's functions it and its callers are; -1 once they differ.
    const followed = new Int32Array(length);
    const begins = (/** @type {number} */ node) => {
      const above = followed[parent[node]];
      followed[node] =
        above === path.length ? above : above >= 0 && func[node] === path[above] ? above + 1 : -1;
      return followed[node] === path.length;
    };
    const ends = (/** @type {number} */ node) => {
      let i = 0;
      for (; node !== 0 && func[node] === path[i]; i++) node = parent[node];
      return i === path.length;
    };
    for (let node = 1; node < length; node++)
      if (isInverted ? ends(node) : begins(node)) self.add(node, this.self, node);
    return new Calls(this.data, this.tree, self);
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
