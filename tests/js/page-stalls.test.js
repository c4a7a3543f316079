// Drives the page of the profile in $PROFILE, whose VM had one stall.
import assert from 'node:assert/strict';
import { pageTest, profile, readJson } from './page-test.js';

const report = readJson('report', profile);
const [stall] = report.stalls;

pageTest('the page opens with the loss', async (page) => {
  assert.equal(
    await page.textContent('#findings > :first-child'),
    `${report.loss.summary}. ${report.overhead.summary}`,
  );
});

pageTest('a stall is marked where the lanes have it', async (page) => {
  const mark = await page.locator('#stall-marks button').boundingBox();
  const lanes = await page.locator('#lane-states').boundingBox();
  const pixels = (ns) => (lanes.width * ns) / report.duration_ns;
  assert.ok(Math.abs(mark.x - lanes.x - pixels(stall.start_ns)) < 2);
  assert.ok(Math.abs(mark.width - pixels(stall.duration_ns)) < 2);
  assert.equal(await page.getAttribute('#stall-marks button', 'title'), stall.summary);
});

pageTest('a click on it chooses its time', async (page) => {
  await page.click('#stall-marks button');
  const mark = await page.locator('#stall-marks button').boundingBox();
  const range = await page.locator('#range').boundingBox();
  assert.ok(Math.abs(range.x - mark.x) < 2 && Math.abs(range.width - mark.width) < 5);
});

pageTest('a stall leads to the stack that holds its time', async (page) => {
  await page.click('.stall-list .link');
  assert.match(await page.textContent('#proof'), /99\.\d% of the stall's 6.6 s/);
  assert.ok(await page.isVisible('#range'));
});
