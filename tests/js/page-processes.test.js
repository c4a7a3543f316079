// Drives the page of the profile in $PROFILE, which "make-profile processes" wrote.
import assert from 'node:assert/strict';
import { kvmprof, pageTest, profile, readRows } from './page-test.js';

pageTest('namesakes share a row, and the idle task has none', async (page) => {
  const rows = await readRows(page, '#process-table');
  assert.deepEqual(
    rows.slice(0, 3).map((row) => row.slice(2)),
    [
      ['postgres (4)', '', 'sort_[u]', '/usr/bin/postgres', '/db.slice'],
      ['sh (300)', '', 'copy_process_[g]', '/bin/dash', ''],
      ['gzip', '20', 'deflate_[u]', '/bin/gzip', ''],
    ],
  );
  assert.ok(rows.every((row) => !row[2]?.startsWith('swapper')));
  assert.deepEqual(rows.at(-1), ['And 53 more; choose a shorter time to narrow them down.']);
});

pageTest('a process has the functions that --process gives it', async (page) => {
  const report = JSON.parse(kvmprof('report', profile, '--process', 'postgres', '--format=json'));
  const all = await readRows(page, '#function-table');
  await page.click('#process-table [value=postgres]');
  const chosen = await readRows(page, '#function-table');
  assert.deepEqual(
    chosen.map(([, , count, label]) => [label.replace(/_\[.\]$/, ''), Number(count)]).sort(),
    report.functions.map(({ name, total }) => [name, total]).sort(),
  );
  assert.match(
    await page.textContent('#shown'),
    new RegExp(`^Process postgres: ${report.samples} samples`),
  );
  assert.match(page.url(), /#process=postgres$/);

  await page.click('#process-table [aria-pressed=true]');
  assert.ok(all.length > chosen.length);
  assert.deepEqual(await readRows(page, '#function-table'), all);
});

pageTest(
  'a link chooses a process, and "Show all" undoes that',
  async (page) => {
    assert.equal(await page.textContent('#process-table [aria-pressed=true]'), 'gzip');
    await page.click('#reset');
    assert.match(await page.textContent('#shown'), /^All: /);
  },
  { fragment: '#process=gzip' },
);

kvmprof('diff', profile, profile, '--format', 'html', '-o', 'diff.html');
pageTest(
  'a diff has processes too',
  async (page) => {
    await page.click('#process-table [value=gzip]');
    assert.equal((await readRows(page, '#function-table')).length, 3);
  },
  { file: 'diff.html' },
);
