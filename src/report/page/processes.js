// The table of the guest's processes, in which namesakes share a row.

import { describeAmount, describeChange } from './describe.js';
import { byId, element, fill } from './dom.js';
import { formatCount, formatShare } from './format.js';
import { SortableTable } from './table.js';

/** @import { Data } from './data.js' */
/** @import { Selection } from './model.js' */
/** @import { State } from './state.js' */
/** @import { Column } from './table.js' */

/** @typedef {ReturnType<Selection['sumProcesses']>[number]} ProcessRow */

/**
 * @param {ProcessRow} row
 * @param {'program' | 'cgroup'} key
 */
function describeCommon({ processes }, key) {
  const texts = new Set(processes.flatMap((process) => process[key] ?? []));
  return texts.size > 1 ? `${formatCount(texts.size)} different` : [...texts].join();
}

export class ProcessTable {
  #wholeWeight = 0;
  /** @type {State['view']} */
  #view = 'cpu';
  #chosen = '';

  /**
   * @param {Data} data
   * @param {(change: Partial<State>) => void} update
   */
  constructor(data, update) {
    this.data = data;
    this.update = update;
    /** @type {Column<ProcessRow>} */
    const amounts = {
      title: 'Time',
      isNumber: true,
      key: ({ amount }) => amount.weight,
      show: ({ amount }) => describeAmount(data, this.#view, amount),
    };
    /** @type {SortableTable<ProcessRow>} */
    this.table = new SortableTable(
      [
        {
          title: data.diff ? 'Change' : 'Share',
          isNumber: true,
          key: ({ amount }) => Math.abs(amount.weight - 2 * amount.before),
          show: ({ amount }) =>
            data.diff ? describeChange(amount) : formatShare(amount.weight, this.#wholeWeight),
        },
        ...(data.diff ? [] : [amounts]),
        { title: 'Process', key: ({ name }) => name, show: (row) => this.#makeChoice(row) },
        {
          title: 'PID',
          isNumber: true,
          key: ({ processes }) => (processes.length === 1 && processes[0].pid) || '',
        },
        { title: 'Hottest function', key: ({ hottest }) => data.functions[hottest]?.label ?? '' },
        { title: 'Program', key: (row) => describeCommon(row, 'program') },
        { title: 'Cgroup', key: (row) => describeCommon(row, 'cgroup') },
      ],
      0,
      'choose a shorter time',
    );
    byId('processes').hidden = data.processes.length === 0;
    fill(byId('process-table'), this.table.element);
  }

  /** @param {ProcessRow} row */
  #makeChoice({ name, processes }) {
    const isChosen = name === this.#chosen;
    const choose = () => {
      this.update({ process: isChosen ? '' : name, zoom: [] });
      [...this.table.body.querySelectorAll('button')].find(({ value }) => value === name)?.focus();
    };
    return element(
      'button',
      { className: 'link', value: name, ariaPressed: `${isChosen}`, onclick: choose },
      // A diff has the processes of both recordings.
      processes.length > 1 && !this.data.diff ? `${name} (${formatCount(processes.length)})` : name,
    );
  }

  /** @param {Selection} selection */
  show(selection) {
    this.#wholeWeight = selection.weightOfAllProcesses;
    this.#view = selection.view;
    this.#chosen = selection.process;
    this.table.show(selection.sumProcesses());
  }
}
