// A lane for each thread, in which the height of each colour is that state's share of the time.

import { Bins, STATES } from './bins.js';
import { describeTimes, titleLayers } from './describe.js';
import { beginDrawing, byId, element, fill, fillLegend, readPalette, swatch } from './dom.js';
import { formatCount, formatShare, formatTime } from './format.js';
import { GuestLanes } from './guest-lanes.js';
import { makeOneTabStop } from './keyboard.js';
import { isThreadChosen } from './model.js';
import { hasRange, rangeOfStall } from './state.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/** @import { Data } from './data.js' */
/** @import { State } from './state.js' */

const LANE_HEIGHT = 20;
const MAX_LANES = 256;
const LEAST_DRAG_PIXELS = 3;
const ROLES = ['vcpu', 'iothread', 'main', 'worker', 'vhost', 'other'];
const WAIT_TITLES = { blocked: 'Blocked', 'run-queue': 'No CPU', throttled: 'Throttled' };

export class Timeline {
  /**
   * @param {Data} data
   * @param {(change: Partial<State>) => void} update
   */
  constructor(data, update) {
    this.data = data;
    this.bins = new Bins(data);
    this.guestLanes = new GuestLanes(data);
    this.canvas = byId('lane-states', HTMLCanvasElement);
    /** @type {Record<string, string>} */
    this.titles = { ...titleLayers(data), ...(data.is_imported ? {} : WAIT_TITLES) };
    const busy = data.threads.map((_, index) => this.bins.weightOf(index));
    const rank = (/** @type {number} */ index) => ROLES.indexOf(data.threads[index].role);
    const threads = [...data.threads.keys()].filter((index) => !data.threads[index].of_guest);
    this.order = threads
      .sort((a, b) => busy[b] - busy[a])
      .slice(0, MAX_LANES)
      .sort((a, b) => rank(a) - rank(b) || (rank(a) === 0 ? a - b : 0));

    this.names = this.order.map((index) => {
      const { label, tid } = data.threads[index];
      const button = element('button', { title: `${label}, TID ${tid}` }, label);
      button.onclick = () =>
        update({ thread: button.ariaPressed === 'true' ? '' : `${tid}`, zoom: [] });
      return button;
    });
    fill(byId('lane-names'), ...this.names);
    makeOneTabStop(byId('lane-names'));
    fillLegend(byId('states'), data.is_imported ? this.titles : { ...this.titles, panel: 'Idle' });
    fill(
      byId('lane-notes'),
      data.is_imported &&
        `A full lane is ${this.#describeWeight(this.bins.full)} in ${formatTime(this.bins.binMs * 1e6)}, and a dark cap marks more. `,
      threads.length > MAX_LANES &&
        `The ${formatCount(threads.length - MAX_LANES)} least busy threads have no lane.`,
    );
    const decimals = data.to_ms - data.from_ms < 10_000 ? 3 : 1;
    fill(
      byId('axis'),
      ...[0, 1, 2, 3, 4].map((quarter) =>
        element('span', {}, `${(this.#timeAt(quarter / 4) / 1000).toFixed(decimals)} s`),
      ),
    );
    this.canvas.onpointerdown = (event) => this.#drag(event, update);
    this.canvas.onmousemove = (event) => this.#explain(event);
    this.canvas.onmouseleave = hideTooltip;
    this.#markStalls(update);
    this.#fitNames();
  }

