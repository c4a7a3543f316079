// Numbers as people read them, in much the same form as the text report.

/** @param {number} count */
export function formatCount(count) {
  return Math.round(count).toLocaleString('en-US');
}

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function formatScaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${value.toFixed(unit > 0 && value < 100 ? 1 : 0)} ${units[unit]}`;
}

/** @param {number | null} ns */
export function formatTime(ns) {
  return ns === null ? '-' : formatScaled(ns, 1000, ['ns', 'µs', 'ms', 's']);
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  return formatScaled(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  if (percent === 0 || percent === 100) return `${percent}%`;
  return percent < 0.05
    ? '<0.1%'
    : `${(percent < 100 ? Math.min(percent, 99.9) : percent).toFixed(1)}%`;
}
