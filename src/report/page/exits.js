// The table of the exits of the chosen threads, in the chosen time.

import { describeScope } from './describe.js';
import { byId, fill } from './dom.js';
import { latencyColumns } from './latency.js';
import { groupBy, isThreadChosen } from './model.js';
import { hasRange } from './state.js';
import { SortableTable } from './table.js';
import { Histogram } from './tallies.js';

/** @import { Data } from './data.js' */
/** @import { Report } from './report.js' */
/** @import { State } from './state.js' */
/** @import { Column } from './table.js' */
/** @import { Tally } from './tallies.js' */

/** @param {Tally[]} tallies of one reason */
function findCommonestPlace(tallies) {
  let commonest = { place: '', count: 0 };
  for (const [place, group] of groupBy(tallies, (tally) => tally.place)) {
    const { count } = Histogram.merge(group);
    if (place && count > commonest.count) commonest = { place, count };
  }
  return commonest.place;
}

export class ExitTable {
  /**
   * @param {Data} data
   * @param {Report} report
   * @param {Tally[]} allTallies
   */
  constructor(data, report, allTallies) {
    this.data = data;
    this.report = report;
    const allRows = this.#listRows(allTallies, true);
    /** @type {Column<typeof allRows[0]>[]} */
    const columns = [
      { title: 'Reason', key: (row) => row.reason },
      ...latencyColumns(allRows),
      { title: 'Meaning', key: (row) => row.meaning },
      { title: 'Commonest cause', key: (row) => row.place },
    ];
    this.table = new SortableTable(columns, 2);
    byId('exits').hidden = allRows.length === 0;
    fill(byId('exit-table'), this.table.element);
  }

  /**
   * @param {Tally[]} tallies
   * @param {boolean} hasPlaces
   */
  #listRows(tallies, hasPlaces) {
    const byLabel = groupBy(tallies, ({ label }) => label);
    return (this.report.exits ?? [])
      .map(({ reason, meaning }) => {
        const own = byLabel.get(reason) ?? [];
        return {
          reason,
          meaning: meaning ?? '',
          latency: Histogram.merge(own.filter(({ name }) => name === 'exit')),
          place: hasPlaces ? findCommonestPlace(own) : '',
        };
      })
      .filter(({ latency }) => latency.count > 0 || latency.sum > 0);
  }

  /**
   * @param {Tally[]} tallies
   * @param {State} state
   */
  show(tallies, state) {
    const { data } = this;
    const hasPlaces = 'measured.sums' in this.report.facts || !(hasRange(state) || state.thread);
    const chosen = tallies.filter(
      ({ thread }) => thread === null || isThreadChosen(data.threads[thread], state),
    );
    fill(
      byId('exit-scope'),
      `The host's CPU time for each exit from the guest, ${describeScope(data, state, 'thread')}.`,
      !hasPlaces && ' This older profile has the causes only for all its threads and time.',
    );
    this.table.show(this.#listRows(chosen, hasPlaces));
  }
}
