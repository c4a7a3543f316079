// page-speed.js PAGE: prints how long it takes to open and to answer, until the frame after.
import { statSync } from 'node:fs';
import { launch, openPage } from './browser.js';

const N_RUNS = 5;
const path = process.argv[2];
const browser = await launch();
const times = {};

/** Runs in the page. */
async function timeActions() {
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const byId = (id) => document.getElementById(id);
  const clickRow = (row) => {
    const { left, top } = byId('flame').getBoundingClientRect();
    byId('flame').dispatchEvent(
      new MouseEvent('click', { clientX: left + 5, clientY: top + 17 * row + 8 }),
    );
  };
  const type = (id, value, event) =>
    Object.assign(byId(id), { value }).dispatchEvent(new Event(event));
  const actions = {
    'zoom in': () => clickRow(6),
    'zoom out': () => clickRow(0),
    search: () => type('search', 'function_a', 'input'),
    range: () => type('from', '100', 'change'),
    invert: () => byId('inverted').click(),
  };
  await painted();
  const result = { open: performance.now() };
  for (const [name, act] of Object.entries(actions)) {
    const start = performance.now();
    act();
    await painted();
    result[name] = performance.now() - start;
    if (name === 'zoom in' && !byId('shown').textContent.includes('Zoomed'))
      throw new Error('No zoom');
  }
  return result;
}

for (let run = 0; run < N_RUNS; run++) {
  const { page } = await openPage(browser, path);
  for (const [name, ms] of Object.entries(await page.evaluate(timeActions)))
    (times[name] ??= []).push(Math.round(ms));
  await page.close();
}
await browser.close();
console.log(`size: ${(statSync(path).size / 1e6).toFixed(1)} MB`);
for (const [name, all] of Object.entries(times)) {
  all.sort((a, b) => a - b);
  console.log(`${name}: ${all[N_RUNS >> 1]} ms (${all[0]} to ${all.at(-1)})`);
}