  /** The rows of lanes are separate boxes, whose names must take one width: that of the longest. */
  #fitNames() {
    const lists = [byId('lane-names'), byId('guest-names')];
    const width = Math.max(...lists.map(({ offsetWidth }) => offsetWidth + 8));
    byId('timeline').style.setProperty('--names', `clamp(50px, ${width}px, 65vw)`);
  }

  /** @param {number} weight */
  #describeWeight(weight) {
    return this.data.is_timed ? formatTime(weight) : `${formatCount(weight)} events`;
  }

  /** @param {MouseEvent} event */
  #explain(event) {
    const { bins, data } = this;
    const thread = this.order[Math.floor(event.offsetY / LANE_HEIGHT)];
    const bin = Math.floor((bins.length * event.offsetX) / this.canvas.clientWidth);
    if (thread === undefined || bin < 0 || bin >= bins.length) return hideTooltip();
    const weights = bins.weightsAt(thread, bin);
    const whole = Math.max(
      bins.full,
      weights.reduce((a, b) => a + b, 0),
    );
    const lines = weights.flatMap((weight, index) => {
      const value = data.is_imported ? this.#describeWeight(weight) : formatShare(weight, whole);
      const state = STATES[index];
      return weight > 0 ? element('div', {}, swatch(state), `${this.titles[state]}: ${value}`) : [];
    });
    const from = data.from_ms + bin * bins.binMs;
    showTooltip(
      event,
      `${data.threads[thread].label}, ${describeTimes(from, from + bins.binMs)}`,
      lines.length > 0 ? lines : [element('div', {}, 'No work or wait was recorded')],
    );
  }

  /** @param {(change: Partial<State>) => void} update */
  #markStalls(update) {
    const { from_ms, to_ms, report } = this.data;
    const percent = (/** @type {number} */ ms) => `${(100 * ms) / (to_ms - from_ms)}%`;
    // A short one must not lie beneath a long one.
    const stalls = [...(report?.stalls ?? [])].sort((a, b) => b.duration_ns - a.duration_ns);
    byId('stalls').hidden = stalls.length === 0;
    fill(
      byId('stall-marks'),
      ...stalls.map((stall) => {
        const { from, to } = rangeOfStall(stall);
        const mark = element(
          'button',
          { title: stall.summary, onclick: () => update({ from, to }) },
          stall.who,
        );
        mark.style.left = percent(from - from_ms);
        mark.style.width = percent(to - from);
        return mark;
      }),
    );
    makeOneTabStop(byId('stall-marks'));
  }

  /** @param {number} fraction of the width */
  #timeAt(fraction) {
    const { from_ms, to_ms } = this.data;
    return Math.round(from_ms + Math.min(1, Math.max(0, fraction)) * (to_ms - from_ms));
  }

  /**
   * @param {PointerEvent} start
   * @param {(change: Partial<State>) => void} update
   */
  #drag(start, update) {
    const { canvas } = this;
    const rangeTo = (/** @type {PointerEvent} */ end) => {
      const [from, to] = [start.offsetX, end.offsetX].sort((a, b) => a - b);
      return to - from < LEAST_DRAG_PIXELS
        ? { from: 0, to: Infinity }
        : {
            from: this.#timeAt(from / canvas.clientWidth),
            to: this.#timeAt(to / canvas.clientWidth),
          };
    };
    canvas.setPointerCapture(start.pointerId);
    canvas.onpointermove = (event) => this.#markRange(rangeTo(event));
    canvas.onpointerup = (event) => update(rangeTo(event));
    canvas.onlostpointercapture = () => (canvas.onpointermove = canvas.onpointerup = null);
  }

  /** @param {{ from: number, to: number }} range */
  #markRange({ from, to }) {
    const { from_ms, to_ms } = this.data;
    const mark = byId('range');
    const place = (/** @type {number} */ ms) =>
      (this.canvas.clientWidth * (Math.min(Math.max(ms, from_ms), to_ms) - from_ms)) /
      (to_ms - from_ms);
    mark.hidden = !hasRange({ from, to }) || from >= to;
    mark.style.left = `${this.canvas.offsetLeft + place(from)}px`;
    mark.style.width = `${place(to) - place(from)}px`;
  }

  /** @param {State} state */
  show(state) {
    const context = beginDrawing(this.canvas, Math.max(1, this.order.length) * LANE_HEIGHT);
    const colour = readPalette();
    const binWidth = this.canvas.clientWidth / this.bins.length;
    this.order.forEach((thread, row) => {
      const isChosen = isThreadChosen(this.data.threads[thread], state);
      const top = row * LANE_HEIGHT + 2;
      this.names[row].ariaPressed = `${isChosen && state.thread !== ''}`;
      context.globalAlpha = isChosen ? 1 : 0.3;
      context.fillStyle = colour('panel');
      context.fillRect(0, top, this.canvas.clientWidth, LANE_HEIGHT - 2);
      for (let bin = 0; bin < this.bins.length; bin++) {
        const weights = this.bins.weightsAt(thread, bin);
        const sum = weights.reduce((a, b) => a + b, 0);
        const scale = (LANE_HEIGHT - 2) / Math.max(this.bins.full, sum);
        const left = Math.round(bin * binWidth);
        const width = Math.round((bin + 1) * binWidth) - left;
        let bottom = top + LANE_HEIGHT - 2;
        weights.forEach((weight, index) => {
          if (weight === 0) return;
          context.fillStyle = colour(STATES[index]);
          context.fillRect(left, (bottom -= weight * scale), width, weight * scale);
        });
        if (this.data.is_imported && sum > this.bins.full) {
          context.fillStyle = colour('ink');
          context.fillRect(left, top, width, 2);
        }
      }
    });
    this.guestLanes.show();
    this.#markRange(state);
  }
}
