// hostile-page.js PAGE TEXT: fails unless the page shows TEXT, and has let no name become markup.
import assert from 'node:assert/strict';
import { launch, openPage } from './browser.js';

const [path, text] = process.argv.slice(2);
const browser = await launch();
try {
  // The page's policy would stop a script anyway, and so hide the fault.
  const { page, complaints } = await openPage(browser, path, '', { bypassCSP: true });
  const { width } = await page.locator('#flame').boundingBox();
  for (let x = 5; x < width; x += width / 24)
    for (let y = 8; y < 100; y += 17) await page.hover('#flame', { position: { x, y } });
  for (const link of (await page.locator('#function-table .link').all()).slice(0, 24))
    await link.click();
  assert.ok((await page.textContent('main')).includes(text));
  assert.deepEqual(
    await page.evaluate(() => [window.pwned, document.scripts.length, document.images.length]),
    [undefined, 2, 0],
  );
  assert.deepEqual(complaints, []);
} finally {
  await browser.close();
}
