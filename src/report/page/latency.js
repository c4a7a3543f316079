// The columns that exits and disk requests share: how many there were, and how long they took.

import { element } from './dom.js';
import { formatCount, formatTime } from './format.js';
import { Histogram } from './tallies.js';

/** @import { Column } from './table.js' */

/** @typedef {{ latency: Histogram }} Timed */

/** @param {number} bucket */
function octaveOf(bucket) {
  return Math.floor(Math.log2(Math.max(1, Histogram.floorOf(bucket))));
}

/**
 * One bar for each doubling of the time, on a scale that no choice changes.
 * @param {Timed[]} allRows
 * @returns {Column<Timed>}
 */
function histogramColumn(allRows) {
  const octaves = allRows.flatMap(({ latency }) =>
    latency.buckets.flatMap((_, bucket) => octaveOf(bucket)),
  );
  const [least, most] = [Math.min(...octaves), Math.max(...octaves)];
  const draw = (/** @type {Timed} */ { latency }) => {
    const counts = Array.from({ length: most - least + 1 }, () => 0);
    latency.buckets.forEach((count, bucket) => (counts[octaveOf(bucket) - least] += count));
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
    key: ({ latency }) => latency.quantile(0.5) ?? 0,
    show: (row) => (row.latency.buckets.length > 0 ? draw(row) : '-'),
  };
}

/**
 * @param {Timed[]} allRows those of all the page's time and threads
 * @returns {Column<Timed>[]}
 */
export function latencyColumns(allRows) {
  /** @type {(title: string, timeOf: (latency: Histogram) => number | null) => Column<Timed>} */
  const time = (title, timeOf) => ({
    title,
    isNumber: true,
    key: ({ latency }) => timeOf(latency) ?? 0,
    show: ({ latency }) => formatTime(timeOf(latency)),
  });
  return [
    {
      title: 'Count',
      isNumber: true,
      key: ({ latency }) => latency.count,
      show: ({ latency }) => formatCount(latency.count),
    },
    time('Time', ({ sum }) => sum),
    time('Mean', ({ sum, count }) => (count > 0 ? sum / count : null)),
    time('Median', (latency) => latency.quantile(0.5)),
    time('99th percentile', (latency) => latency.quantile(0.99)),
    histogramColumn(allRows),
  ];
}
