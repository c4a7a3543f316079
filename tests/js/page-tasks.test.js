// Does a reader's ordinary tasks. $PROFILE is pgbench.kvmprof, with the other saved profiles beside
// it, and burst.kvmprof is from "make-profile burst".
import assert from 'node:assert/strict';
import { dirname } from 'node:path';
import { assertShownTime, kvmprof, pageTest, profile, readJson, readRows } from './page-test.js';

const saved = (name) => `${dirname(profile)}/${name}.kvmprof`;
const toNumber = (text) => parseFloat(text.replace(/[,<]/g, ''));

function makePage(file, ...args) {
  kvmprof(...args, '--format', 'html', '-o', file);
  return { file };
}

async function enter(page, selector, value) {
  await page.fill(selector, value);
  await page.press(selector, 'Enter');
}

async function goBack(page) {
  await page.evaluate(
    () => new Promise((resolve) => (addEventListener('hashchange', resolve), history.back())),
  );
}

/** Runs in the page. Returns the colours down the middle of a canvas. */
function readColumn(canvas) {
  const { data } = canvas.getContext('2d').getImageData(canvas.width / 2, 0, 1, canvas.height);
  return Array.from({ length: canvas.height }, (_, y) => [...data.subarray(4 * y, 4 * y + 3)]);
}

const throttled = makePage('throttled.html', 'report', saved('throttled'));
const diff = makePage('diff.html', 'diff', saved('qcow2-allocated'), saved('qcow2-allocating'));

pageTest('a search has the share of the folded stacks', async (page) => {
  const stacks = kvmprof('report', profile, '--format', 'folded')
    .trim()
    .split('\n')
    .map((line) => line.match(/^(.*) (\d+)$/));
  const isRead = (frame) => /^vfs_read_\[.\]$/.test(frame);
  const searches = {
    '[process: postgres]': (frame) => frame === '[process: postgres]',
    '^vfs_read$': isRead,
    '^vfs_read_[g]$': (frame) => frame === 'vfs_read_[g]',
    '^vfs_read$|[process: pgbench]': (frame) => isRead(frame) || frame === '[process: pgbench]',
    '^vfs_[rw](ead|rite)$': (frame) => /^vfs_(read|write)_\[.\]$/.test(frame),
  };
  await page.check('#idle');
  for (const [search, accept] of Object.entries(searches)) {
    const expected = stacks
      .filter(([, stack]) => stack.split(';').some(accept))
      .reduce((sum, [, , count]) => sum + Number(count), 0);
    await page.fill('#search', search);
    assert.equal(toNumber((await page.textContent('#matched')).split('(')[1]), expected, search);
  }
});

