// The top of a diff: what got better or worse, then what else differs.

import { byId, element, fill, makeCard } from './dom.js';
import { formatBytes, formatCount, formatShare, formatTime } from './format.js';
import { describeSize, showHeading } from './overview.js';
import { SortableTable } from './table.js';

/** @import { Change, Diff, Figures, Impact } from './report.js' */
/** @import { Column } from './table.js' */

/** A greater one tells only that there was next to nothing before. */
const MAX_RATIO = 100;

const UNIT_FORMATS = {
  share: (/** @type {number} */ value) => formatShare(value, 1e9),
  'ns/s': (/** @type {number} */ value) => `${formatTime(value)}/s`,
  '1/s': (/** @type {number} */ value) => `${formatCount(value)}/s`,
  'B/s': (/** @type {number} */ value) => `${formatBytes(value)}/s`,
  ns: formatTime,
};

/** @param {Figures} figures */
function describeRatio({ before, after }) {
  if (before === 0 || after === 0) return before === 0 ? 'new' : 'gone';
  if (after > MAX_RATIO * before) return `over ${MAX_RATIO} times`;
  return after >= 2 * before
    ? `${(after / before).toFixed(1)} times`
    : `${formatShare(Math.abs(after - before), before)} ${after > before ? 'more' : 'less'}`;
}

/**
 * @template {Figures} Row
 * @param {(row: Row) => keyof UNIT_FORMATS} unitOf
 * @returns {Column<Row>[]}
 */
function figureColumns(unitOf) {
  /** @type {(title: string, side: 'before' | 'after') => Column<Row>} */
  const figure = (title, side) => ({
    title,
    isNumber: true,
    key: (row) => row[side],
    show: (row) => UNIT_FORMATS[unitOf(row)](row[side]),
  });
  return [
    figure('Before', 'before'),
    figure('After', 'after'),
    {
      title: 'Change',
      isNumber: true,
      key: ({ before, after }) => Math.abs(after - before),
      show: describeRatio,
    },
  ];
}

/** @param {Impact[]} ranking */
function makeRanking(ranking) {
  const drawBar = (/** @type {Impact} */ { effect, ns_per_s }) => {
    const bar = element('div', { className: `impact ${effect}` });
    bar.style.width = `${(100 * ns_per_s) / ranking[0].ns_per_s}%`;
    return element('div', { className: 'impact-room' }, bar);
  };
  /** @type {Column<Impact>[]} */
  const columns = [
    {
      title: 'Each second',
      isNumber: true,
      key: (row) => row.ns_per_s,
      show: (row) => `${formatTime(row.ns_per_s)} ${row.effect}`,
    },
    { title: 'What', key: (row) => row.title },
    // These have mixed units, so they give no order.
    ...figureColumns((/** @type {Impact} */ row) => (row.is_share ? 'share' : row.unit)).map(
      (column) => ({ ...column, isUnordered: true }),
    ),
    { title: 'Size', key: (row) => row.ns_per_s, show: drawBar, isUnordered: true },
  ];
  return element(
    'div',
    { id: 'ranking' },
    element('h2', {}, 'Better or worse, largest first'),
    element(
      'p',
      { className: 'quiet' },
      'The time lost or won in each second, summed over threads and requests. ' +
        "A disk's is for as many requests as the run with fewer made.",
    ),
    element('div', { className: 'scroller' }, new SortableTable(columns, 0).show(ranking)),
  );
}

/**
 * @param {Diff} diff
 * @param {boolean} isImported
 */
function summarise({ ranking }, isImported) {
  if (ranking === null)
    return makeCard('', 'Too short to tell a change from noise: record each for at least 3 s.');
  if (ranking.length > 0) return makeRanking(ranking);
  return makeCard(
    '',
    isImported
      ? 'A perf.data does not tell what time was lost, so nothing is ranked as better or worse.'
      : 'Of the lost time that both recordings measured, none changed beyond noise.',
  );
}

/**
 * A table has one topic and one unit, so that its order means something.
 * @param {Diff} diff
 * @param {boolean} isTimed
 */
function makeChangeTables(diff, isTimed) {
  const inUnit = (/** @type {Change[] | null} */ changes, /** @type {string} */ wanted) =>
    changes?.filter(({ unit }) => unit === wanted);
  /** @type {[string, Change[] | null | undefined, keyof UNIT_FORMATS][]} */
  const tables = [
    ['Time for each disk request', inUnit(diff.disks, 'ns'), 'ns'],
    ['Disk requests', inUnit(diff.disks, '1/s'), '1/s'],
    ['Disk throughput', inUnit(diff.disks, 'B/s'), 'B/s'],
    ['Network packets', inUnit(diff.nics, '1/s'), '1/s'],
    ['Network throughput', inUnit(diff.nics, 'B/s'), 'B/s'],
    ["Share of the threads' own time", diff.budget, 'share'],
    ['Time in exits', inUnit(diff.exits, 'ns/s'), 'ns/s'],
    ['Number of exits', inUnit(diff.exits, '1/s'), '1/s'],
    isTimed
      ? ['Time in functions', diff.functions, 'ns/s']
      : ["Functions' share of all events", diff.functions, 'share'],
  ];
  return tables.flatMap(([title, changes, unit]) => {
    if (!changes?.length) return [];
    /** @type {Column<Change>[]} */
    const columns = [
      { title, key: (row) => `${row.name}: ${row.measure}` },
      ...figureColumns(() => unit),
    ];
    return element('div', { className: 'scroller' }, new SortableTable(columns, 3).show(changes));
  });
}

/**
 * @param {Diff} diff
 * @param {import('./report.js').Contents} contents
 */
export function showDiff(diff, { is_timed, is_imported }) {
  const { before, after, settings, tuning, findings, ranking } = diff;
  const fates = { went: 'Gone', came: 'New', stayed: 'Still there' };
  const styles = { went: 'better', came: 'worse', stayed: '', after: 'better', before: 'worse' };
  const tables = makeChangeTables(diff, is_timed);
  showHeading(`${before.name ?? 'Before'} → ${after.name ?? 'after'}`, [
    `before: ${before.file}, ${describeSize(before)}`,
    `after: ${after.file}, ${describeSize(after)}`,
  ]);
  fill(
    byId('findings'),
    summarise(diff, is_imported),
    ...tuning.map(({ better, verdict }) => makeCard(better ? styles[better] : '', verdict)),
    ...(findings ?? []).map(({ change, summary }) =>
      makeCard(styles[change], `${fates[change]}: ${summary}`),
    ),
    findings?.length === 0 && makeCard('', 'No findings, before or after.'),
    ranking &&
      !findings &&
      !is_imported &&
      makeCard('', 'Findings are not compared, since one recording has no verdict.'),
    ...settings.map((setting) =>
      makeCard(
        '',
        `${setting.name}: ${setting.before ?? 'not set'} → ${setting.after ?? 'not set'}`,
      ),
    ),
    ...before.losses.map((loss) => makeCard('', `Before: ${loss}.`)),
    ...after.losses.map((loss) => makeCard('', `After: ${loss}.`)),
  );
  byId('changes').hidden = tables.length === 0;
  fill(byId('change-tables'), ...tables);
}
