// What the user has chosen to look at. It lives in the URL's fragment, so it can be passed on.

import { VIEWS } from './data.js';

/** @import { View } from './report.js' */

/**
 * @typedef {object} State
 * @property {View} view
 * @property {string} thread a TID or a name, as --thread takes; empty for all
 * @property {string} process the name of some of the guest's; empty for all
 * @property {number} from in milliseconds
 * @property {number} to in milliseconds; 0 for the end
 * @property {boolean} idle
 * @property {boolean} inverted
 * @property {string} search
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
    to: 0,
    idle: false,
    inverted: false,
    search: '',
    zoom: [],
    focus: -1,
  };
}

/**
 * @param {string} fragment
 * @param {State} initial
 * @returns {State}
 */
export function parseState(fragment, initial) {
  const values = new URLSearchParams(fragment.slice(1));
  const whole = (/** @type {string} */ key, /** @type {number} */ fallback) =>
    /^\d+$/.test(values.get(key) ?? '') ? Number(values.get(key)) : fallback;
  return {
    view: VIEWS.find((view) => view === values.get('view')) ?? initial.view,
    thread: values.get('thread') ?? '',
    process: values.get('process') ?? '',
    from: whole('from', 0),
    to: whole('to', 0),
    idle: values.get('idle') === 'true',
    inverted: values.get('inverted') === 'true',
    search: values.get('search') ?? '',
    zoom: values.get('zoom')?.split('.').map(Number) ?? [],
    focus: whole('focus', -1),
  };
}

/**
 * @param {State} state
 * @param {State} initial
 */
export function formatState(state, initial) {
  const spell = (/** @type {unknown} */ value) =>
    Array.isArray(value) ? value.join('.') : `${value}`;
  const usual = new Map(Object.entries(initial));
  const changed = Object.entries(state).filter(
    ([key, value]) => spell(value) !== spell(usual.get(key)),
  );
  return `#${new URLSearchParams(changed.map(([key, value]) => [key, spell(value)]))}`;
}