pageTest('a mistake is told, and gets no share', async (page) => {
  const assertTold = async (selector, pattern) => {
    assert.match(await page.textContent(`${selector}.problem`), pattern);
    assert.doesNotMatch(await page.textContent('#matched'), /%/);
  };
  await page.fill('#search', 'vfs_(read');
  await assertTold('#matched', /not a valid regular expression/);
  await page.fill('#search', '[process: nginx]');
  await assertTold('#matched', /No frame/);
  await page.fill('#search', 'vfs_read');
  await enter(page, '#from', '5');
  for (const to of ['2', '0']) {
    await enter(page, '#to', to);
    await assertTold('#shown', /must end after it starts/);
  }
  await enter(page, '#to', '');
  await enter(page, '#from', '999');
  await assertTold('#shown', /outside this page's time/);
  await page.evaluate(() => (location.hash = 'thread=nobody'));
  await page.getByText('This page has no thread nobody.').waitFor();
});

pageTest('exits, disks and the budget are those of --time and --thread', async (page) => {
  const expected = readJson('report', profile, '--time', '3.3,9.7', '--thread', 'CPU 1/KVM');
  await enter(page, '#from', '3.3');
  await enter(page, '#to', '9.7');
  await page.selectOption('#thread', 'CPU 1/KVM');
  assert.deepEqual(
    (await readRows(page, '#exits')).map(([reason, count]) => [reason, toNumber(count)]),
    expected.exits.map(({ reason, count }) => [reason, count]),
  );
  const requests = await readRows(page, '#disks');
  assert.ok(requests.length > 0);
  for (const [name, side, count] of requests) {
    const [disk, operation] = name.split(' ');
    const traffic = expected.disks.find((one) => one.name === disk)[operation];
    assert.equal(toNumber(count), traffic[side.toLowerCase()].count, name);
  }
  const [[name, , ...shares]] = await readRows(page, '#budget');
  const [budget] = expected.budget;
  const parts = 'guest kvm qemu halt_polling idle blocked run_queue throttled unaccounted';
  assert.equal(name, 'CPU 1/KVM');
  parts.split(' ').forEach((part, index) => {
    const share = (100 * budget[`${part}_ns`]) / budget.wall_ns;
    assert.ok(Math.abs(toNumber(shares[index]) - share) <= 0.1, `${part}: ${shares[index]}`);
  });
});

pageTest('Back undoes one choice, a search included', async (page) => {
  await page.click('#views [value=io]');
  await page.locator('#search').pressSequentially('vfs');
  await page.check('#inverted');
  await page.click('#views [value=io]');
  for (const fragment of ['#view=io&search=vfs', '#view=io', '']) {
    await goBack(page);
    assert.equal(new URL(page.url()).hash, fragment);
    assert.equal(await page.inputValue('#search'), fragment.includes('vfs') ? 'vfs' : '');
  }
});

pageTest('every section is a few keys away', async (page) => {
  const findFocus = () => page.evaluate(() => document.activeElement.closest('section')?.id);
  await page.keyboard.press('7');
  assert.equal(await findFocus(), 'exits');
  await page.keyboard.press('6');
  for (const key of ['Tab', 'Tab', 'ArrowDown', 'Enter']) await page.keyboard.press(key);
  assert.equal(
    await page.textContent('#neighbours h3'),
    (await readRows(page, '#function-table'))[1][3],
  );
  await page.keyboard.press('6');
  let tabs = 0;
  for (; tabs < 10 && (await findFocus()) !== 'exits'; tabs++) await page.keyboard.press('Tab');
  assert.ok(tabs < 10);
});

pageTest(
  'a finding opens the stacks with its time, and its commands can be copied',
  async (page) => {
    const [{ cost_ns, command, undo }] = readJson('report', saved('throttled')).findings;
    for (const [index, text] of [command, undo].entries()) {
      await page.locator('#findings .command button').nth(index).click();
      await page.locator('#findings .command button').nth(index).getByText('Copied').waitFor();
      assert.equal(await page.evaluate(() => navigator.clipboard.readText()), text);
    }
    await page.click('.finding .link');
    await assertShownTime(page, cost_ns);
    assert.match(
      await page.textContent('#proof'),
      /100% of the finding's 11.6 s.*no stack was taken/,
    );
    await page.uncheck('#only');
    await page.hover('#flame', { position: { x: 5, y: 5 } });
    assert.match(await page.textContent('#tooltip'), /11.6 s of it is marked/);
    await goBack(page);
    await goBack(page);
    assert.ok(await page.isHidden('#proof'));

    await page.hover('#lane-states', { position: { x: 300, y: 30 } });
    assert.match(
      await page.textContent('#tooltip'),
      /^CPU 1\/KVM, from [\d.]+ s to .*Throttled: [\d.]+%$/,
    );
  },
  { ...throttled, options: { permissions: ['clipboard-read', 'clipboard-write'] } },
);

pageTest(
  'a diff opens with its largest loss, and draws a slower disk as more',
  async (page) => {
    const { ranking } = readJson('diff', saved('qcow2-allocated'), saved('qcow2-allocating'));
    const rows = await readRows(page, '#findings > :first-child');
    assert.deepEqual(rows[0].slice(0, 4), [
      '5.2 s worse',
      'Disk vdb: time for each request',
      '4.1 ms',
      '90.3 ms',
    ]);
    assert.deepEqual(
      rows.map((row) => row[1]),
      ranking.map(({ title }) => title),
    );
    assert.match(await page.textContent('header'), /before: .*allocated.*after: .*allocating/);
    assert.match(await page.locator('.card.worse').first().textContent(), /before was better/);
    await page.click('#views [value=io]');
    const [red, , blue] = (await page.$eval('#flame', readColumn))[8];
    assert.ok(red > blue);
  },
  diff,
);

pageTest(
  'a perf.data has no QEMU, and a burst hides nothing else',
  async (page) => {
    await page.hover('#flame', { position: { x: 5, y: 42 } });
    assert.match(await page.textContent('#tooltip'), /Host user · sort/);
    assert.doesNotMatch(await page.innerText('body'), /QEMU/);
    const lane = await page.$eval('#lane-states', readColumn);
    assert.deepEqual(lane[15], lane[19]);
    assert.notDeepEqual(lane[15], lane[5]);
    await page.hover('#lane-states', { position: { x: 5, y: 10 } });
    assert.match(await page.textContent('#tooltip'), /1,000,\d{3} events/);
  },
  makePage('burst.html', 'report', 'burst.kvmprof'),
);

/** Runs in the page. Returns the names that are cut short, or broken over lines. */
function listSpoiltNames() {
  return [...document.querySelectorAll('td, #lane-names button, #guest-names li')]
    .filter((cell) => {
      const range = new Range();
      range.selectNodeContents(cell);
      return cell.scrollWidth > cell.clientWidth || range.getBoundingClientRect().height > 30;
    })
    .map(({ textContent }) => textContent);
}

for (const { file } of [{ file: 'page.html' }, diff])
  pageTest(
    `${file} fits 420 pixels, with whole names`,
    async (page) => {
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 420);
      assert.deepEqual(await page.evaluate(listSpoiltNames), []);
    },
    { file, fragment: '#focus=5&zoom=0', options: { viewport: { width: 420, height: 800 } } },
  );
