// The guest's own counters and its network's over time, as lanes beneath the host's threads.

import { describeTimes } from './describe.js';
import { beginDrawing, byId, element, fill, readPalette } from './dom.js';
import { formatBytes, formatCount, formatShare } from './format.js';
import { countsDrops, countsSocketDrops, countsTraffic } from './nics.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/** @import { Data } from './data.js' */
/** @import { TallyKey } from './report.js' */

const HEIGHT = 20;
const PAGE_SIZE = 4096;

/** @param {number} tasks */
const formatTasks = (tasks) => `${tasks.toFixed(1)} tasks`;
/** @param {number} ns in a second */
const formatTimeShare = (ns) => formatShare(Math.min(ns, 1e9), 1e9);
/** @param {number} ns in a second */
const formatCpus = (ns) => `${(ns / 1e9).toFixed(2)} CPUs`;
/** @param {number} pages */
const formatPages = (pages) => formatBytes(pages * PAGE_SIZE);
/** @param {number} pages in a second */
const formatPageRate = (pages) => `${formatPages(pages)}/s`;
/** @param {number} count in a second */
const formatRate = (count) => `${formatCount(count)}/s`;
/** @param {number} bytes in a second */
const formatByteRate = (bytes) => `${formatBytes(bytes)}/s`;

/**
 * A lane has what picks its tallies, its title, its colour and its unit; and a least full height,
 * so that a trifle looks like one.
 * @template Picker
 * @typedef {[Picker, string, string, (value: number) => string, number]} Lane
 */
/** @typedef {(key: TallyKey) => boolean} Test */

/** @type {Lane<string>[]} */
const COUNTER_LANES = [
  ['runnable', 'Runnable', 'guest-user', formatTasks, 1],
  ['blocked', 'Blocked on I/O', 'blocked', formatTasks, 1],
  ['cpu_some', 'CPU pressure', 'run-queue', formatTimeShare, 1e9],
  ['memory_some', 'Memory pressure', 'blocked', formatTimeShare, 1e9],
  ['io_some', 'I/O pressure', 'blocked', formatTimeShare, 1e9],
  ['throttled', 'Throttled', 'throttled', formatCpus, 1e9],
  ['steal', 'Steal', 'run-queue', formatCpus, 1e9],
  ['free', 'Free memory', 'guest-kernel', formatPages, 1],
  ['reclaimed', 'Reclaim', 'guest-kernel', formatPageRate, 256],
  ['swapped_in', 'Swap in', 'guest-kernel', formatPageRate, 256],
  ['swapped_out', 'Swap out', 'guest-kernel', formatPageRate, 256],
  ['major_faults', 'Major faults', 'guest-kernel', formatRate, 10],
  ['oom_kills', 'OOM kills', 'throttled', formatRate, 1],
];

/**
 * @param {Data} data
 * @returns {Lane<Test>[]}
 */
function listLanes({ report }) {
  /** @type {Lane<Test>[]} */
  const lanes = COUNTER_LANES.map(([id, ...rest]) => [
    ({ name, label }) =>
      id === 'throttled' ? name === 'guest.throttled' : name === 'guest.counter' && label === id,
    ...rest,
  ]);
  report?.nics?.forEach((nic, number) =>
    lanes.push(
      [countsTraffic(nic, number, 'rx_bytes'), `${nic.name} in`, 'guest-user', formatByteRate, 1e5],
      [
        countsTraffic(nic, number, 'tx_bytes'),
        `${nic.name} out`,
        'guest-user',
        formatByteRate,
        1e5,
      ],
      [countsDrops(number), `${nic.name} drops`, 'throttled', formatRate, 10],
    ),
  );
  return [...lanes, [countsSocketDrops, 'Socket drops', 'throttled', formatRate, 10]];
}

/**
 * A level, or a gain for each second. Those of one time are added up, as for several cgroups.
 * @param {Data} data
 * @param {Test} test
 */
function readSteps({ tallies, tally_keys }, test) {
  const isPicked = tally_keys.map(test);
  /** @type {Map<number, { from: number, to: number, value: number }>} */
  const steps = new Map();
  for (let i = 0; i < tallies.length; i++) {
    if (!isPicked[tallies.key[i]]) continue;
    const [from, to] = [tallies.ns[i] / 1e6, (tallies.ns[i] + tallies.span[i]) / 1e6];
    // A level's count is the milliseconds that its sum is over, and a gain has none.
    const levelMs = tally_keys[tallies.key[i]].name === 'guest.counter' ? tallies.count[i] : 0;
    const value = tallies.sum[i] / (levelMs || Math.max(to - from, 1) / 1000);
    steps.set(from, { from, to, value: value + (steps.get(from)?.value ?? 0) });
  }
  return [...steps.values()];
}

export class GuestLanes {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.canvas = byId('guest-values', HTMLCanvasElement);
    this.lanes = listLanes(data)
      .map(([test, title, colour, format, least]) => {
        const steps = readSteps(data, test);
        const peak = steps.reduce((most, { value }) => Math.max(most, value), 0);
        return { title, colour, format, steps, peak, full: Math.max(peak, least) };
      })
      .filter(({ peak }) => peak > 0);

    byId('guest-lanes').hidden = this.lanes.length === 0;
    fill(
      byId('guest-names'),
      ...this.lanes.map(({ title, format, peak }) =>
        element(
          'li',
          { title: `In the guest: ${title}, at most ${format(peak)}` },
          title,
          ' ',
          element('span', { className: 'quiet' }, format(peak)),
        ),
      ),
    );
    this.canvas.onmousemove = (event) => this.#explain(event);
    this.canvas.onmouseleave = hideTooltip;
  }

  /** @param {MouseEvent} event */
  #explain(event) {
    const { offsetX, offsetY } = event;
    const { from_ms, to_ms } = this.data;
    const ms = from_ms + ((to_ms - from_ms) * offsetX) / this.canvas.clientWidth;
    const lane = this.lanes.at(Math.floor(offsetY / HEIGHT));
    const step = lane?.steps.find(({ from, to }) => from <= ms && ms < to);
    if (!lane || !step) return hideTooltip();
    showTooltip(event, `In the guest, ${describeTimes(step.from, step.to)}`, [
      element('div', {}, `${lane.title}: ${lane.format(step.value)}`),
    ]);
  }

  show() {
    if (this.lanes.length === 0) return;
    const { from_ms, to_ms } = this.data;
    const context = beginDrawing(this.canvas, this.lanes.length * HEIGHT);
    const colour = readPalette();
    const place = (/** @type {number} */ ms) =>
      Math.round((this.canvas.clientWidth * (ms - from_ms)) / (to_ms - from_ms));

    this.lanes.forEach((lane, row) => {
      const bottom = (row + 1) * HEIGHT;
      context.fillStyle = colour('panel');
      context.fillRect(0, bottom, this.canvas.clientWidth, 2 - HEIGHT);
      context.fillStyle = colour(lane.colour);
      for (const { from, to, value } of lane.steps)
        context.fillRect(
          place(from),
          bottom,
          place(to) - place(from),
          ((2 - HEIGHT) * value) / lane.full,
        );
    });
  }
}
