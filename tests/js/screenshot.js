// screenshot.js PAGE PNG [light|dark] [HEIGHT] [FRAGMENT]: without a height, the whole page.
import { launch, openPage } from './browser.js';

const [path, png, colorScheme = 'light', height, fragment] = process.argv.slice(2);
const browser = await launch();
const viewport = { width: 1400, height: Number(height) || 1000 };
const { page, complaints } = await openPage(browser, path, fragment, { colorScheme, viewport });
await page.screenshot({ path: png, fullPage: !Number(height) });
await browser.close();
if (complaints.length > 0) throw new Error(complaints.join('\n'));
