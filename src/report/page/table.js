// A table that sorts by whichever heading is pressed.

import { element, fill } from './dom.js';
import { formatCount } from './format.js';

/** Nobody reads further, and the browser would crawl. */
const MAX_ROWS = 200;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string} key to sort by
 * @property {(row: Row) => Node | string} [show] if not the key itself
 * @property {boolean} [isNumber]
 */

/** @template Row */
export class SortableTable {
  /** @type {Row[]} */
  #rows = [];

  /**
   * @param {Column<Row>[]} columns
   * @param {number} sortedBy a column of numbers
   * @param {string} narrowing how to get fewer rows
   */
  constructor(columns, sortedBy, narrowing = 'search') {
    this.narrowing = narrowing;
    this.columns = columns;
    this.sortedBy = sortedBy;
    this.isFalling = true;
    this.headings = columns.map(({ title, isNumber }, index) =>
      element(
        'th',
        { className: isNumber ? 'number' : '' },
        element('button', { onclick: () => this.#sortBy(index) }, title),
      ),
    );
    this.body = element('tbody');
    this.element = element(
      'table',
      {},
      element('thead', {}, element('tr', {}, ...this.headings)),
      this.body,
    );
  }

  /** @param {number} index */
  #sortBy(index) {
    this.isFalling =
      index === this.sortedBy ? !this.isFalling : Boolean(this.columns[index].isNumber);
    this.sortedBy = index;
    this.show(this.#rows);
  }

  /** @param {Row} row */
  #makeRow(row) {
    const cells = this.columns.map(({ key, show, isNumber }) =>
      element('td', { className: isNumber ? 'number' : '' }, show ? show(row) : `${key(row)}`),
    );
    return element('tr', {}, ...cells);
  }

  /** @param {Row[]} rows */
  show(rows) {
    const sign = this.isFalling ? -1 : 1;
    const keyed = rows.map((row) => ({ row, key: this.columns[this.sortedBy].key(row) }));
    const rest = `And ${formatCount(rows.length - MAX_ROWS)} more; ${this.narrowing} to narrow them down.`;
    this.#rows = rows;
    keyed.sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key)));
    this.headings.forEach((heading, index) => {
      heading.ariaSort =
        index !== this.sortedBy ? null : this.isFalling ? 'descending' : 'ascending';
    });
    fill(
      this.body,
      ...keyed.slice(0, MAX_ROWS).map(({ row }) => this.#makeRow(row)),
      rows.length > MAX_ROWS &&
        element(
          'tr',
          {},
          element('td', { colSpan: this.columns.length, className: 'quiet' }, rest),
        ),
    );
    return this.element;
  }
}
