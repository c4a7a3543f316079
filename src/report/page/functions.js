// The table of functions, and the callers and callees of the one that is picked.

import { colourOf, describeChange, describeScope, describeSource } from './describe.js';
import { byId, element, fill, swatch } from './dom.js';
import { formatCount, formatShare } from './format.js';
import { SortableTable } from './table.js';

/** @import { Calls } from './calls.js' */
/** @import { Data } from './data.js' */
/** @import { Amount } from './model.js' */
/** @import { State } from './state.js' */
/** @import { Column } from './table.js' */

/** @typedef {ReturnType<Calls['sumFunctions']>[number]} FunctionRow */

export class FunctionTable {
  #wholeWeight = 0;
  /** @type {State['view']} */
  #view = 'cpu';

  /**
   * @param {Data} data
   * @param {(change: Partial<State>) => void} update
   */
  constructor(data, update) {
    this.data = data;
    this.update = update;
    /** @type {Column<FunctionRow>[]} */
    const counts = [
      {
        title: 'Count',
        isNumber: true,
        key: (row) => row.total.count,
        show: (row) => formatCount(row.total.count),
      },
    ];
    /** @type {SortableTable<FunctionRow>} */
    this.table = new SortableTable(
      [
        this.#shareColumn('Self', (/** @type {FunctionRow} */ row) => row.self),
        this.#shareColumn('Total', (/** @type {FunctionRow} */ row) => row.total),
        ...(data.diff ? [] : counts),
        this.#nameColumn('Function'),
        { title: 'Module', key: ({ func }) => data.functions[func].module ?? '' },
        {
          title: 'Source',
          key: ({ node }) => describeSource(data, node, this.#view).replace(/.*\//, ''),
        },
      ],
      0,
    );
    fill(byId('function-table'), this.table.element);
  }

  /**
   * @template Row
   * @param {string} title
   * @param {(row: Row) => Amount} amountOf
   * @returns {Column<Row>}
   */
  #shareColumn(title, amountOf) {
    const { diff } = this.data;
    return {
      title,
      isNumber: true,
      key: (row) => Math.abs(amountOf(row).weight - 2 * amountOf(row).before),
      show: (row) =>
        diff ? describeChange(amountOf(row)) : formatShare(amountOf(row).weight, this.#wholeWeight),
    };
  }

  /**
   * @param {string} title
   * @returns {Column<{ func: number }>}
   */
  #nameColumn(title) {
    const { functions } = this.data;
    const pick = (/** @type {number} */ func) => {
      this.update({ focus: func });
      byId('neighbours').querySelector('h3')?.focus();
    };
    return {
      title,
      key: ({ func }) => functions[func].label,
      show: ({ func }) =>
        element(
          'button',
          { className: 'link', onclick: () => pick(func) },
          !this.data.diff && swatch(colourOf(functions[func])),
          functions[func].label,
        ),
    };
  }

  /**
   * @param {Calls} calls
   * @param {boolean[] | null} matches by function
   * @param {State} state
   * @param {number} zoomed the function that the graph is zoomed to; -1 for none
   */
  show(calls, matches, state, zoomed) {
    const { data } = this;
    const stacks =
      zoomed < 0 ? 'the stacks above' : `the stacks zoomed to ${data.functions[zoomed].label}`;
    fill(
      byId('function-scope'),
      data.diff
        ? `Before and after, in ${stacks}.`
        : `Shares of ${stacks}, ${describeScope(data, state, 'process')}.`,
    );
    this.#wholeWeight = calls.whole.weight;
    this.#view = state.view;
    // Every wait ends in the scheduler, so where self times tie, the callers decide.
    const rows = calls.sumFunctions().sort((a, b) => b.total.weight - a.total.weight);
    this.table.show(rows.filter(({ func }) => !matches || matches[func]));
  }

  /**
   * @param {Calls} calls
   * @param {number} func
   */
  showNeighbours(calls, func) {
    const panel = byId('neighbours');
    if (!this.data.functions[func]) {
      fill(
        panel,
        element('p', { className: 'quiet' }, 'Pick a function to see its callers and callees.'),
      );
      return;
    }
    const { callers, callees } = calls.findNeighbours(func);
    const list = (/** @type {string} */ title, /** @type {typeof callers} */ rows) =>
      rows.length > 0 &&
      new SortableTable(
        [
          this.#shareColumn('Total', (/** @type {typeof rows[0]} */ row) => row.amount),
          this.#nameColumn(title),
        ],
        0,
      ).show(rows);
    fill(
      panel,
      element('h3', { tabIndex: -1 }, this.data.functions[func].label),
      list('Called by', callers),
      list('Calls', callees),
    );
  }
}
