// The table of the disks' requests in the chosen time.

import { describeScope } from './describe.js';
import { byId, fill } from './dom.js';
import { formatBytes } from './format.js';
import { latencyColumns } from './latency.js';
import { hasRange } from './state.js';
import { SortableTable } from './table.js';
import { Histogram } from './tallies.js';

/** @import { Data } from './data.js' */
/** @import { Report } from './report.js' */
/** @import { State } from './state.js' */
/** @import { Column } from './table.js' */
/** @import { Tally } from './tallies.js' */

const OPERATIONS = /** @type {const} */ (['read', 'write', 'flush', 'discard', 'zero']);

/** How the names of each side's tallies begin. */
const SIDE_TALLIES = { guest: 'disk.guest-', QEMU: 'disk.qemu-', host: 'disk.' };

/**
 * QEMU's figures stand in for the guest's own.
 * @param {Report} report
 * @param {Tally[]} tallies
 * @param {boolean} hasQemuSide
 */
function listTraffic({ disks }, tallies, hasQemuSide) {
  return disks.flatMap((disk) =>
    OPERATIONS.flatMap((operation) => {
      const { guest, qemu, host } = disk[operation];
      const isTimed = { guest, QEMU: !guest && hasQemuSide && qemu, host };
      const own = tallies.filter(
        (tally) => tally.label === disk.name && tally.operation === operation,
      );
      const sum = (/** @type {string} */ wanted) =>
        Histogram.merge(own.filter(({ name }) => name === wanted));
      return /** @type {const} */ (['guest', 'QEMU', 'host'])
        .filter((side) => isTimed[side])
        .map((side) => ({
          name: `${disk.name} ${operation}`,
          side,
          latency: sum(`${SIDE_TALLIES[side]}time`),
          bytes: sum(`${SIDE_TALLIES[side]}size`).sum,
        }))
        .filter(({ latency }) => latency.count > 0 || latency.sum > 0);
    }),
  );
}

export class DiskTable {
  /**
   * @param {Data} data
   * @param {Report} report
   * @param {Tally[]} allTallies
   */
  constructor(data, report, allTallies) {
    const allRows = listTraffic(report, allTallies, true);
    this.data = data;
    this.report = report;
    /** @type {Column<typeof allRows[0]>[]} */
    const columns = [
      { title: 'Disk', key: (row) => row.name },
      { title: 'Timed in', key: (row) => row.side },
      ...latencyColumns(allRows),
      {
        title: 'Bytes',
        isNumber: true,
        key: (row) => row.bytes,
        show: (row) => formatBytes(row.bytes),
      },
    ];
    this.table = new SortableTable(columns, 3);
    byId('disks').hidden = allRows.length === 0;
    fill(byId('disk-table'), this.table.element);
  }

  /**
   * @param {Tally[]} tallies
   * @param {State} state
   */
  show(tallies, state) {
    const hasQemuSide = !('measured.qemu-io' in this.report.facts && hasRange(state));
    fill(
      byId('disk-scope'),
      `The requests ${describeScope(this.data, state, 'time')}.`,
      !hasQemuSide && " This older profile has QEMU's figures only for all its time.",
    );
    this.table.show(listTraffic(this.report, tallies, hasQemuSide));
  }
}
