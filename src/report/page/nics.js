// The network's interfaces: their table for the chosen time, and what their lanes are made of.

import { describeScope } from './describe.js';
import { byId, fill } from './dom.js';
import { formatBytes, formatCount } from './format.js';
import { SortableTable } from './table.js';

/** @import { Data } from './data.js' */
/** @import { Nic, Report, TallyKey } from './report.js' */
/** @import { State } from './state.js' */
/** @import { Column } from './table.js' */
/** @import { Tally } from './tallies.js' */

/** In place of an interface's number, as in net-counters.h. */
const SOCKETS_CODE = 32;

/**
 * Returns a test for the tallies of one of an interface's counts.
 * @param {Nic} nic
 * @param {number} number
 * @param {string} id such as "rx_bytes"
 * @returns {(key: TallyKey) => boolean}
 */
export function countsTraffic(nic, number, id) {
  return ({ name, label, code }) =>
    code === number && name === `net.${nic.counted_by}` && label === id;
}

/**
 * Likewise for its drops, wherever they were.
 * @param {number} number
 * @returns {(key: TallyKey) => boolean}
 */
export function countsDrops(number) {
  return ({ name, label, code }) =>
    code === number && name !== 'net.socket' && /^[rt]x_(limit_)?drops$/.test(label);
}

export const countsSocketDrops = countsDrops(SOCKETS_CODE);

/**
 * @param {Report} report
 * @param {Tally[]} tallies
 */
function listNics({ nics }, tallies) {
  const sum = (/** @type {(key: TallyKey) => boolean} */ test) =>
    tallies.filter(test).reduce((all, { total }) => all + total.sum, 0);
  return (nics ?? [])
    .map((nic, number) => ({
      nic,
      rxPackets: sum(countsTraffic(nic, number, 'rx_packets')),
      rxBytes: sum(countsTraffic(nic, number, 'rx_bytes')),
      txPackets: sum(countsTraffic(nic, number, 'tx_packets')),
      txBytes: sum(countsTraffic(nic, number, 'tx_bytes')),
      drops: sum(countsDrops(number)),
    }))
    .filter(({ nic }) => nic.counted_by !== null);
}

export class NicTable {
  /**
   * @param {Data} data
   * @param {Report} report
   */
  constructor(data, report) {
    /** @typedef {ReturnType<typeof listNics>[0]} Row */
    /**
     * @param {string} title
     * @param {Exclude<keyof Row, 'nic'>} member
     * @param {(value: number) => string} format
     * @returns {Column<Row>}
     */
    const figure = (title, member, format) => ({
      title,
      isNumber: true,
      key: (row) => row[member],
      show: (row) => format(row[member]),
    });
    /** @type {Column<Row>[]} */
    const columns = [
      { title: 'Interface', key: ({ nic }) => nic.name },
      {
        title: 'Kind',
        key: ({ nic }) => [nic.model, nic.backend, nic.tap].filter(Boolean).join(', '),
      },
      figure('Packets in', 'rxPackets', formatCount),
      figure('Bytes in', 'rxBytes', formatBytes),
      figure('Packets out', 'txPackets', formatCount),
      figure('Bytes out', 'txBytes', formatBytes),
      figure('Dropped', 'drops', formatCount),
    ];
    this.data = data;
    this.report = report;
    this.table = new SortableTable(columns, 5);
    byId('nics').hidden = listNics(report, []).length === 0;
    fill(byId('nic-table'), this.table.element);
  }

  /**
   * @param {Tally[]} tallies
   * @param {State} state
   */
  show(tallies, state) {
    fill(byId('nic-scope'), `As the guest sees them, ${describeScope(this.data, state, 'time')}.`);
    this.table.show(listNics(this.report, tallies));
  }
}
