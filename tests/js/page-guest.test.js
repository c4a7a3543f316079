// Drives the page of the profile in $PROFILE, whose guest swapped.
import assert from 'node:assert/strict';
import { assertShownTime, assertTime, pageTest, profile, readJson, readRows } from './page-test.js';

const read = (...options) => readJson('report', profile, ...options);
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
  const shown = /: ([\d,]+)\/s$/.exec(await page.textContent('#tooltip'))[1];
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

pageTest(
  "a range has the report's percentiles and causes",
  async (page) => {
    const { exits, disks } = read('--time', '1.25,4.5');
    const causes = new Map((await readRows(page, '#exits')).map((row) => [row[0], row.at(-1)]));
    for (const { reason, places } of exits.filter(
      ({ places: [a, b] }) => a?.function && a.count > (b?.count ?? 0),
    ))
      assert.ok(causes.get(reason).endsWith(`in ${places[0].function}`), reason);
    const rows = await readRows(page, '#disks');
    assert.ok(rows.some(([, side]) => side === 'guest'));
    for (const [name, side, count, , , median] of rows) {
      const [disk, operation] = name.split(' ');
      const expected = disks.find((one) => one.name === disk)[operation][side];
      assert.equal(count, expected.count.toLocaleString('en-US'));
      if (expected.p50_ns !== null) assertTime(median, expected.p50_ns);
    }
  },
  { fragment: '#from=1250&to=4500' },
);

pageTest('the finding leads to its stacks', async (page) => {
  await page.locator('#findings .link').first().click();
  await assertShownTime(page, report.findings[0].proof.time_ns);
});
