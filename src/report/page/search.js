// Finds the frames that a search means, by the names that the graph draws.

import { shortName } from './describe.js';

/** @import { Data } from './data.js' */

/** Brackets that are part of a name, as in "[process: sh]" and "vfs_read_[g]", and not a class. */
const NAME_BRACKETS = /(?<!\\)\[[a-z]{3,}(?:[ :][^\]]*)?\]|_\[[kgu]\]/g;
const LAYER_SUFFIX = /_\\?\[[kgu]/;

/**
 * @typedef {object} Search
 * @property {boolean[] | null} matches by function; null if it can't be used
 * @property {string} [problem] why not
 * @property {boolean} [isExpression]
 */

/** @param {string} text */
function escapeExpression(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

/**
 * It is text if any frame has that text, and otherwise a regular expression; never both at once.
 * @param {Data} data
 * @param {string} search
 * @returns {Search}
 */
export function findFrames({ functions }, search) {
  const hasSuffix = LAYER_SUFFIX.test(search);
  const test = (/** @type {string} */ source) => {
    const pattern = new RegExp(source, 'i');
    return functions.map(
      (func) => pattern.test(shortName(func)) || (hasSuffix && pattern.test(func.label)),
    );
  };
  const asText = test(escapeExpression(search));
  if (asText.includes(true)) return { matches: asText };
  try {
    const matches = test(search.replace(NAME_BRACKETS, escapeExpression));
    return matches.includes(true)
      ? { matches, isExpression: true }
      : { matches, problem: 'No frame in this page has such a name.' };
  } catch (error) {
    const reason = `${error}`.replace(/.*: /, '').toLowerCase();
    return {
      matches: null,
      problem: `No frame has that text, and it is not a valid regular expression: ${reason}.`,
    };
  }
}
