// Opens files in headless Chromium, with the network off, and keeps what they complain of.
import { execFileSync } from 'node:child_process';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

// Only a browser that hangs takes this long, however slow the machine.
const HANG_MS = 300_000;

export function launch() {
  const found = execFileSync('sh', ['-c', 'command -v "${CHROMIUM:-chromium}"'], {
    encoding: 'utf8',
  });
  return chromium.launch({ executablePath: found.trim(), timeout: HANG_MS });
}

export async function openFile(browser, path, fragment = '', options = {}) {
  const page = await browser.newPage({
    viewport: { width: 1400, height: 1000 },
    offline: true,
    ...options,
  });
  page.setDefaultTimeout(HANG_MS);
  const url = pathToFileURL(resolve(path)).href;
  const complaints = [];
  page.on(
    'console',
    (message) => ['error', 'warning'].includes(message.type()) && complaints.push(message.text()),
  );
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('request', (request) => request.url().startsWith(url) || complaints.push(request.url()));
  await page.goto(url + fragment);
  return { page, complaints };
}

export async function openPage(browser, path, fragment, options) {
  const opened = await openFile(browser, path, fragment, options);
  await opened.page.waitForSelector('body[data-ready]').catch((error) => {
    throw new Error(opened.complaints.join('\n') || error.message);
  });
  return opened;
}
