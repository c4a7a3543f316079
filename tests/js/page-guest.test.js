// Drives the page of the profile in $PROFILE, whose guest swapped.
import assert from 'node:assert/strict';
import { kvmprof, pageTest, profile } from './page-test.js';

const read = (...options) => JSON.parse(kvmprof('report', profile, '--format', 'json', ...options));
const report = read();

pageTest("the guest's counters lie beneath the host's lanes", async (page) => {
  const names = await page.locator('#guest-names li').allTextContents();
  const guests = await page.locator('#guest-values').boundingBox();
  const hosts = await page.locator('#lane-states').boundingBox();
  for (const title of ['Runnable', 'Memory pressure', 'Free memory', 'Swap in', 'Major faults'])
    assert.ok(
      names.some((name) => name.startsWith(title)),
      `${title} in ${names}`,
    );
  assert.ok(Math.abs(guests.x - hosts.x) < 1 && Math.abs(guests.width - hosts.width) < 1);
  assert.ok(!(await page.textContent('#lane-names')).includes('-wait'));
});

pageTest("a lane has the report's figure for each second", async (page) => {
  const names = await page.locator('#guest-names li').allTextContents();
  const { width } = await page.locator('#guest-values').boundingBox();
  const y = 20 * names.findIndex((name) => name.startsWith('Major faults')) + 10;
  await page.hover('#guest-values', { position: { x: (width * 2.5e9) / report.duration_ns, y } });
  const shown = /: ([\d,]+)\/s$/.exec(await page.getAttribute('#guest-values', 'title'))[1];
  const counted = read('--time', '2.4,2.6').guest_counters.major_faults * 5;
  assert.ok(Math.abs(Number(shown.replaceAll(',', '')) - counted) <= 5, `${shown} and ${counted}`);
});

pageTest("the guest's waits have the report's time", async (page) => {
  const kinds = ['disk', 'lock', 'memory', 'cpu', 'quota', 'other'];
  const total = report.guest_waits.processes
    .flatMap((process) => kinds.map((kind) => process[`${kind}_ns`]))
    .reduce((a, b) => a + b);
  await page.click('#views [value=guest-wait]');
  assert.match(await page.textContent('#shown'), new RegExp(`, ${(total / 1e9).toFixed(1)} s`));
});

pageTest('the finding leads to its stack', async (page) => {
  await page.locator('#findings .link').first().click();
  assert.equal(await page.textContent('#tooltip b'), report.findings[0].stack.frames.at(-1));
});
