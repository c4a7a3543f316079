// Drives the page of the profile in $PROFILE, whose guest lost packets.
import assert from 'node:assert/strict';
import { assertShownTime, pageTest, profile, readJson, readRows } from './page-test.js';

const read = (...options) => readJson('report', profile, ...options);
const report = read();
const toNumber = (text) => Number(text.replaceAll(',', ''));

pageTest("an interface's lane has the report's figure for each second", async (page) => {
  const names = await page.locator('#guest-names li').allTextContents();
  const { width } = await page.locator('#guest-values').boundingBox();
  for (const title of ['net0 in', 'net0 drops'])
    assert.ok(
      names.some((name) => name.startsWith(title)),
      `${title} in ${names}`,
    );
  const y = 20 * names.findIndex((name) => name.startsWith('net0 drops')) + 10;
  await page.hover('#guest-values', { position: { x: (width * 2.5e9) / report.duration_ns, y } });
  const shown = toNumber(/: ([\d,]+)\/s$/.exec(await page.textContent('#tooltip'))[1]);
  const counted = read('--time', '2.25,2.75').nics[0].rx_drops * 2;
  assert.ok(counted > 0 && Math.abs(shown - counted) <= 4, `${shown} and ${counted}`);
});

pageTest(
  "a range has the report's packets and drops",
  async (page) => {
    const [nic] = read('--time', '1.25,4.5').nics;
    const [[name, kind, received, , , , dropped]] = await readRows(page, '#nics');
    assert.deepEqual([name, kind], ['net0', `virtio, vhost, ${nic.tap}`]);
    assert.ok(Math.abs(toNumber(received) - nic.rx_packets) <= 2, received);
    assert.ok(Math.abs(toNumber(dropped) - nic.rx_drops - nic.tx_drops) <= 2, dropped);
  },
  { fragment: '#from=1250&to=4500' },
);

pageTest("the network's view has the senders' time", async (page) => {
  await page.click('#views [value=net]');
  await assertShownTime(
    page,
    report.senders.reduce((sum, { time_ns }) => sum + time_ns, 0),
  );
});

pageTest('one key leads to the last of many sections', async (page) => {
  const keys = await page.locator('#sections kbd').allTextContents();
  assert.ok(keys.length > 9, `${keys}`);
  await page.keyboard.press(keys.at(-1));
  assert.equal(await page.locator(':focus').getAttribute('aria-label'), 'What is missing');
});
