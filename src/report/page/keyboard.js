// Keeps every part of the page within a few keys: a bar of its sections, and lists that take one Tab.

import { byId, element, fill } from './dom.js';

const SECTION_KEYS = [...'1234567890-'];

/**
 * Of the buttons in a list, Tab stops at one, and the arrow keys reach the others.
 * Call it again whenever the buttons are replaced.
 * @param {HTMLElement} list
 */
export function makeOneTabStop(list) {
  const buttons = [...list.querySelectorAll('button')];
  const stopAt = (/** @type {unknown} */ chosen) =>
    buttons.forEach((button) => (button.tabIndex = button === chosen ? 0 : -1));
  stopAt(buttons[0]);
  for (const button of buttons) button.onfocus = () => stopAt(button);
  list.onkeydown = (event) => {
    const here = buttons.findIndex((button) => button === event.target);
    const wanted = new Map([
      ['ArrowUp', here - 1],
      ['ArrowLeft', here - 1],
      ['ArrowDown', here + 1],
      ['ArrowRight', here + 1],
      ['Home', 0],
      ['End', buttons.length - 1],
    ]).get(event.key);
    if (wanted === undefined || event.altKey) return;
    event.preventDefault();
    buttons[wanted]?.focus();
  };
}

/** @param {HTMLElement} section */
function goToSection(section) {
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

/** Lists the sections that are shown, and gives each a key. They are no choices, so Back skips them. */
export function showSectionBar() {
  const sections = [...document.querySelectorAll('section')].filter(({ hidden }) => !hidden);
  const search = byId('search');
  fill(
    byId('sections'),
    ...sections.map((section, index) =>
      element(
        'button',
        {
          className: 'link',
          ariaKeyShortcuts: SECTION_KEYS[index],
          onclick: () => goToSection(section),
        },
        element('kbd', { ariaHidden: 'true' }, SECTION_KEYS[index]),
        section.ariaLabel,
      ),
    ),
  );
  addEventListener('keydown', (event) => {
    const { target, key } = event;
    const isTyping =
      target instanceof HTMLSelectElement ||
      (target instanceof HTMLInputElement && target.type !== 'checkbox');
    const section = sections[SECTION_KEYS.indexOf(key)];
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (section) goToSection(section);
    else if (key === '/') search.focus();
    else return;
    event.preventDefault();
  });
}
