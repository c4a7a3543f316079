// The bar above the flame graph: the choices, and what they come to.

import { VIEWS } from './data.js';
import { describeAmount, describeThread, describeTimes, titleLayers } from './describe.js';
import { byId, element, fill, fillLegend } from './dom.js';
import { formatShare } from './format.js';
import { isThreadChosen } from './model.js';

/** @import { Branch } from './branches.js' */
/** @import { Data } from './data.js' */
/** @import { Amount } from './model.js' */
/** @import { Search } from './search.js' */
/** @import { State } from './state.js' */

/**
 * A choice that can hold nothing must not look like one in which nothing happened.
 * @param {Data} data
 * @param {State} state
 */
function findMistake({ from_ms, to_ms, threads, processes }, state) {
  const { from, to, thread, process } = state;
  if (from >= to) return 'The range must end after it starts.';
  if (from >= to_ms || to <= from_ms)
    return `The range is outside this page's time, which is ${describeTimes(from_ms, to_ms)}.`;
  if (thread && !threads.some((one) => isThreadChosen(one, state)))
    return `This page has no thread ${thread}.`;
  if (process && !processes.some(({ name }) => name === process))
    return `This page has no process ${process}.`;
  return null;
}

/**
 * @param {HTMLInputElement} input in seconds
 * @param {number} fallback for an empty one
 */
function readMs({ valueAsNumber }, fallback) {
  return Number.isNaN(valueAsNumber) ? fallback : Math.max(0, Math.round(valueAsNumber * 1000));
}

export class Controls {
  views = [...byId('views').querySelectorAll('button')];
  search = byId('search', HTMLInputElement);
  inverted = byId('inverted', HTMLInputElement);
  idle = byId('idle', HTMLInputElement);
  thread = byId('thread', HTMLSelectElement);
  from = byId('from', HTMLInputElement);
  to = byId('to', HTMLInputElement);

  /**
   * @param {Data} data
   * @param {(change: Partial<State>, isTyping?: boolean) => void} update
   */
  constructor(data, update) {
    const marks = { cut: 'Stack cut', inferred: 'Inferred link' };
    this.data = data;
    this.views.forEach((button, index) => {
      button.disabled = !data.stacks.view.includes(index);
      button.onclick = () => update({ view: VIEWS[index], proof: -1, only: false, zoom: [] });
    });
    this.search.oninput = () => update({ search: this.search.value }, true);
    // Enter ends a search, so that the next one is another choice.
    this.search.onchange = () => update({});
    this.inverted.onchange = () => update({ inverted: this.inverted.checked, zoom: [] });
    this.idle.onchange = () => update({ idle: this.idle.checked });
    this.thread.onchange = () => update({ thread: this.thread.value, zoom: [] });
    this.from.onchange = () => update({ from: readMs(this.from, 0) });
    this.to.onchange = () => update({ to: readMs(this.to, Infinity) });
    byId('reset').onclick = () =>
      update({
        thread: '',
        process: '',
        from: 0,
        to: Infinity,
        search: '',
        proof: -1,
        only: false,
        zoom: [],
      });
    byId('times').hidden = Boolean(data.diff);
    fillLegend(
      byId('layers'),
      data.diff
        ? { less: 'Less after', same: 'The same', more: 'More after', ...marks }
        : { ...titleLayers(data), exit: 'Exit', ...marks },
    );
  }

  /** @param {State} state */
  #showThreads({ thread }) {
    const names = new Set(this.data.threads.map(({ label }) => label));
    fill(
      this.thread,
      element('option', { value: '' }, 'All threads'),
      ...[...names].sort().map((name) => element('option', { value: name }, name)),
      thread !== '' &&
        !names.has(thread) &&
        element('option', { value: thread }, describeThread(this.data, thread)),
    );
    this.thread.value = thread;
  }

  /**
   * @param {State} state
   * @param {Amount} part
   * @param {Amount} whole
   */
  #describePart({ view }, part, whole) {
    const amount = describeAmount(this.data, view, part);
    return this.data.diff ? amount : `${formatShare(part.weight, whole.weight)} (${amount})`;
  }

  /**
   * @param {State} state
   * @param {Branch} zoomed
   */
  show(state, zoomed) {
    const { data } = this;
    const whole = zoomed.lineage[0].amount;
    const mistake = findMistake(data, state);
    const all = state.only ? 'Marked' : 'All';
    const owner = state.process === '' ? all : `Process ${state.process}`;
    this.views.forEach((button) => (button.ariaPressed = `${button.value === state.view}`));
    this.inverted.checked = state.inverted;
    this.idle.checked = state.idle;
    this.from.valueAsNumber = (state.from || data.from_ms) / 1000;
    this.to.valueAsNumber = (state.to < Infinity ? state.to : data.to_ms) / 1000;
    this.#showThreads(state);
    byId('same-requests').hidden = !data.diff || state.view !== 'io';
    byId('shown').className = mistake ? 'problem' : '';
    fill(
      byId('shown'),
      mistake ??
        (whole.weight > 0
          ? `${owner}: ${describeAmount(data, state.view, whole)}`
          : 'Nothing was recorded for this choice'),
      zoomed.parent &&
        ` · Zoomed to ${data.functions[zoomed.func].label}: ${this.#describePart(state, zoomed.amount, whole)}`,
    );
  }

  /**
   * @param {State} state
   * @param {Search | null} search
   * @param {Amount | null} matched
   * @param {Branch} zoomed
   */
  showSearch(state, search, matched, zoomed) {
    const verb = search?.isExpression ? 'As an expression, it matches' : 'Matches';
    const share =
      matched && zoomed.amount.weight > 0
        ? `${verb} ${this.#describePart(state, matched, zoomed.amount)}${zoomed.parent ? ' within the zoom' : ''}`
        : null;
    this.search.value = state.search;
    byId('matched').className = search?.problem ? 'problem' : '';
    fill(byId('matched'), search?.problem ?? share);
  }
}
