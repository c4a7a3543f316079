// The bar above the flame graph: the choices, and what they come to.

import { VIEWS } from './data.js';
import { LAYER_TITLES, describeAmount } from './describe.js';
import { byId, element, fill, fillLegend } from './dom.js';
import { formatShare } from './format.js';

/** @import { Branch } from './branches.js' */
/** @import { Data } from './data.js' */
/** @import { Amount } from './model.js' */
/** @import { State } from './state.js' */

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
    const toMs = (/** @type {HTMLInputElement} */ input) =>
      Math.max(0, Math.round(input.valueAsNumber * 1000) || 0);
    this.data = data;
    this.views.forEach((button, index) => {
      button.disabled = !data.stacks.view.includes(index);
      button.onclick = () => update({ view: VIEWS[index], zoom: [] });
    });
    this.search.oninput = () => update({ search: this.search.value }, true);
    this.inverted.onchange = () => update({ inverted: this.inverted.checked, zoom: [] });
    this.idle.onchange = () => update({ idle: this.idle.checked });
    this.thread.onchange = () => update({ thread: this.thread.value, zoom: [] });
    this.from.onchange = () => update({ from: toMs(this.from) });
    this.to.onchange = () => update({ to: toMs(this.to) });
    byId('reset').onclick = () =>
      update({ thread: '', process: '', from: 0, to: 0, search: '', zoom: [] });
    byId('times').hidden = Boolean(data.diff);
    fillLegend(
      byId('layers'),
      data.diff
        ? { less: 'Less after', same: 'The same', more: 'More after', ...marks }
        : { ...LAYER_TITLES, ...marks },
    );
    addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      this.search.focus();
    });
  }

  /** @param {State} state */
  #showThreads({ thread }) {
    const names = new Set(this.data.threads.map(({ name }) => name));
    const one = this.data.threads.find(({ tid }) => `${tid}` === thread);
    fill(
      this.thread,
      element('option', { value: '' }, 'All threads'),
      ...[...names].sort().map((name) => element('option', { value: name }, name)),
      thread !== '' &&
        !names.has(thread) &&
        element('option', { value: thread }, `${one?.name ?? 'TID'} (${thread})`),
    );
    this.thread.value = thread;
  }

  /**
   * @param {State} state
   * @param {Branch} zoomed
   * @param {Amount | null} matched
   */
  show(state, zoomed, matched) {
    const { data } = this;
    const whole = zoomed.lineage[0].amount;
    const describePart = (/** @type {Amount} */ amount) =>
      data.diff
        ? describeAmount(data, state.view, amount)
        : `${formatShare(amount.weight, whole.weight)} (${describeAmount(data, state.view, amount)})`;
    this.views.forEach((button) => (button.ariaPressed = `${button.value === state.view}`));
    this.search.value = state.search;
    this.inverted.checked = state.inverted;
    this.idle.checked = state.idle;
    this.from.valueAsNumber = Math.max(state.from, data.from_ms) / 1000;
    this.to.valueAsNumber = (state.to || data.to_ms) / 1000;
    this.#showThreads(state);
    fill(byId('matched'), matched && `Matches ${describePart(matched)}`);
    fill(
      byId('shown'),
      whole.weight > 0
        ? `${state.process === '' ? 'All' : `Process ${state.process}`}: ${describeAmount(data, state.view, whole)}`
        : 'Nothing was recorded for this choice',
      zoomed.parent &&
        ` · Zoomed to ${data.functions[zoomed.func].label}: ${describePart(zoomed.amount)}`,
    );
  }
}
