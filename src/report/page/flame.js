// Draws the flame graph, and lets the mouse and the keyboard move about in it.

import { colourOf, describeAmount, describeSource, shortName, titleLayers } from './describe.js';
import { beginDrawing, byId, element, readPalette } from './dom.js';
import { formatShare, formatTime } from './format.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/** @import { Branch } from './branches.js' */
/** @import { Data } from './data.js' */
/** @import { State } from './state.js' */

const ROW_HEIGHT = 17;
const LEAST_BOX_WIDTH = 1.5;
const LEAST_LABEL_WIDTH = 22;
const MARK_HEIGHT = 3;
const FRAME_INK = '#111';

/** @type {Record<string, string>} */
const MARKER_NOTES = {
  exit: 'The guest code above caused this exit, and the host code below handles it.',
  inferred: 'Not a call: the host code below serves a request that the guest code above made.',
  cut: 'Callers are missing here',
};

/** @typedef {{ branch: Branch, left: number, width: number, row: number }} Box */

/**
 * The callers of what is zoomed into take the whole width.
 * @param {Branch} zoomed
 * @param {number} width
 */
function layOut(zoomed, width) {
  /** @type {Box[]} */
  const boxes = zoomed.lineage.map((branch, row) => ({ branch, left: 0, width, row }));
  const scale = width / zoomed.amount.weight;
  for (let i = boxes.length - 1; i < boxes.length; i++) {
    let { left } = boxes[i];
    for (const branch of boxes[i].branch.children) {
      if (!(branch.amount.weight * scale >= LEAST_BOX_WIDTH)) break;
      boxes.push({ branch, left, width: branch.amount.weight * scale, row: boxes[i].row + 1 });
      left += branch.amount.weight * scale;
    }
  }
  return boxes;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} colour
 */
function makeHatching(context, colour) {
  const tile = element('canvas', { width: 6, height: 6 });
  const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext('2d'));
  pen.fillStyle = colour;
  for (let i = 0; i < 6; i++) pen.fillRect(i, 5 - i, 1, 1);
  return context.createPattern(tile, 'repeat') ?? colour;
}

export class FlameGraph {
  letterWidth = 7;
  /** @type {Box[]} */
  #boxes = [];
  /** @type {Branch | undefined} where the keyboard is */
  #cursor;
  /** @type {{ root: Branch, zoomed: Branch, state: State, matches: boolean[] | null } | undefined} */
  #shown;

