// Words for amounts and frames, shared by the flame graph and the tables.

import { formatCount, formatShare, formatTime } from './format.js';

/** @import { Data } from './data.js' */
/** @import { Amount } from './model.js' */
/** @import { Func, View } from './report.js' */

/** @type {Record<string, string>} */
export const LAYER_TITLES = {
  'guest-user': 'Guest user',
  'guest-kernel': 'Guest kernel',
  exit: 'Exit',
  'host-kernel': 'Host kernel',
  'host-user': 'QEMU',
};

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
 * @param {import('./state.js').State['view']} view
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
  const noun = { cpu: 'sample', wait: 'wait', io: 'request', 'guest-wait': 'sample', queue: 'wait' }[
    view
  ];
  const count = `${formatCount(amount.count)} ${noun}${amount.count === 1 ? '' : 's'}`;
  if (data.diff) return `${describeChange(amount)} of ${data.is_timed ? 'one thread' : 'all'}`;
  return data.is_timed ? `${count}, ${formatTime(amount.weight)}` : count;
}
