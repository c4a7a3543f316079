// The one box that explains what is under the pointer.

import { byId, element, fill } from './dom.js';

/**
 * @param {{ clientX: number, clientY: number }} place
 * @param {string} title
 * @param {HTMLElement[]} lines
 */
export function showTooltip({ clientX: x, clientY: y }, title, lines) {
  const tooltip = byId('tooltip');
  tooltip.hidden = false;
  fill(tooltip, element('b', {}, title), ...lines);
  tooltip.style.left = '0';
  tooltip.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${y + 16 + tooltip.offsetHeight < innerHeight ? y + 16 : y - 16 - tooltip.offsetHeight}px`;
}

export function hideTooltip() {
  byId('tooltip').hidden = true;
}
