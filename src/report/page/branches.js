// The flame graph's tree, from the threads down or from the leaves up. A branch finds its children
// only when it is drawn, so a huge profile costs no more than what fits on the screen.

import { groupBy } from './model.js';

/** @import { Calls } from './calls.js' */
/** @import { Amount } from './model.js' */

export class Branch {
  /** @type {Branch[] | undefined} */
  #children;

  /**
   * @param {Branch | null} parent
   * @param {number} func -1 for the root
   * @param {number} node one that it stands for
   * @param {Amount} amount
   * @param {(parent: Branch) => Branch[]} grow
   */
  constructor(parent, func, node, amount, grow) {
    this.parent = parent;
    this.func = func;
    this.node = node;
    this.amount = amount;
    this.grow = grow;
  }

  /** @returns {Branch[]} heaviest first */
  get children() {
    return (this.#children ??= this.grow(this).sort((a, b) => b.amount.weight - a.amount.weight));
  }

  /** @returns {Branch[]} from the root to this one */
  get lineage() {
    return this.parent ? [...this.parent.lineage, this] : [this];
  }

  get path() {
    return this.lineage.slice(1).map((branch) => branch.func);
  }

  /**
   * @param {number[]} path
   * @returns {Branch} the furthest that is there
   */
  follow([func, ...rest]) {
    return this.children.find((child) => child.func === func)?.follow(rest) ?? this;
  }
}

/** @param {Calls} calls */
export function growFromThreads({ data, tree, total, whole }) {
  /** @type {(parent: Branch) => Branch[]} */
  const grow = (parent) =>
    tree
      .childrenOf(parent.node)
      .filter((node) => total.weight[node] > 0)
      .map((node) => new Branch(parent, data.nodes.func[node], node, total.get(node), grow));
  return new Branch(null, -1, 0, whole, grow);
}

/** @param {Calls} calls */
export function growFromLeaves({ data, self, whole }) {
  const { func, parent: callerOf, length } = data.nodes;
  /** @type {(walks: { leaf: number, node: number }[]) => (parent: Branch) => Branch[]} */
  const growAlong = (walks) => (parent) =>
    [...groupBy(walks, ({ node }) => func[node])].map(([key, group]) => {
      const amount = self.sum(group.map(({ leaf }) => leaf));
      const grow = (/** @type {Branch} */ branch) =>
        growAlong(
          group
            .map(({ leaf, node }) => ({ leaf, node: callerOf[node] }))
            .filter(({ node }) => node !== 0),
        )(branch);
      return new Branch(parent, key, group[0].node, amount, grow);
    });
  const leaves = [];
  for (let node = 1; node < length; node++)
    if (self.weight[node] > 0) leaves.push({ leaf: node, node });
  return new Branch(null, -1, 0, whole, growAlong(leaves));
}
