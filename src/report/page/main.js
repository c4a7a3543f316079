// Ties the page's parts to the state in the URL, and works out again only what a change touches.

import { growFromLeaves, growFromThreads } from './branches.js';
import { Controls } from './controls.js';
import { showChanges, showCounters } from './counters.js';
import { unpack } from './data.js';
import { byId } from './dom.js';
import { FlameGraph } from './flame.js';
import { FunctionTable } from './functions.js';
import { Selection, Tree, matchFunctions } from './model.js';
import { showDiffOverview, showOverview } from './overview.js';
import { ProcessTable } from './processes.js';
import { formatState, initialState, parseState } from './state.js';
import { Timeline } from './timeline.js';

/** @import { Finding } from './report.js' */
/** @import { State } from './state.js' */

/** A proof is shown among its neighbours, but takes at least this much of the width. */
const LEAST_PROOF_SHARE = 0.25;

/**
 * Returns a function that calls `compute` only when its arguments differ from the last time's.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...args: Arguments) => Result} compute
 * @returns {(...args: Arguments) => Result}
 */
function remembering(compute) {
  /** @type {{ args: Arguments, result: Result } | undefined} */
  let last;
  return (...args) => {
    if (!last || args.some((value, index) => value !== last?.args[index]))
      last = { args, result: compute(...args) };
    return last.result;
  };
}

const data = await unpack(byId('data').textContent ?? '');
const initial = initialState(data.view);
const tree = new Tree(data);
const controls = new Controls(data, update);
const flame = new FlameGraph(data, update);
const functionTable = new FunctionTable(data, update);
const processTable = new ProcessTable(data, update);
const timeline = data.diff ? null : new Timeline(data, update);
let state = parseState(location.hash, initial);

const select = remembering(
  (/** @type {unknown[]} */ ..._choices) => new Selection(data, tree, state),
);
const grow = remembering((/** @type {Selection} */ selection, /** @type {boolean} */ inverted) =>
  (inverted ? growFromLeaves : growFromThreads)(selection),
);
const match = remembering((/** @type {string} */ search) =>
  search === '' ? null : matchFunctions(data, search),
);
const sumMatching = remembering(
  (/** @type {Selection} */ selection, /** @type {boolean[]} */ matches) =>
    selection.sumMatching(matches),
);
const showProcesses = remembering(processTable.show.bind(processTable));
const showFunctions = remembering(functionTable.show.bind(functionTable));
const showNeighbours = remembering(functionTable.showNeighbours.bind(functionTable));

function show() {
  const selection = select(
    state.view,
    state.thread,
    state.process,
    state.from,
    state.to,
    state.idle,
  );
  const matches = match(state.search);
  const zoomed = flame.show(grow(selection, state.inverted), state, matches);
  controls.show(state, zoomed, matches && sumMatching(selection, matches));
  timeline?.show(state);
  showProcesses(selection);
  showFunctions(selection, matches);
  showNeighbours(selection, state.focus);
  return zoomed;
}

/**
 * @param {Partial<State>} change
 * @param {boolean} isTyping each letter is not worth a step in the history
 */
function update(change, isTyping = false) {
  state = { ...state, ...change };
  history[isTyping ? 'replaceState' : 'pushState'](null, '', formatState(state, initial));
  return show();
}

/** @param {NonNullable<Finding['stack']>} stack */
function findProof({ thread, frames }) {
  return [thread, ...frames].reduce(
    (node, label) =>
      tree
        .childrenOf(node)
        .find((child) => data.functions[data.nodes.func[child]].label === label) ?? node,
    0,
  );
}

/** @param {number} node */
function pathTo(node) {
  const path = [];
  for (; node !== 0; node = data.nodes.parent[node]) path.unshift(data.nodes.func[node]);
  return path;
}

/** @param {NonNullable<Finding['stack']>} stack */
function showProof(stack) {
  const proof = update({ ...initial, view: stack.view }).follow(pathTo(findProof(stack)));
  const zoomed = proof.lineage.find(
    (branch) => branch.parent && proof.amount.weight >= LEAST_PROOF_SHARE * branch.amount.weight,
  );
  update({ zoom: zoomed?.path ?? [] }, true);
  byId('stacks').scrollIntoView();
  flame.pointAt(proof);
}

if (data.report) {
  showOverview(data.report, data, showProof);
  showCounters(data.report);
  flame.proofs = data.report.findings.flatMap(({ id, stack }) =>
    stack ? [{ id, view: stack.view, node: findProof(stack) }] : [],
  );
} else if (data.diff) {
  showDiffOverview(data.diff);
  showChanges(data.diff, data.is_timed);
}
byId('timeline').hidden = !timeline;
show();
addEventListener('hashchange', () => {
  state = parseState(location.hash, initial);
  show();
});
const showAtWidth = remembering((/** @type {number} */ _width) => show());
new ResizeObserver(() =>
  requestAnimationFrame(() => showAtWidth(document.body.clientWidth)),
).observe(document.body);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', show);
document.body.dataset.ready = '';
