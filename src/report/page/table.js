// A table that sorts by whichever heading is pressed.

import { element, fill } from './dom.js';
import { formatCount } from './format.js';
import { makeOneTabStop } from './keyboard.js';

/** Nobody reads further, and the browser would crawl. */
const MAX_ROWS = 200;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string} key to sort by
 * @property {(row: Row) => Node | string} [show] if not the key itself
 * @property {boolean} [isNumber]
 * @property {boolean} [isUnordered] it can't be sorted by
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
    this.headings = columns.map(({ title, isNumber, isUnordered }, index) =>
      element(
        'th',
        { className: isNumber ? 'number' : '' },
        isUnordered ? title : element('button', { onclick: () => this.#sortBy(index) }, title),
      ),
    );
    this.body = element('tbody');
    const head = element('thead', {}, element('tr', {}, ...this.headings));
    this.element = element('table', {}, head, this.body);
    makeOneTabStop(head);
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

  /** @param {string} text */
  #makeNote(text) {
    return element(
      'tr',
      {},
      element('td', { colSpan: this.columns.length, className: 'quiet' }, text),
    );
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
      rows.length > MAX_ROWS && this.#makeNote(rest),
      rows.length === 0 && this.#makeNote('None for this choice.'),
    );
    makeOneTabStop(this.body);
    return this.element;
  }
}
