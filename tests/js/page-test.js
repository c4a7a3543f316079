// Makes the page of the profile in $PROFILE, and gives each test a fresh copy of it in a browser.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { after, test } from 'node:test';
import { launch, openPage } from './browser.js';

export const ROW_HEIGHT = 17;
export const profile = process.env.PROFILE;
export const kvmprof = (...args) =>
  execFileSync('kvmprof', args, { encoding: 'utf8', maxBuffer: 1 << 28 });

export const readJson = (...args) => JSON.parse(kvmprof(...args, '--format', 'json'));

export const readRows = (page, selector) =>
  page.$$eval(`${selector} tbody tr`, (rows) =>
    rows.map((row) => [...row.cells].map((cell) => cell.textContent)),
  );

/** A text ends with this time, to the precision that it is shown with. */
export function assertTime(text, ns) {
  const [, figure, unit] = text.match(/([\d.]+) ([µm]?s)$/);
  const expected = ns / { s: 1e9, ms: 1e6, µs: 1e3 }[unit];
  assert.ok(Math.abs(figure - expected) <= (figure < 100 ? 0.06 : 0.6), `${text} and ${ns} ns`);
}

export const assertShownTime = async (page, ns) => assertTime(await page.textContent('#shown'), ns);

const browser = await launch();
after(() => browser.close());
kvmprof('report', profile, '--format', 'html', '-o', 'page.html');

export function pageTest(title, body, { file = 'page.html', fragment, options } = {}) {
  test(title, async () => {
    const { page, complaints } = await openPage(browser, file, fragment, options);
    await body(page);
    assert.deepEqual(complaints, []);
    await page.close();
  });
}
