// A lane for each thread, in which the height of each colour is that state's share of the time.

import { VIEWS } from './data.js';
import { beginDrawing, byId, element, fill, fillLegend, readPalette } from './dom.js';
import { GuestLanes } from './guest-lanes.js';
import { isThreadChosen } from './model.js';

/** @import { Data } from './data.js' */
/** @import { State } from './state.js' */

const LANE_HEIGHT = 20;
const MAX_LANES = 256;
const MAX_BINS = 200;
const LEAST_BIN_MS = 100;
const LEAST_DRAG_PIXELS = 3;
const ROLES = ['vcpu', 'iothread', 'main', 'worker', 'vhost', 'other'];
const STATE_TITLES = {
  'guest-user': 'Guest user',
  'guest-kernel': 'Guest kernel',
  'host-kernel': 'Host kernel',
  'host-user': 'QEMU',
  blocked: 'Blocked',
  'run-queue': 'No CPU',
  throttled: 'Throttled',
  panel: 'Idle',
};
const STATES = Object.keys(STATE_TITLES);
// In html-data.c's order.
const BUDGET = ['run-queue', 'throttled', 'blocked', 'guest', 'host-kernel', 'host-user'];

/** The time that each thread spent in each state, in equal stretches of the recording. */
class Bins {
  /** @param {Data} data */
  constructor(data) {
    const { stacks, nodes, ticks, spans, from_ms, to_ms } = data;
    this.fromMs = from_ms;
    this.length = Math.max(20, Math.min(MAX_BINS, Math.round((to_ms - from_ms) / LEAST_BIN_MS)));
    this.binMs = (to_ms - from_ms) / this.length;
    /** @type {Map<number, Float64Array>} */
    this.lanes = new Map();

    const layers = Array.from(stacks.node, (node) =>
      STATES.indexOf(data.functions[nodes.func[node]].layer),
    );
    for (let i = 0; i < ticks.length; i++) {
      const stack = ticks.stack[i];
      if (!stacks.idle[stack])
        this.#add(stacks.thread[stack], layers[stack], ticks.ms[i], 0, ticks.weight[i]);
    }
    for (let i = 0; i < spans.length; i++) {
      const stack = spans.stack[i];
      const view = VIEWS[stacks.view[stack]];
      if ((view === 'cpu' || view === 'wait') && !stacks.idle[stack])
        this.#add(
          stacks.thread[stack],
          view === 'cpu' ? layers[stack] : STATES.indexOf('blocked'),
          spans.ns[i] / 1e6,
          spans.span[i] / 1e6,
          spans.weight[i],
        );
    }
    this.#addBudget(data);
  }

  /**
   * A long recording's budget is finer than its stacks, which then tell only the guest's mode.
   * @param {Data} data
   */
  #addBudget({ states, grain_ns }) {
    const sampled = this.lanes;
    if (grain_ns > 0 && states.length > 0) this.lanes = new Map();
    for (let i = 0; i < states.length; i++) {
      const [thread, from, state] = [states.thread[i], states.from[i], BUDGET[states.state[i]]];
      const add = (/** @type {string} */ name, /** @type {number} */ share) =>
        this.#add(
          thread,
          STATES.indexOf(name),
          from,
          states.to[i] - from,
          share * states.weight[i],
        );
      if (state === 'guest') {
        const bin = Math.min(this.length - 1, Math.floor((from - this.fromMs) / this.binMs));
        const [user = 0, kernel = 0] = sampled.get(thread)?.subarray(bin * STATES.length) ?? [];
        add('guest-user', user / (user + kernel || 1));
        add('guest-kernel', 1 - user / (user + kernel || 1));
      } else {
        add(state, 1);
      }
    }
  }

  /**
   * @param {number} thread
   * @param {number} state
   * @param {number} ms
   * @param {number} spanMs
   * @param {number} weight
   */
  #add(thread, state, ms, spanMs, weight) {
    const start = (ms - this.fromMs) / this.binMs;
    const end = start + spanMs / this.binMs;
    let lane = this.lanes.get(thread);
    if (!lane) this.lanes.set(thread, (lane = new Float64Array(this.length * STATES.length)));
    for (let bin = Math.max(0, Math.floor(start)); bin <= end && bin < this.length; bin++)
      lane[bin * STATES.length + state] +=
        spanMs > 0
          ? (weight * (Math.min(end, bin + 1) - Math.max(start, bin))) / (end - start)
          : weight;
  }
}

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
    const busy = data.threads.map(
      (_, index) => this.bins.lanes.get(index)?.reduce((a, b) => a + b) ?? 0,
    );
    const rank = (/** @type {number} */ index) => ROLES.indexOf(data.threads[index].role);
    this.order = [...data.threads.keys()]
      .filter((index) => !data.threads[index].of_guest)
      .sort((a, b) => busy[b] - busy[a])
      .slice(0, MAX_LANES)
      .sort((a, b) => rank(a) - rank(b) || (rank(a) === 0 ? a - b : 0));
    // Other events than time have no natural ceiling.
    this.fullBin = data.is_timed
      ? this.bins.binMs * 1e6
      : [...this.bins.lanes.values()].reduce((most, lane) => Math.max(most, ...lane), 1);

    this.names = this.order.map((index) => {
      const { name, tid } = data.threads[index];
      const button = element('button', { title: `${name}, TID ${tid}` }, name);
      button.onclick = () =>
        update({ thread: button.ariaPressed === 'true' ? '' : `${tid}`, zoom: [] });
      return button;
    });
    fill(byId('lane-names'), ...this.names);
    fillLegend(
      byId('states'),
      data.report?.facts['recording.event']
        ? { ...Object.fromEntries(Object.entries(STATE_TITLES).slice(0, 3)), 'host-user': 'User' }
        : STATE_TITLES,
    );
    fill(
      byId('axis'),
      ...[0, 1, 2, 3, 4].map((quarter) =>
        element('span', {}, `${(this.#timeAt(quarter / 4) / 1000).toPrecision(3)} s`),
      ),
    );
    this.canvas.onpointerdown = (event) => this.#drag(event, update);
    this.#markStalls(update);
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
      ...stalls.map(({ start_ns, duration_ns, who, summary }) => {
        const [from, to] = [start_ns, start_ns + duration_ns].map((ns) => Math.round(ns / 1e6));
        const mark = element(
          'button',
          { title: summary, onclick: () => update({ from, to }) },
          who,
        );
        mark.style.left = percent(from - from_ms);
        mark.style.width = percent(to - from);
        return mark;
      }),
    );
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
        ? { from: 0, to: 0 }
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
    mark.hidden = from === 0 && to === 0;
    mark.style.left = `${this.canvas.offsetLeft + place(from)}px`;
    mark.style.width = `${place(to || to_ms) - place(from)}px`;
  }

  /** @param {State} state */
  show(state) {
    const context = beginDrawing(this.canvas, Math.max(1, this.order.length) * LANE_HEIGHT);
    const colour = readPalette();
    const binWidth = this.canvas.clientWidth / this.bins.length;
    this.order.forEach((thread, row) => {
      const lane = this.bins.lanes.get(thread);
      const isChosen = isThreadChosen(this.data.threads[thread], state);
      const top = row * LANE_HEIGHT + 2;
      this.names[row].ariaPressed = `${isChosen && state.thread !== ''}`;
      context.globalAlpha = isChosen ? 1 : 0.3;
      context.fillStyle = colour('panel');
      context.fillRect(0, top, this.canvas.clientWidth, LANE_HEIGHT - 2);
      for (let bin = 0; lane && bin < this.bins.length; bin++) {
        const weights = lane.subarray(bin * STATES.length, (bin + 1) * STATES.length);
        const scale =
          (LANE_HEIGHT - 2) /
          Math.max(
            this.fullBin,
            weights.reduce((a, b) => a + b),
          );
        const left = Math.round(bin * binWidth);
        let bottom = top + LANE_HEIGHT - 2;
        weights.forEach((weight, index) => {
          if (weight === 0) return;
          context.fillStyle = colour(STATES[index]);
          context.fillRect(
            left,
            (bottom -= weight * scale),
            Math.round((bin + 1) * binWidth) - left,
            weight * scale,
          );
        });
      }
    });
    this.guestLanes.show();
    this.#markRange(state);
  }
}
