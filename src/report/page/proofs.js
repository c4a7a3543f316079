// Leads from a finding or a stall to the stacks that hold its time, and says how much they hold.

import { VIEWS } from './data.js';
import { byId, element, fill } from './dom.js';
import { formatCount, formatShare, formatTime } from './format.js';
import { rangeOfStall } from './state.js';

/** @import { Data } from './data.js' */
/** @import { Amount } from './model.js' */
/** @import { Finding, Report, Stall } from './report.js' */
/** @import { Choices } from './state.js' */

/** Sums of counters and of samples differ by about this much, which needs no explaining. */
const ROUNDING = 1.02;

/**
 * @param {number} held
 * @param {number} claimed
 * @param {string} owner
 */
function compareTimes(held, claimed, owner) {
  if (claimed === 0) return '';
  if (held <= claimed * ROUNDING)
    return `, which is ${formatShare(Math.min(held, claimed), claimed)} of the ${owner}'s ${formatTime(claimed)}`;
  return `. That is more than the ${owner}'s ${formatTime(claimed)}, since threads and requests lose time side by side, and a stack may hold time with other causes`;
}

export class Proofs {
  only = byId('only', HTMLInputElement);

  /**
   * @param {Data} data
   * @param {Report} report
   * @param {Choices} choices
   */
  constructor(data, { findings, stalls }, choices) {
    this.data = data;
    this.choices = choices;
    /** In the order of the proofs' numbers. */
    this.claims = [...findings, ...(stalls ?? [])];
    this.only.onchange = () => choices.update({ only: this.only.checked });
  }

  /** @param {number} proof */
  #listStacks(proof) {
    const { proofs } = this.data;
    return [...proofs.stack.filter((_, row) => proofs.proof[row] === proof)];
  }

  /**
   * A chunk that a range cuts is shared pro rata, which would lose some of a stall's time.
   * @param {{ from: number, to: number }} range
   */
  #widenToChunks({ from, to }) {
    const { chunks } = this.data;
    return {
      from: Math.floor((chunks.from.findLast((ns) => ns <= from * 1e6) ?? from * 1e6) / 1e6),
      to: Math.ceil((chunks.to.find((ns) => ns >= (to - 1) * 1e6) ?? to * 1e6) / 1e6),
    };
  }

  /**
   * Its stacks are shown alone at first, since among the others they might be slivers.
   * @param {number} proof
   */
  #open(proof) {
    const { data, choices } = this;
    const claim = this.claims[proof];
    const stacks = this.#listStacks(proof);
    choices.update({
      ...choices.initial,
      ...('start_ns' in claim && this.#widenToChunks(rangeOfStall(claim))),
      view: VIEWS[data.stacks.view[stacks[0]]],
      proof,
      only: true,
    });
    byId('stacks').scrollIntoView();
    byId('flame').focus({ preventScroll: true });
  }

  /** @param {Finding | Stall} claim */
  makeLink(claim) {
    const proof = this.claims.indexOf(claim);
    if (this.#listStacks(proof).length === 0)
      return element('span', { className: 'quiet' }, 'No stack in this page holds that time.');
    return element(
      'button',
      { className: 'link', onclick: () => this.#open(proof) },
      'Show the stacks ↓',
    );
  }

  /**
   * @param {Finding} finding
   * @param {number} marked
   */
  #describeFinding({ id, proof }, marked) {
    if (!proof) return `No stack holds the time of the finding ${id}.`;
    const { stacks, time_ns, untaken_ns, claimed_ns } = proof;
    return [
      `The finding ${id} is underlined: ${formatCount(stacks)} ${stacks === 1 ? 'stack' : 'stacks'}`,
      `with ${formatTime(time_ns)}${compareTimes(time_ns, claimed_ns, 'finding')}.`,
      untaken_ns > 0 &&
        `For ${formatTime(untaken_ns)} of that, the thread is known but no stack was taken.`,
      marked * ROUNDING < time_ns && `Only ${formatTime(marked)} is within what is now chosen.`,
    ]
      .filter(Boolean)
      .join(' ');
  }

  /** @param {Amount} whole of all that is chosen */
  show({ marked }) {
    const { proof, only } = this.choices.state;
    const claim = this.claims[proof];
    byId('proof').hidden = !claim;
    this.only.checked = only;
    if (!claim) return;
    fill(
      byId('proof-text'),
      'start_ns' in claim
        ? `The stall of ${claim.who} is underlined: one stack with ${formatTime(marked)}${compareTimes(marked, claim.duration_ns, 'stall')}.`
        : this.#describeFinding(claim, marked),
    );
  }
}
