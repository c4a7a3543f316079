// A command for the reader's shell, with a button that copies it.

import { element, fill } from './dom.js';

/**
 * @param {string} command
 * @param {string} label what it does, for the button
 */
export function makeCommand(command, label = 'Copy') {
  const text = element('pre', {}, command);
  const button = element('button', { ariaLive: 'polite' }, label);
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(command);
      fill(button, 'Copied');
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      getSelection()?.selectAllChildren(text);
      fill(button, 'Press Ctrl-C');
    }
  };
  button.onblur = () => fill(button, label);
  return element('div', { className: 'command' }, text, button);
}
