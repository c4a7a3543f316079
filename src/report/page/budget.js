// The time budget: where each thread's time went, as src/analysis/budget.c works it out.

import { VIEWS } from './data.js';
import { describeScope } from './describe.js';
import { byId, fill } from './dom.js';
import { formatCount, formatShare, formatTime } from './format.js';
import { groupBy, isThreadChosen } from './model.js';
import { SortableTable } from './table.js';
import { Histogram } from './tallies.js';

/** @import { Data } from './data.js' */
/** @import { Amounts } from './model.js' */
/** @import { State } from './state.js' */
/** @import { Column } from './table.js' */
/** @import { Tally } from './tallies.js' */

const BUDGET_TITLES = {
  guest: 'Guest',
  kvm: 'Host kernel',
  running: 'QEMU',
  'halt-polling': 'Polling',
  idle: 'Idle',
  blocked: 'Blocked',
  'run-queue': 'No CPU',
  throttled: 'Throttled',
  rest: 'Unaccounted',
};

/** @typedef {{ name: string, wall: number, parts: Record<string, number> }} Budget */

/**
 * An event loop polls with no sign to the kernel, so only its CPU samples tell how much.
 * @param {Data} data
 * @param {Amounts} byStack
 * @returns {Map<string, { all: number, polling: number }>} by the threads' label
 */
function countTicks({ stacks, threads }, byStack) {
  const ticks = new Map(threads.map(({ label }) => [label, { all: 0, polling: 0 }]));
  for (let i = 0; i < stacks.length; i++) {
    const counts = VIEWS[stacks.view[i]] === 'cpu' && ticks.get(threads[stacks.thread[i]].label);
    if (!counts) continue;
    counts.all += byStack.count[i];
    counts.polling += stacks.idle[i] * byStack.count[i];
  }
  return ticks;
}

/**
 * @param {Tally[]} tallies of threads that share a label
 * @param {import('./report.js').Thread} thread the first of those
 * @param {{ all: number, polling: number } | undefined} ticks
 * @returns {Budget}
 */
function makeBudget(tallies, { label, role }, ticks) {
  const of = (/** @type {string} */ part) => tallies.filter((tally) => tally.label === part);
  const wall = Histogram.merge(of('wall')).sum;
  const threadCount = of('wall').filter(({ total }) => total.sum > 0).length;
  const parts = Object.fromEntries(
    Object.keys(BUDGET_TITLES).map((part) => [part, Histogram.merge(of(part)).sum]),
  );
  // Parts that were cut to a range may fall short by a rounding error.
  parts.rest = Math.max(0, Math.floor(Object.values(parts).reduce((left, ns) => left - ns, wall)));
  if (role !== 'vcpu' && ticks?.polling) {
    const polling = (parts.running * ticks.polling) / ticks.all;
    parts.running -= polling;
    parts['halt-polling'] += polling;
  }
  // A vhost thread never leaves the kernel.
  if (role === 'vhost') [parts.kvm, parts.running] = [parts.running, 0];
  return { name: threadCount > 1 ? `${label} (${formatCount(threadCount)})` : label, wall, parts };
}

export class BudgetTable {
  /**
   * @param {Data} data
   * @param {import('./report.js').Report} report
   */
  constructor(data, { exits }) {
    // Only exits tell a vCPU's time in the guest from its time in QEMU.
    const titles = { ...BUDGET_TITLES, ...(exits ? {} : { guest: '', running: 'On a CPU' }) };
    /** @type {Column<Budget>[]} */
    const shares = Object.entries(titles).map(([part, title]) => ({
      title,
      isNumber: true,
      key: ({ parts, wall }) => parts[part] / wall,
      show: ({ parts, wall }) => formatShare(Math.min(parts[part], wall), wall),
    }));
    this.data = data;
    /** @type {SortableTable<Budget>} */
    this.table = new SortableTable(
      [
        { title: 'Thread', key: ({ name }) => name },
        {
          title: 'Not idle',
          isNumber: true,
          key: ({ wall, parts }) => wall - parts.idle,
          show: ({ wall, parts }) => formatTime(Math.max(0, wall - parts.idle)),
        },
        ...shares.filter(({ title }) => title !== ''),
      ],
      1,
      'choose a thread',
    );
    byId('budget').hidden = !data.tally_keys.some(({ name }) => name === 'budget');
    fill(byId('budget-table'), this.table.element);
  }

  /**
   * @param {Tally[]} tallies
   * @param {Amounts} byStack
   * @param {State} state
   */
  show(tallies, byStack, state) {
    const { data } = this;
    const ticks = countTicks(data, byStack);
    const threadOf = (/** @type {Tally} */ { thread }) => data.threads[thread ?? -1];
    const chosen = tallies.filter(
      (tally) =>
        tally.name === 'budget' && threadOf(tally) && isThreadChosen(threadOf(tally), state),
    );
    fill(
      byId('budget-scope'),
      `Shares of each thread's own time, ${describeScope(data, state, 'thread')}.`,
    );
    this.table.show(
      [...groupBy(chosen, (tally) => threadOf(tally).label)]
        .map(([label, group]) => makeBudget(group, threadOf(group[0]), ticks.get(label)))
        .filter(({ wall }) => wall > 0),
    );
  }
}
