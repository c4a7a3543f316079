// Ties the page's parts to the state in the URL, and works out again only what a change touches.

import { growFromLeaves, growFromThreads } from './branches.js';
import { BudgetTable } from './budget.js';
import { Calls } from './calls.js';
import { Controls } from './controls.js';
import { unpack } from './data.js';
import { showDiff } from './diff.js';
import { DiskTable } from './disks.js';
import { byId } from './dom.js';
import { ExitTable } from './exits.js';
import { FlameGraph } from './flame.js';
import { FunctionTable } from './functions.js';
import { showSectionBar } from './keyboard.js';
import { showMissing } from './missing.js';
import { Selection, Tree } from './model.js';
import { NicTable } from './nics.js';
import { showOverview } from './overview.js';
import { ProcessTable } from './processes.js';
import { Proofs } from './proofs.js';
import { findFrames } from './search.js';
import { Choices, initialState } from './state.js';
import { sumTallies } from './tallies.js';
import { Timeline } from './timeline.js';

/** @import { Branch } from './branches.js' */
/** @import { Report } from './report.js' */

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
const choices = new Choices(initialState(data.view), show);
const update = choices.update.bind(choices);
const tree = new Tree(data);
const controls = new Controls(data, update);
const flame = new FlameGraph(data, update);
const functionTable = new FunctionTable(data, update);
const processTable = new ProcessTable(data, update);

const select = remembering((/** @type {unknown[]} */ ..._choices) => {
  const selection = new Selection(data, choices.state);
  return { selection, calls: new Calls(data, tree, selection.self) };
});
const grow = remembering((/** @type {Calls} */ calls, /** @type {boolean} */ inverted) =>
  (inverted ? growFromLeaves : growFromThreads)(calls),
);
const narrow = remembering((/** @type {Calls} */ calls, /** @type {Branch} */ zoomed) =>
  zoomed.parent ? calls.narrow(zoomed.path, choices.state.inverted) : calls,
);
const find = remembering((/** @type {string} */ search) =>
  search === '' ? null : findFrames(data, search),
);
const showProcesses = remembering(processTable.show.bind(processTable));
const showFunctions = remembering(
  (
    /** @type {Calls} */ calls,
    /** @type {boolean[] | null} */ matches,
    /** @type {number} */ zoomed,
  ) => functionTable.show(calls, matches, choices.state, zoomed),
);
const showNeighbours = remembering(functionTable.showNeighbours.bind(functionTable));

/**
 * Makes the parts that a diff lacks, and returns a function that shows them for a selection.
 * @param {Report} report
 */
function openReport(report) {
  const allTallies = sumTallies(data, choices.initial);
  const proofs = new Proofs(data, report, choices);
  const budget = new BudgetTable(data, report);
  const exits = new ExitTable(data, report, allTallies);
  const disks = new DiskTable(data, report, allTallies);
  const nics = new NicTable(data, report);
  const timeline = new Timeline(data, update);
  const showTables = remembering((/** @type {Selection} */ selection) => {
    const tallies = sumTallies(data, choices.state);
    budget.show(tallies, selection.byStack, choices.state);
    exits.show(tallies, choices.state);
    disks.show(tallies, choices.state);
    nics.show(tallies, choices.state);
  });
  showOverview(report, proofs);
  showMissing(report, data);
  return (/** @type {Selection} */ selection, /** @type {Calls} */ calls) => {
    timeline.show(choices.state);
    proofs.show(calls.whole);
    showTables(selection);
  };
}

function show() {
  const { state } = choices;
  const { view, thread, process, from, to, idle, proof, only } = state;
  const { selection, calls } = select(view, thread, process, from, to, idle, proof, only);
  const zoomed = grow(calls, state.inverted).follow(state.zoom);
  const zoomedCalls = narrow(calls, zoomed);
  const search = find(state.search);
  const matches = search?.matches ?? null;
  flame.show(zoomed, state, matches);
  controls.show(state, zoomed);
  controls.showSearch(state, search, matches && zoomedCalls.sumMatching(matches), zoomed);
  showReport?.(selection, calls);
  showProcesses(selection);
  showFunctions(zoomedCalls, matches, zoomed.func);
  showNeighbours(zoomedCalls, state.focus);
}

byId('timeline').hidden = !data.report;
const showReport = data.report && openReport(data.report);
if (data.diff) showDiff(data.diff, data);
showSectionBar();
show();
const showAtWidth = remembering((/** @type {number} */ _width) => show());
new ResizeObserver(() =>
  requestAnimationFrame(() => showAtWidth(document.body.clientWidth)),
).observe(document.body);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', show);
document.body.dataset.ready = '';
