// Makes the page of the profile in $PROFILE, and gives each test a fresh copy of it in a browser.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { after, test } from 'node:test';
import { launch, openPage } from './browser.js';

export const ROW_HEIGHT = 17;
export const profile = process.env.PROFILE;
export const kvmprof = (...args) =>
  execFileSync('kvmprof', args, { encoding: 'utf8', maxBuffer: 1 << 28 });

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
