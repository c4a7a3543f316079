// Drives the page of the profile in $PROFILE, and checks its numbers against the JSON report's.
import assert from 'node:assert/strict';
import {
  assertShownTime,
  kvmprof,
  pageTest,
  profile,
  readJson,
  readRows,
  ROW_HEIGHT,
} from './page-test.js';

const report = (...options) => readJson('report', profile, ...options);
const busySamples = ({ samples, layers }) => samples - layers.idle;
const selfSum = ({ functions }, key) => functions.reduce((sum, func) => sum + func[key], 0);
const suffixes = {
  'guest-user': '_[u]',
  'guest-kernel': '_[g]',
  'host-kernel': '_[k]',
  'host-user': '',
};
const labelOf = ({ name, layer }) => name + suffixes[layer];
const whole = report();

/** The samples of the folded stacks that `accept` takes, without those of polling. */
function countFolded(accept) {
  const lines = kvmprof('report', profile, '--format', 'folded', '--role', 'worker')
    .trim()
    .split('\n');
  return lines
    .map((line) => line.match(/^(.*) (\d+)$/))
    .filter(([, stack]) => accept(stack.split(';')))
    .reduce((sum, [, , count]) => sum + Number(count), 0);
}

async function readCount(page, selector, pattern) {
  const text = await page.textContent(selector);
  assert.match(text, pattern);
  return Number(text.match(pattern)[1].replaceAll(',', ''));
}
const shownCount = (page) => readCount(page, '#shown', /^All: ([\d,]+)/);
const zoomedCount = (page) => readCount(page, '#shown', /Zoomed to .*\(([\d,]+) /);

/** Every function on the page has the report's count, and the first its share too. */
async function assertFunctions(page, expected) {
  const rows = (await readRows(page, '#function-table')).filter((row) => row.length > 1);
  const totals = new Map(
    expected.functions.map((func) => [`${labelOf(func)} ${func.module ?? ''}`, func.total]),
  );
  assert.equal(rows.length, Math.min(200, expected.functions.length));
  for (const [, , count, label, module] of rows)
    assert.equal(Number(count.replaceAll(',', '')), totals.get(`${label} ${module}`), label);
  return rows;
}

pageTest('the overview is the report', async (page) => {
  assert.equal(await page.textContent('h1'), whole.target.name);
  assert.deepEqual(
    await page.locator('#findings .finding h2').allTextContents(),
    whole.findings.map(({ summary }) => summary),
  );
  assert.equal(await shownCount(page), busySamples(whole));
  const [[share]] = await assertFunctions(page, whole);
  assert.equal(share, `${((100 * whole.functions[0].self) / busySamples(whole)).toFixed(1)}%`);
  assert.equal(await page.locator('#lane-names button').count(), whole.threads.length);
  await page.check('#idle');
  assert.equal(await shownCount(page), whole.samples);
});

pageTest('views switch', async (page) => {
  for (const view of ['wait', 'io']) {
    await page.click(`#views [value=${view}]`);
    const expected = report('--view', view);
    assert.ok(expected.functions.length > 0);
    // A thread that was asleep from the start may have no frames, and so no function.
    const frameless = (await shownCount(page)) - selfSum(expected, 'self');
    const { 'not-unwound': notUnwound = 0, 'not-taken': notTaken = 0 } = expected.stacks.cut;
    assert.ok(frameless >= 0 && frameless <= notUnwound + notTaken, view);
    await assertFunctions(page, expected);
  }
});

pageTest('a click zooms, and the fragment keeps it', async (page) => {
  await page.selectOption('#thread', 'worker');
  await page.click('#flame', { position: { x: 5, y: 5.5 * ROW_HEIGHT } });
  const label = (await page.textContent('#shown')).match(/Zoomed to (.*?): /)[1];
  const expected = countFolded((frames) => frames[4] === label);
  assert.equal(await zoomedCount(page), expected);
  const [[, total]] = (await readRows(page, '#function-table')).filter((row) => row[3] === label);
  assert.equal(total, '100%');
  await page.reload();
  await page.waitForSelector('body[data-ready]');
  assert.equal(await zoomedCount(page), expected);
  await page.goBack();
  await page.waitForFunction(
    () => !document.getElementById('shown').textContent.includes('Zoomed'),
  );
});

pageTest('search gives the matched share', async (page) => {
  const wanted = whole.functions.find((func) => labelOf(func) === 'do_syscall_64_[k]');
  await page.keyboard.press('/');
  await page.keyboard.type('do_syscall_64_[k]');
  assert.equal(await readCount(page, '#matched', /\(([\d,]+) /), wanted.total);
  assert.match(
    await page.textContent('#matched'),
    RegExp(`${((100 * wanted.total) / busySamples(whole)).toFixed(1)}%`),
  );
  await page.selectOption('#thread', 'worker');
  await page.fill('#search', '^(pwritev?|futex_wait)$');
  assert.equal(
    await readCount(page, '#matched', /\(([\d,]+) /),
    countFolded((frames) => frames.some((frame) => /^(pwritev?|futex_wait_\[k\])$/.test(frame))),
  );
});

pageTest('dragging over the timeline filters', async (page) => {
  const { x, y, width } = await page.locator('#lane-states').boundingBox();
  await page.mouse.move(x + 0.7 * width, y + 5);
  await page.mouse.down();
  await page.mouse.move(x + 0.3 * width, y + 5, { steps: 3 });
  await page.mouse.up();
  const [from, to] = [await page.inputValue('#from'), await page.inputValue('#to')];
  assert.ok(
    Math.abs((from * 1e9) / whole.duration_ns - 0.3) < 0.01 &&
      Math.abs((to * 1e9) / whole.duration_ns - 0.7) < 0.01,
  );
  assert.equal(await shownCount(page), busySamples(report('--time', `${from},${to}`)));
  await page.click('#views [value=io]');
  await assertFunctions(page, report('--time', `${from},${to}`, '--view', 'io'));
});

pageTest('a lane picks its thread', async (page) => {
  const vcpu = whole.threads.find(({ role }) => role === 'vcpu');
  await page.click('#lane-names button');
  assert.equal(await shownCount(page), busySamples(vcpu));
});

pageTest('the keyboard walks the inverted graph', async (page) => {
  await page.focus('#inverted');
  await page.keyboard.press('Space');
  await page.focus('#flame');
  await page.keyboard.press('ArrowDown');
  assert.ok((await page.textContent('#tooltip')).includes(whole.functions[0].module));
  await page.keyboard.press('Enter');
  assert.equal(await zoomedCount(page), whole.functions[0].self);
  assert.deepEqual((await readRows(page, '#function-table'))[0].slice(0, 3), [
    '100%',
    '100%',
    whole.functions[0].self.toLocaleString('en-US'),
  ]);
  await page.keyboard.press('Escape');
  assert.doesNotMatch(await page.textContent('#shown'), /Zoomed/);
});

pageTest('a finding leads to its stacks', async (page) => {
  const { proof } = whole.findings.find((finding) => finding.proof);
  await page.click('.finding .link');
  await assertShownTime(page, proof.time_ns);
  assert.equal(await page.getAttribute(`#views [value=${proof.view}]`, 'aria-pressed'), 'true');
});

pageTest('callers add up to the total', async (page) => {
  await page.fill('#search', 'do_syscall_64_[k]');
  await page.click('#function-table tbody .link');
  const [[, total]] = await readRows(page, '#function-table');
  assert.deepEqual(await readRows(page, '#neighbours table:first-of-type'), [
    [total, 'entry_SYSCALL_64_after_hwframe_[k]'],
  ]);
});

pageTest('exits and disks sort', async (page) => {
  await page.click('#exits th:nth-child(2) button');
  assert.deepEqual(
    (await readRows(page, '#exits')).map(([, count]) => count),
    whole.exits
      .map(({ count }) => count)
      .sort((a, b) => b - a)
      .map((count) => count.toLocaleString('en-US')),
  );
  const rows = await readRows(page, '#disks');
  for (const side of whole.disks[0].write.guest ? ['guest', 'host'] : ['host']) {
    const { count, latencies } = whole.disks[0].write[side];
    const index = rows.findIndex((row) => row[0] === 'vda write' && row[1] === side);
    const bars = await page.$$eval(
      `#disks tbody tr:nth-child(${index + 1}) .histogram span`,
      (all) => all.map(({ title }) => title),
    );
    assert.equal(Number(rows[index][2].replaceAll(',', '')), count);
    assert.equal(
      bars.reduce((sum, title) => sum + parseInt(title.replaceAll(',', '')), 0),
      latencies.reduce((sum, bucket) => sum + bucket.count, 0),
    );
    assert.ok(bars.length > 0);
  }
});

pageTest(
  'a nonsensical fragment does no harm, in the dark too',
  async (page) => {
    assert.equal(await shownCount(page), busySamples(whole));
    assert.equal(
      await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
      'rgb(20, 23, 27)',
    );
  },
  {
    fragment: '#view=x&zoom=99999.x&focus=99999&from=-1&search=(',
    options: { colorScheme: 'dark' },
  },
);

kvmprof('diff', profile, process.env.OTHER_PROFILE, '--format', 'html', '-o', 'diff.html');
pageTest(
  'a diff has the shares of its JSON',
  async (page) => {
    const diff = JSON.parse(
      kvmprof('diff', profile, process.env.OTHER_PROFILE, '--format', 'json'),
    );
    const rows = await readRows(page, '#function-table');
    assert.ok(diff.functions.length > 0);
    for (const { name, before, after } of diff.functions) {
      const [shown] = rows.find((row) => row[2] === name);
      const [from, to] = shown.split(' → ').map((share) => parseFloat(share) || 0);
      assert.ok(
        Math.abs(from - before / 1e7) < 0.06 && Math.abs(to - after / 1e7) < 0.06,
        `${name}: ${shown}`,
      );
    }
    assert.match(await page.textContent('#findings'), /Gone: /);
  },
  { file: 'diff.html' },
);
