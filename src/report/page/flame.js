// Draws the flame graph, and lets the mouse and the keyboard move about in it.

import { LAYER_TITLES, colourOf, describeAmount, describeSource, shortName } from './describe.js';
import { beginDrawing, byId, element, fill, readPalette } from './dom.js';
import { formatShare } from './format.js';

/** @import { Branch } from './branches.js' */
/** @import { Data } from './data.js' */
/** @import { State } from './state.js' */

const ROW_HEIGHT = 17;
const LEAST_BOX_WIDTH = 1.5;
const LEAST_LABEL_WIDTH = 22;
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
  /** @type {{ id: string, view: string, node: number }[]} where the findings' stacks end */
  proofs = [];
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
    this.tooltip = byId('tooltip');
    this.canvas.onclick = (event) => this.#zoomTo(this.#boxAt(event)?.branch);
    this.canvas.onmousemove = (event) =>
      this.#explain(this.#boxAt(event), event.clientX, event.clientY);
    this.canvas.onmouseleave = this.canvas.onblur = () => (this.tooltip.hidden = true);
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
      ArrowUp: () => this.pointAt(here.branch.parent),
      ArrowDown: () =>
        this.pointAt(this.#boxes.find(({ branch }) => branch.parent === here.branch)?.branch),
      ArrowLeft: () => this.pointAt(row[row.indexOf(here) - 1]?.branch),
      ArrowRight: () => this.pointAt(row[row.indexOf(here) + 1]?.branch),
      Enter: () => this.#zoomTo(here.branch),
      Escape: () => this.#zoomTo(this.#shown?.root),
    };
    if (!Object.hasOwn(actions, event.key) || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** @param {Branch | null | undefined} wanted */
  pointAt(wanted) {
    const box = this.#boxes.find(({ branch }) => branch === wanted);
    if (!box) return;
    const bottomOf = () => this.canvas.getBoundingClientRect().top + (box.row + 1) * ROW_HEIGHT;
    this.#cursor = box.branch;
    this.canvas.focus({ preventScroll: true });
    this.#draw();
    scrollBy(
      0,
      Math.max(0, bottomOf() - innerHeight + 8 * ROW_HEIGHT) +
        Math.min(0, bottomOf() - 2 * ROW_HEIGHT),
    );
    this.#explain(box, this.canvas.getBoundingClientRect().left + box.left, bottomOf() - 10);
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
        [LAYER_TITLES[layer], module].filter(Boolean).join(' · '),
        describeSource(this.data, node, view),
      ];
    if (kind === 'cut' && Object.hasOwn(this.data.cuts, reason))
      return [`${MARKER_NOTES.cut}: ${this.data.cuts[reason]}.`];
    return [MARKER_NOTES[kind] ?? ''];
  }

  /**
   * @param {Box | undefined} box
   * @param {number} x
   * @param {number} y
   */
  #explain(box, x, y) {
    const { tooltip, data } = this;
    tooltip.hidden = !box;
    if (!box || !this.#shown) return;
    const { amount, func } = box.branch;
    const share = data.diff
      ? ''
      : `${formatShare(amount.weight, this.#shown.root.amount.weight)} · `;
    fill(
      tooltip,
      element('b', {}, func < 0 ? 'All' : data.functions[func].label),
      element('div', {}, share, describeAmount(data, this.#shown.state.view, amount)),
      ...(func < 0 ? [] : this.#describe(box.branch, this.#shown.state.view)).map((text) =>
        element('div', { className: 'quiet' }, text),
      ),
    );
    tooltip.style.left = '0';
    tooltip.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - tooltip.offsetWidth - 24))}px`;
    tooltip.style.top = `${y + 16 + tooltip.offsetHeight < innerHeight ? y + 16 : y - 16 - tooltip.offsetHeight}px`;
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
   * @param {CanvasRenderingContext2D} context
   * @param {State} state
   * @param {(name: string) => string} colour
   */
  #flagProofs(context, { view, inverted }, colour) {
    for (const proof of inverted ? [] : this.proofs) {
      const box = this.#boxes.find(({ branch }) => branch.node === proof.node);
      if (!box || proof.view !== view) continue;
      const text = `▲ Finding: ${proof.id}`;
      const width = context.measureText(text).width + 8;
      const left = Math.min(box.left, this.canvas.clientWidth - width);
      context.fillStyle = colour('ink');
      context.fillRect(left, (box.row + 1) * ROW_HEIGHT, width, ROW_HEIGHT - 1);
      context.fillStyle = colour('paper');
      context.fillText(text, left + 4, (box.row + 1) * ROW_HEIGHT + 12);
    }
  }

  #draw() {
    if (!this.#shown) return;
    const { zoomed, matches, state } = this.#shown;
    const colour = readPalette();
    const firstZoomedRow = zoomed.lineage.length - 1;
    const context = beginDrawing(this.canvas, ((this.#boxes.at(-1)?.row ?? 0) + 2) * ROW_HEIGHT);
    const hatching = makeHatching(context, colour('quiet'));
    context.font = '12px ui-monospace, monospace';
    context.strokeStyle = colour('ink');
    context.setLineDash([4, 3]);
    this.letterWidth = context.measureText('m').width;
    for (const box of this.#boxes) {
      const isDimmed = matches ? !matches[box.branch.func] : box.row < firstZoomedRow;
      context.globalAlpha = isDimmed ? 0.3 : 1;
      this.#drawBox(context, box, colour, hatching);
    }

    context.globalAlpha = 1;
    context.setLineDash([]);
    this.#flagProofs(context, state, colour);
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
   * @param {Branch} root
   * @param {State} state
   * @param {boolean[] | null} matches by function
   */
  show(root, state, matches) {
    const zoomed = root.follow(state.zoom);
    this.#shown = { root, zoomed, state, matches };
    this.#boxes = layOut(zoomed, this.canvas.clientWidth);
    this.tooltip.hidden = true;
    this.#draw();
    return zoomed;
  }
}
