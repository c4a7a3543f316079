// Words for amounts, frames and choices, shared by the flame graph and the tables.

import { formatCount, formatShare, formatTime } from './format.js';
import { hasRange } from './state.js';

/** @import { Data } from './data.js' */
/** @import { Amount } from './model.js' */
/** @import { Func, View } from './report.js' */
/** @import { State } from './state.js' */

/**
 * A perf.data may hold any of the host's programs, and not only QEMU.
 * @param {Data} data
 * @returns {Record<string, string>}
 */
export function titleLayers({ is_imported }) {
  return {
    'guest-user': 'Guest user',
    'guest-kernel': 'Guest kernel',
    'host-kernel': 'Host kernel',
    'host-user': is_imported ? 'Host user' : 'QEMU',
  };
}

/** @param {Func} func */
export function colourOf({ kind, layer }) {
  return kind === 'code' ? layer : kind === 'marker' ? 'thread' : kind;
}

/**
 * The colour says what the suffix would.
 * @param {Func} func
 */
export function shortName({ label, kind }) {
  return kind === 'code' ? label.replace(/_\[[kgu]\]$/, '') : label;
}

/**
 * @param {Data} data
 * @param {number} node
 * @param {View} view
 */
export function describeSource({ nodes, files }, node, view) {
  const file = nodes[`${view}File`][node];
  const place = file ? `${files[file - 1]}:${nodes[`${view}Line`][node]}` : '';
  return nodes.inlined[node] ? `${place} (inlined)` : place;
}

/**
 * A diff's weights are nanoseconds for each second, or billionths of all events.
 * @param {Amount} amount
 */
export function describeChange({ weight, before }) {
  return `${formatShare(before, 1e9)} → ${formatShare(Math.max(0, weight - before), 1e9)}`;
}

/**
 * @param {Data} data
 * @param {View} view
 * @param {Amount} amount
 */
export function describeAmount(data, view, amount) {
  const noun = {
    cpu: 'sample',
    wait: 'wait',
    io: 'request',
    'guest-wait': 'sample',
    queue: 'wait',
    net: 'sample',
  }[view];
  const count = `${formatCount(amount.count)} ${noun}${amount.count === 1 ? '' : 's'}`;
  if (data.diff) return `${describeChange(amount)} of ${data.is_timed ? 'one thread' : 'all'}`;
  if (!data.is_timed) return count;
  // Time that only counters tell of has no count.
  return amount.count === 0 ? formatTime(amount.weight) : `${count}, ${formatTime(amount.weight)}`;
}

/**
 * @param {number} from in milliseconds
 * @param {number} to
 */
export function describeTimes(from, to) {
  return `from ${Math.round(from) / 1000} s to ${Math.round(to) / 1000} s`;
}

/**
 * @param {Data} data
 * @param {string} thread as in a State
 */
export function describeThread({ threads }, thread) {
  const one = threads.find(({ tid }) => `${tid}` === thread);
  return one ? `${one.label}, TID ${thread}` : thread;
}

/**
 * Says what a table is for, and which choices it can't follow.
 * @param {Data} data
 * @param {State} state
 * @param {'time' | 'thread' | 'process'} finest choice that the table follows
 */
export function describeScope(data, state, finest) {
  const { thread, process, from, to } = state;
  const ofThread = finest === 'time' ? 'all threads together' : describeThread(data, thread);
  const ofProcess = finest === 'process' ? `the process ${process}` : 'all processes together';
  const owners = [thread && ofThread, process && ofProcess].filter(Boolean).join(' and ');
  const time = hasRange(state)
    ? describeTimes(Math.max(from, data.from_ms), Math.min(to, data.to_ms))
    : 'over all the time';
  return owners ? `${time}, for ${owners}` : time;
}
