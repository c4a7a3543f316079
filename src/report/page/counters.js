// The tables that come from counters, not samples: exits, disks, and what a diff has found changed.

import { byId, element, fill } from './dom.js';
import { formatBytes, formatCount, formatShare, formatTime } from './format.js';
import { SortableTable } from './table.js';

/** @import { Diff, Exit, Latency, Report } from './report.js' */
/** @import { Column } from './table.js' */

/** @param {number} ns */
function octaveOf(ns) {
  return Math.floor(Math.log2(Math.max(1, ns)));
}

/**
 * One bar for each doubling of the time, on a scale that all of a table's rows share.
 * @param {Latency[]} rows
 * @returns {Column<Latency>}
 */
function histogramColumn(rows) {
  const octaves = rows.flatMap((row) => row.latencies.map(({ from_ns }) => octaveOf(from_ns)));
  const [least, most] = [Math.min(...octaves), Math.max(...octaves)];
  const draw = (/** @type {Latency} */ { latencies }) => {
    const counts = Array.from({ length: most - least + 1 }, () => 0);
    for (const { from_ns, count } of latencies) counts[octaveOf(from_ns) - least] += count;
    const bars = counts.map((count, index) => {
      const from = 2 ** (least + index);
      const bar = element('span', {
        title: `${formatCount(count)} from ${formatTime(from)} to ${formatTime(2 * from)}`,
      });
      bar.style.height = count > 0 ? `${Math.max(8, (100 * count) / Math.max(...counts))}%` : '0';
      return bar;
    });
    return element(
      'div',
      { className: 'histogram', role: 'img', ariaLabel: 'Histogram of latencies' },
      ...bars,
    );
  };
  return {
    title:
      octaves.length > 0
        ? `Latency, ${formatTime(2 ** least)} to ${formatTime(2 ** (most + 1))}`
        : 'Latency',
    key: (row) => row.p50_ns ?? 0,
    show: (row) => (row.latencies.length > 0 ? draw(row) : '-'),
  };
}

/**
 * @param {Latency[]} rows
 * @returns {Column<Latency>[]}
 */
function latencyColumns(rows) {
  /** @type {(title: string, key: 'time_ns' | 'p50_ns' | 'p99_ns') => Column<Latency>} */
  const time = (title, key) => ({
    title,
    isNumber: true,
    key: (row) => row[key] ?? 0,
    show: (row) => formatTime(row[key]),
  });
  return [
    {
      title: 'Count',
      isNumber: true,
      key: (row) => row.count,
      show: (row) => formatCount(row.count),
    },
    time('Time', 'time_ns'),
    time('Median', 'p50_ns'),
    time('99th percentile', 'p99_ns'),
    histogramColumn(rows),
  ];
}

/**
 * @template Row
 * @param {string} id
 * @param {string} title
 * @param {string} note
 * @param {SortableTable<Row>} table
 * @param {Row[]} rows
 */
function showSection(id, title, note, table, rows) {
  byId(id).hidden = rows.length === 0;
  fill(
    byId(id),
    element(
      'div',
      { className: 'bar' },
      element('h2', {}, title),
      element('span', { className: 'quiet' }, note),
    ),
    table.show(rows),
  );
}

/** @param {Exit} exit */
function describeCause({ places: [place] }) {
  return place
    ? [place.access, place.address, place.function && `in ${place.function}`]
        .filter(Boolean)
        .join(' ')
    : '';
}

/** @param {Report} report */
export function showCounters(report) {
  const exits = report.exits ?? [];
  const traffic = report.disks.flatMap((disk) =>
    /** @type {const} */ (['read', 'write', 'flush', 'discard', 'zero']).flatMap((operation) => {
      const { guest, host, qemu } = disk[operation];
      const sides = {
        guest,
        QEMU: !guest && qemu ? { ...qemu, p50_ns: null, p99_ns: null, latencies: [] } : null,
        host,
      };
      return Object.entries(sides).flatMap(([side, measured]) =>
        measured?.count || measured?.time_ns
          ? [{ name: `${disk.name} ${operation}`, side, ...measured }]
          : [],
      );
    }),
  );
  /** @type {Column<Exit>[]} */
  const exitColumns = [
    { title: 'Reason', key: (row) => row.reason },
    ...latencyColumns(exits),
    { title: 'Commonest cause', key: describeCause },
  ];
  /** @type {Column<typeof traffic[0]>[]} */
  const diskColumns = [
    { title: 'Disk', key: (row) => row.name },
    { title: 'Timed in', key: (row) => row.side },
    ...latencyColumns(traffic),
    {
      title: 'Bytes',
      isNumber: true,
      key: (row) => row.bytes,
      show: (row) => formatBytes(row.bytes),
    },
  ];
  showSection(
    'exits',
    'Exits',
    'Time on a CPU, over all of the time in the heading.',
    new SortableTable(exitColumns, 2),
    exits,
  );
  showSection(
    'disks',
    'Disks',
    "The whole VM's, over all of the time in the heading.",
    new SortableTable(diskColumns, 3),
    traffic,
  );
}

/**
 * @param {Diff} diff
 * @param {boolean} isTimed
 */
export function showChanges(diff, isTimed) {
  const rows = /** @type {const} */ (['budget', 'exits', 'disks', 'functions']).flatMap((topic) =>
    (diff[topic] ?? []).map((change) => ({ topic, ...change })),
  );
  const formats = {
    'ns/s': (/** @type {number} */ value) => `${formatTime(value)}/s`,
    '1/s': (/** @type {number} */ value) => `${formatCount(value)}/s`,
    'B/s': (/** @type {number} */ value) => `${formatBytes(value)}/s`,
    ns: formatTime,
  };
  /** @type {(title: string, side: 'before' | 'after') => Column<typeof rows[0]>} */
  const value = (title, side) => ({
    title,
    isNumber: true,
    key: (row) => row[side],
    show: (row) =>
      row.topic === 'budget' || !isTimed
        ? formatShare(row[side], 1e9)
        : formats[row.unit](row[side]),
  });
  /** @type {Column<typeof rows[0]>[]} */
  const columns = [
    { title: 'Topic', key: (row) => row.topic },
    { title: 'What', key: (row) => `${row.name}: ${row.measure}` },
    value('Before', 'before'),
    value('After', 'after'),
  ];
  showSection(
    'changes',
    'Changes beyond noise',
    isTimed
      ? "100% is the threads' own wall time; /s is for each second of a recording."
      : '100% is all the events of a recording.',
    new SortableTable(columns, 2),
    rows,
  );
}
