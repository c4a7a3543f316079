// Builds elements. Text from a profile only ever becomes a text node, so it can't turn into markup.

/** @typedef {Node | string | null | false} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Content[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const result = Object.assign(document.createElement(tag), properties);
  fill(result, ...children);
  return result;
}

/**
 * @param {Element} parent
 * @param {Content[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => child !== null && child !== false));
}

/**
 * @template {HTMLElement} [Type=HTMLElement]
 * @param {string} id
 * @param {new () => Type} [type]
 * @returns {Type}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`The page lacks #${id}`);
  return /** @type {Type} */ (found);
}

/**
 * @param {string} style
 * @param {string} title
 * @param {Content[]} children
 */
export function makeCard(style, title, ...children) {
  return element('article', { className: `card ${style}` }, element('h2', {}, title), ...children);
}

/** @param {string} name of a colour in the styles, or "cut" or "inferred" for those patterns */
export function swatch(name) {
  const result = element('span', { className: `swatch ${name}` });
  if (name !== 'cut' && name !== 'inferred') result.style.background = `var(--${name})`;
  return result;
}

/**
 * @param {HTMLElement} list
 * @param {Record<string, string>} titles by swatch
 */
export function fillLegend(list, titles) {
  fill(
    list,
    ...Object.entries(titles).map(([name, title]) => element('li', {}, swatch(name), title)),
  );
}

/** @returns {(name: string) => string} the colours of the theme that is now in force */
export function readPalette() {
  const styles = getComputedStyle(document.documentElement);
  /** @type {Record<string, string>} */
  const known = {};
  return (name) => (known[name] ??= styles.getPropertyValue(`--${name}`));
}

/**
 * Sizes and clears a canvas, and returns a context that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function beginDrawing(canvas, height) {
  // Browsers refuse a canvas much taller than this.
  const scale = Math.min(devicePixelRatio, 16000 / height);
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * scale;
  canvas.height = height * scale;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.scale(scale, scale);
  return context;
}
