// speedscope.js FOLDED: opens it in speedscope, and prints the total of the profile that it saves.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { launch, openFile } from './browser.js';

const browser = await launch();
try {
  const app = createRequire(import.meta.url).resolve('speedscope/dist/release/index.html');
  const { page } = await openFile(browser, app);
  await page.setInputFiles('input[type=file]', process.argv[2]);
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByText('Export').click(),
  ]);
  const [{ startValue, endValue }] = JSON.parse(readFileSync(await download.path())).profiles;
  console.log(endValue - startValue);
} finally {
  await browser.close();
}
