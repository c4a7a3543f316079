// Unpacks what html-data.c has put into the page: JSON, then tables of varints, a column at a time.

/** @import { Contents, TallyKey, View } from './report.js' */

export const VIEWS = /** @type {const} */ (['cpu', 'wait', 'io', 'guest-wait', 'queue', 'net']);

/**
 * @template {string} Column
 * @typedef {Record<Column, Float64Array> & { length: number }} Table
 */

/**
 * @typedef {object} Tables
 * @property {Table<'parent' | 'func' | 'inlined' | `${View}${'File' | 'Line'}`>} nodes
 *   a tree of calls, parents first. Node 0 is the root, and a file of 0 is none.
 * @property {Table<'view' | 'thread' | 'node' | 'idle' | 'before' | 'process'>} stacks
 *   whose processes count from 1, with 0 for none
 * @property {Table<'stack' | 'ms' | 'weight'>} ticks
 * @property {Table<'stack' | 'ns' | 'span' | 'weight' | 'count'>} spans
 * @property {Table<'from' | 'to'>} chunks in nanoseconds
 * @property {Table<'proof' | 'stack'>} proofs the stacks behind each finding, and then each stall
 * @property {TallyKey[]} tally_keys
 * @property {Table<'key' | 'ns' | 'span' | 'count' | 'sum' | 'firstBucket' | 'bucketCount'>} tallies
 * @property {Table<'count'>} buckets those of each tally in turn
 * @typedef {Contents & Tables} Data
 */

class TableDecoder {
  /**
   * @param {Uint8Array} bytes
   * @param {number} offset
   */
  constructor(bytes, offset) {
    this.bytes = bytes;
    this.offset = offset;
  }

  /** @param {number} length */
  readNumbers(length) {
    const { bytes } = this;
    const numbers = new Float64Array(length);
    let { offset } = this;
    for (let i = 0; i < length; i++) {
      let value = 0;
      let scale = 1;
      for (; bytes[offset] >= 128; scale *= 128) value += (bytes[offset++] - 128) * scale;
      numbers[i] = value + bytes[offset++] * scale;
    }
    this.offset = offset;
    return numbers;
  }

  /**
   * @template {string} Column
   * @param {Column[]} columns
   */
  read(...columns) {
    const [length] = this.readNumbers(1);
    const entries = columns.map((column) => [column, this.readNumbers(length)]);
    return /** @type {Table<Column>} */ ({ ...Object.fromEntries(entries), length });
  }
}

/** @param {Float64Array} steps zigzag differences, each from the number before */
function addUp(steps) {
  for (let i = 0, sum = 0; i < steps.length; i++)
    steps[i] = sum += steps[i] % 2 === 0 ? steps[i] / 2 : -(steps[i] + 1) / 2;
}

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * @param {string} base64
 * @returns {Promise<Data>}
 */
export async function unpack(base64) {
  const bytes = await inflate(base64);
  const jsonEnd = bytes.indexOf(0);
  const decoder = new TableDecoder(bytes, jsonEnd + 1);
  const nodes = decoder.read(
    'parent',
    'func',
    'inlined',
    ...VIEWS.map((view) => /** @type {const} */ (`${view}File`)),
    ...VIEWS.map((view) => /** @type {const} */ (`${view}Line`)),
  );
  const stacks = decoder.read('view', 'thread', 'node', 'idle', 'before', 'process');
  const ticks = decoder.read('stack', 'ms', 'weight');
  const spans = decoder.read('stack', 'ns', 'span', 'weight', 'count');
  const chunks = decoder.read('from', 'to');
  const proofs = decoder.read('proof', 'stack');
  const keys = decoder.read('kind', 'thread');
  const tallies = decoder.read('key', 'ns', 'span', 'count', 'sum', 'firstBucket', 'bucketCount');
  const buckets = decoder.read('count');

  for (let node = 0; node < nodes.length; node++) nodes.parent[node] = node - nodes.parent[node];
  addUp(ticks.ms);
  addUp(spans.ns);
  addUp(proofs.stack);
  addUp(tallies.ns);
  const contents = JSON.parse(new TextDecoder().decode(bytes.subarray(0, jsonEnd)));
  const tally_keys = Array.from(keys.kind, (kind, row) => ({
    ...contents.tally_kinds[kind],
    thread: keys.thread[row] > 0 ? keys.thread[row] - 1 : null,
  }));
  return { ...contents, tally_keys, nodes, stacks, ticks, spans, chunks, proofs, tallies, buckets };
}
