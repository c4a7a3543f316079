// The foot of the page: what wasn't measured, named or kept, and how to get it.

import { makeCommand } from './command.js';
import { byId, element, fill } from './dom.js';
import { formatCount, formatShare, formatTime } from './format.js';

/** @import { Data } from './data.js' */
/** @import { Report } from './report.js' */

/** Counters are read each second, but a busy host may be late. */
const MAX_USUAL_STEP_NS = 3e9;
const FEW_SAMPLES = 100;
const MAX_NAMELESS_FILES = 10;

/** @param {Data} data */
function findLongestStep({ tallies, tally_keys, report }) {
  // An older profile has some only as totals, which their tables say.
  const isStepped = tally_keys.map(({ name, place }) =>
    place === undefined ? !name.startsWith('disk.qemu-') : report?.facts['measured.sums'],
  );
  return tallies.span
    .filter((_, row) => isStepped[tallies.key[row]])
    .reduce((a, b) => Math.max(a, b), 0);
}

/**
 * @param {Report} report
 * @param {Data} data
 */
function listMissing({ gaps, unnamed, stacks, samples, range }, data) {
  const { cuts, lost, grain_ns } = data;
  const step = findLongestStep(data);
  const item = (
    /** @type {string} */ what,
    /** @type {string} */ remedy,
    /** @type {string | null} */ command = null,
  ) =>
    element(
      'li',
      {},
      element('b', {}, `${what}.`),
      ` ${remedy}`,
      command !== null && makeCommand(command),
    );
  return [
    ...(range.process !== null
      ? [
          item(
            "Only one process's stacks are here, and the findings and disks are the whole VM's",
            'For the exits and the time without a CPU, make the page without --process.',
          ),
        ]
      : []),
    ...gaps.map(({ summary, remedy }) => item(summary, remedy)),
    ...unnamed
      .slice(0, MAX_NAMELESS_FILES)
      .map(({ path, layer, total, remedy, command }) =>
        item(
          `${formatShare(total, stacks.total)} of the stacks have nameless code of ${path ?? layer}`,
          remedy ? `${remedy}.` : '',
          command,
        ),
      ),
    ...(unnamed.length > MAX_NAMELESS_FILES
      ? [
          item(
            `${formatCount(unnamed.length - MAX_NAMELESS_FILES)} more files have nameless code`,
            'The JSON report lists them.',
          ),
        ]
      : []),
    ...Object.entries(stacks.cut).map(([reason, count]) =>
      item(
        `${formatShare(count, stacks.total)} of the stacks are cut as ${reason}`,
        Object.hasOwn(cuts, reason) ? `That is, ${cuts[reason]}.` : '',
      ),
    ),
    ...(lost ? [item('Records were lost', `${lost}.`)] : []),
    ...(grain_ns > 0
      ? [
          item(
            `Stacks are summed over each ${formatTime(grain_ns)}, so those of a range are estimates`,
            'For every sample, make the page of a shorter range with --time.',
          ),
        ]
      : []),
    ...(step > MAX_USUAL_STEP_NS
      ? [
          item(
            `The time budget, exits and disks are summed over up to ${formatTime(step)}, so those of a range are estimates`,
            'For every second, make the page of a shorter range with --time.',
          ),
        ]
      : []),
    ...(samples < FEW_SAMPLES
      ? [item('There are too few samples to trust', 'Record for longer, or raise -F.')]
      : []),
  ];
}

/**
 * @param {Report} report
 * @param {Data} data
 */
export function showMissing(report, data) {
  const missing = listMissing(report, data);
  byId('missing').hidden = false;
  fill(
    byId('missing'),
    element('h2', {}, 'What is missing'),
    missing.length > 0 ? element('ul', {}, ...missing) : element('p', {}, 'Nothing.'),
  );
}
