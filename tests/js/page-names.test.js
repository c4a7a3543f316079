// What the page takes from this machine's files, so $PROFILE must be of this machine's QEMU.
import assert from 'node:assert/strict';
import { pageTest, ROW_HEIGHT } from './page-test.js';

pageTest('nameless code gets the command for its debug package', async (page) => {
  assert.match(await page.textContent('#missing'), /apt install qemu-system-x86-dbgsym/);
});

pageTest('a tooltip has the source line', async (page) => {
  await page.selectOption('#thread', 'worker');
  await page.hover('#flame', { position: { x: 5, y: 3.5 * ROW_HEIGHT } });
  assert.match(
    await page.textContent('#tooltip'),
    /start_thread.*libc\.so\.6.*pthread_create\.c:\d+/,
  );
});