  /**
   * @param {Data} data
   * @param {(change: Partial<State>) => void} update
   */
  constructor(data, update) {
    this.data = data;
    this.update = update;
    this.canvas = byId('flame', HTMLCanvasElement);
    this.canvas.onclick = (event) => this.#zoomTo(this.#boxAt(event)?.branch);
    this.canvas.onmousemove = (event) => this.#explain(this.#boxAt(event), event);
    this.canvas.onmouseleave = this.canvas.onblur = hideTooltip;
    this.canvas.onkeydown = (event) => this.#takeKey(event);
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    const wantedRow = Math.floor(offsetY / ROW_HEIGHT);
    return this.#boxes.find(
      ({ row, left, width }) => row === wantedRow && offsetX >= left && offsetX < left + width,
    );
  }

  /** @param {Branch | null | undefined} branch */
  #zoomTo(branch) {
    if (!branch) return;
    this.#cursor = branch;
    this.update({ zoom: branch.path });
  }

  /** @param {KeyboardEvent} event */
  #takeKey(event) {
    const here = this.#boxes.find(({ branch }) => branch === this.#cursor) ?? this.#boxes[0];
    const row = this.#boxes.filter((box) => box.row === here.row);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowUp: () => this.#pointAt(here.branch.parent),
      ArrowDown: () =>
        this.#pointAt(this.#boxes.find(({ branch }) => branch.parent === here.branch)?.branch),
      ArrowLeft: () => this.#pointAt(row[row.indexOf(here) - 1]?.branch),
      ArrowRight: () => this.#pointAt(row[row.indexOf(here) + 1]?.branch),
      Enter: () => this.#zoomTo(here.branch),
      Escape: () => this.#zoomTo(this.#shown?.root),
    };
    if (!Object.hasOwn(actions, event.key) || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** @param {Branch | null | undefined} wanted */
  #pointAt(wanted) {
    const box = this.#boxes.find(({ branch }) => branch === wanted);
    if (!box) return;
    const bottomOf = () => this.canvas.getBoundingClientRect().top + (box.row + 1) * ROW_HEIGHT;
    this.#cursor = box.branch;
    this.canvas.focus({ preventScroll: true });
    this.#draw();
    scrollBy(
      0,
      Math.max(0, bottomOf() - innerHeight + 8 * ROW_HEIGHT) +
        Math.min(0, bottomOf() - 4 * ROW_HEIGHT),
    );
    this.#explain(box, {
      clientX: this.canvas.getBoundingClientRect().left + box.left,
      clientY: bottomOf() - 10,
    });
  }

  /**
   * @param {Branch} branch
   * @param {State['view']} view
   */
  #describe({ func, node }, view) {
    const { kind, layer, module, label } = this.data.functions[func];
    const reason = label.replace(/^\[stack cut: |\]$/g, '');
    if (kind === 'code')
      return [
        [titleLayers(this.data)[layer], module].filter(Boolean).join(' · '),
        describeSource(this.data, node, view),
      ];
    if (kind === 'cut' && Object.hasOwn(this.data.cuts, reason))
      return [`${MARKER_NOTES.cut}: ${this.data.cuts[reason]}.`];
    return [MARKER_NOTES[kind] ?? ''];
  }

  /**
   * @param {Box | undefined} box
   * @param {{ clientX: number, clientY: number }} place
   */
  #explain(box, place) {
    if (!box || !this.#shown) return hideTooltip();
    const { data } = this;
    const { root, state } = this.#shown;
    const { amount, func } = box.branch;
    const share = data.diff ? '' : `${formatShare(amount.weight, root.amount.weight)} · `;
    const notes = [
      amount.marked > 0 ? `${formatTime(amount.marked)} of it is marked.` : '',
      ...(func < 0 ? [] : this.#describe(box.branch, state.view)),
    ];
    showTooltip(place, func < 0 ? 'All' : data.functions[func].label, [
      element('div', {}, share, describeAmount(data, state.view, amount)),
      ...notes.map((text) => element('div', { className: 'quiet' }, text)),
    ]);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Box} box
   * @param {(name: string) => string} colour
   * @param {CanvasPattern | string} hatching
   */
  #drawBox(context, { branch, left, width, row }, colour, hatching) {
    const func = this.data.functions[branch.func];
    const style = func ? colourOf(func) : 'thread';
    const isReal = style !== 'cut' && style !== 'inferred';
    const { weight, before } = branch.amount;
    const growth = (weight - 2 * before) / weight;
    /** @type {[number, number, number, number]} */
    const area = [left, row * ROW_HEIGHT, Math.max(1, width - 1), ROW_HEIGHT - 1];

    if (isReal) context.fillStyle = colour(this.data.diff ? 'same' : style);
    else context.fillStyle = style === 'cut' ? hatching : colour('paper');
    context.fillRect(...area);
    if (this.data.diff && isReal) {
      const { globalAlpha } = context;
      context.globalAlpha *= Math.abs(growth);
      context.fillStyle = colour(growth > 0 ? 'more' : 'less');
      context.fillRect(...area);
      context.globalAlpha = globalAlpha;
    }
    if (style === 'inferred')
      context.strokeRect(area[0] + 0.5, area[1] + 0.5, area[2] - 1, area[3] - 1);
    if (width < LEAST_LABEL_WIDTH) return;

    const name = func ? shortName(func) : 'All';
    const room = Math.floor((width - 6) / this.letterWidth);
    const share = formatShare(weight, this.#shown?.root.amount.weight ?? 0);
    context.fillStyle = isReal && context.globalAlpha === 1 ? FRAME_INK : colour('ink');
    context.globalAlpha = 1;
    context.fillText(
      name.length <= room ? name : `${name.slice(0, room - 1)}…`,
      left + 3,
      area[1] + 12,
    );
    // A share is worth its ink only where it differs from the one above.
    if (
      !this.data.diff &&
      weight < 0.98 * (branch.parent?.amount.weight ?? 0) &&
      name.length + share.length + 2 <= room
    )
      context.fillText(share, left + width - 4 - share.length * this.letterWidth, area[1] + 12);
  }

  /**
   * A frame's line is as long as the share of its time that is marked.
   * @param {CanvasRenderingContext2D} context
   * @param {(name: string) => string} colour
   */
  #underlineMarked(context, colour) {
    context.fillStyle = colour('blocked');
    for (const { branch, left, width, row } of this.#boxes) {
      const { marked, weight } = branch.amount;
      const top = (row + 1) * ROW_HEIGHT - MARK_HEIGHT;
      if (marked > 0) context.fillRect(left, top, ((width - 1) * marked) / weight, MARK_HEIGHT - 1);
    }
  }

  #draw() {
    if (!this.#shown) return;
    const { zoomed, matches } = this.#shown;
    const colour = readPalette();
    const firstZoomedRow = zoomed.lineage.length - 1;
    const context = beginDrawing(this.canvas, ((this.#boxes.at(-1)?.row ?? 0) + 2) * ROW_HEIGHT);
    const hatching = makeHatching(context, colour('quiet'));
    context.font = '12px ui-monospace, monospace';
    context.strokeStyle = colour('ink');
    context.setLineDash([4, 3]);
    this.letterWidth = context.measureText('m').width;
    for (const box of this.#boxes) {
      const isAside =
        zoomed.amount.marked > 0 ? box.branch.amount.marked === 0 : box.row < firstZoomedRow;
      const isDimmed = matches ? !matches[box.branch.func] : isAside;
      context.globalAlpha = isDimmed ? 0.3 : 1;
      this.#drawBox(context, box, colour, hatching);
    }

    context.globalAlpha = 1;
    context.setLineDash([]);
    this.#underlineMarked(context, colour);
    for (const { branch, left, width, row } of this.#boxes) {
      context.lineWidth = branch === this.#cursor ? 2.5 : 1;
      if (branch === this.#cursor || matches?.[branch.func])
        context.strokeRect(
          left + 0.5,
          row * ROW_HEIGHT + 0.5,
          Math.max(1, width - 2),
          ROW_HEIGHT - 2,
        );
    }
  }

  /**
   * @param {Branch} zoomed
   * @param {State} state
   * @param {boolean[] | null} matches by function
   */
  show(zoomed, state, matches) {
    this.#shown = { root: zoomed.lineage[0], zoomed, state, matches };
    this.#boxes = layOut(zoomed, this.canvas.clientWidth);
    hideTooltip();
    this.#draw();
  }
}
