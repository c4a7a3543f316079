// What the user has chosen to look at. It lives in the URL's fragment, so it can be passed on.

import { VIEWS } from './data.js';

/** @import { View } from './report.js' */

/**
 * @typedef {object} State
 * @property {View} view
 * @property {string} thread a TID, or the label of some threads; empty for all
 * @property {string} process the name of some of the guest's; empty for all
 * @property {number} from in milliseconds
 * @property {number} to in milliseconds; Infinity for the end
 * @property {boolean} idle
 * @property {boolean} inverted
 * @property {string} search
 * @property {number} proof the finding or stall whose stacks are marked; -1 for none
 * @property {boolean} only whether the unmarked stacks are left out
 * @property {number[]} zoom functions, from the root
 * @property {number} focus the function whose callers are shown; -1 for none
 */

/**
 * @param {View} view
 * @returns {State}
 */
export function initialState(view) {
  return {
    view,
    thread: '',
    process: '',
    from: 0,
    to: Infinity,
    idle: false,
    inverted: false,
    search: '',
    proof: -1,
    only: false,
    zoom: [],
    focus: -1,
  };
}

/**
 * @param {string} fragment
 * @param {State} initial
 * @returns {State}
 */
function parseState(fragment, initial) {
  const values = new URLSearchParams(fragment.slice(1));
  const whole = (/** @type {string} */ key, /** @type {number} */ fallback) =>
    /^\d+$/.test(values.get(key) ?? '') ? Number(values.get(key)) : fallback;
  return {
    view: VIEWS.find((view) => view === values.get('view')) ?? initial.view,
    thread: values.get('thread') ?? '',
    process: values.get('process') ?? '',
    from: whole('from', 0),
    to: whole('to', Infinity),
    idle: values.get('idle') === 'true',
    inverted: values.get('inverted') === 'true',
    search: values.get('search') ?? '',
    proof: whole('proof', -1),
    only: values.get('only') === 'true',
    zoom: values.get('zoom')?.split('.').map(Number) ?? [],
    focus: whole('focus', -1),
  };
}

/**
 * @param {State} state
 * @param {State} initial
 */
function formatState(state, initial) {
  const spell = (/** @type {unknown} */ value) =>
    Array.isArray(value) ? value.join('.') : `${value}`;
  const usual = new Map(Object.entries(initial));
  const changed = Object.entries(state).filter(
    ([key, value]) => spell(value) !== spell(usual.get(key)),
  );
  return `#${new URLSearchParams(changed.map(([key, value]) => [key, spell(value)]))}`;
}

/** @param {{ from: number, to: number }} range */
export function hasRange({ from, to }) {
  return from > 0 || to < Infinity;
}

/** @param {import('./report.js').Stall} stall */
export function rangeOfStall({ start_ns, duration_ns }) {
  return { from: Math.round(start_ns / 1e6), to: Math.round((start_ns + duration_ns) / 1e6) };
}

/** Keeps the state and the browser's history in step, with one entry for each choice. */
export class Choices {
  #isTyping = false;

  /**
   * @param {State} initial
   * @param {() => void} show called after each change
   */
  constructor(initial, show) {
    this.initial = initial;
    this.show = show;
    this.state = parseState(location.hash, initial);
    addEventListener('hashchange', () => {
      this.#isTyping = false;
      this.state = parseState(location.hash, initial);
      show();
    });
  }

  /**
   * @param {Partial<State>} change
   * @param {boolean} isTyping the letters of one search are one choice
   */
  update(change, isTyping = false) {
    const old = formatState(this.state, this.initial);
    this.state = { ...this.state, ...change };
    const fragment = formatState(this.state, this.initial);
    if (fragment !== old)
      history[isTyping && this.#isTyping ? 'replaceState' : 'pushState'](null, '', fragment);
    this.#isTyping = isTyping;
    this.show();
  }
}
