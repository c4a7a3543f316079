// The top and the bottom of the page: what was recorded and found, and what is missing.

import { byId, element, fill } from './dom.js';
import { formatBytes, formatCount, formatShare, formatTime } from './format.js';

/** @import { Contents, Diff, Finding, Report, Stall } from './report.js' */

const FEW_SAMPLES = 100;
const MAX_LISTED_STALLS = 5;

/** @param {Pick<Report, 'samples' | 'duration_ns' | 'range'>} recording */
function describeSize({ samples, duration_ns, range }) {
  const part = range.whole ? '' : `, from ${range.from_ns / 1e9} s to ${range.to_ns / 1e9} s`;
  const owner = range.process === null ? '' : ` of the process ${range.process}`;
  return `${formatCount(samples)} samples${owner} in ${formatTime(duration_ns)}${part}`;
}

/**
 * @param {string} title
 * @param {(string | undefined)[]} details
 */
function showHeading(title, details) {
  document.title = `${title} · kvmprof`;
  fill(byId('title'), title);
  fill(byId('recording'), details.filter(Boolean).join(' · '));
}

/** @param {Finding} finding */
function describeEvidence({ evidence }) {
  const parts = Object.entries(evidence).map(([key, value]) => {
    const format = key.endsWith('_ns')
      ? formatTime
      : key.endsWith('_bytes')
        ? formatBytes
        : formatCount;
    return `${key.replace(/_(ns|bytes)$/, '').replaceAll('_', ' ')} ${format(value)}`;
  });
  return `Evidence: ${parts.join('; ')}.`;
}

/**
 * @param {Finding['stack']} stack
 * @param {(stack: NonNullable<Finding['stack']>) => void} showProof
 */
function makeProofLink(stack, showProof) {
  return (
    stack &&
    element('button', { className: 'link', onclick: () => showProof(stack) }, 'Show the stacks ↓')
  );
}

/**
 * @param {Stall[]} stalls
 * @param {(stack: NonNullable<Finding['stack']>) => void} showProof
 */
function listStalls(stalls, showProof) {
  const longest = [...stalls]
    .sort((a, b) => b.duration_ns - a.duration_ns)
    .slice(0, MAX_LISTED_STALLS);
  const others = stalls.length - longest.length;
  return element(
    'div',
    { className: 'card', id: 'stall-list' },
    element('h2', {}, 'Stalls, longest first'),
    ...longest.map(({ summary, stack }) =>
      element('p', {}, summary, ' ', makeProofLink(stack, showProof)),
    ),
    others > 0 && element('p', { className: 'quiet' }, `The timeline has ${others} more.`),
  );
}

/**
 * @param {Finding} finding
 * @param {(stack: NonNullable<Finding['stack']>) => void} showProof
 */
function makeFinding(finding, showProof) {
  const { id, summary, stack, remedy, command, undo, trade_off } = finding;
  const proof = makeProofLink(stack, showProof);
  return element(
    'article',
    { className: 'card finding' },
    element('h2', {}, summary),
    element('p', {}, element('b', {}, 'Remedy: '), remedy, ' ', proof),
    command !== null && element('pre', {}, command),
    undo !== null && element('p', { className: 'quiet' }, 'Undo: ', element('code', {}, undo)),
    element('p', { className: 'quiet' }, `Trade-off: ${trade_off}`),
    element('p', { className: 'quiet' }, describeEvidence(finding), ' ', element('code', {}, id)),
  );
}

/**
 * @param {Report} report
 * @param {Contents} contents
 */
function listMissing({ gaps, unnamed, stacks, samples, range }, { cuts, lost, grain_ns }) {
  const item = (
    /** @type {string} */ what,
    /** @type {string} */ remedy,
    /** @type {string | null} */ command = null,
  ) =>
    element(
      'li',
      {},
      element('b', {}, `${what}.`),
      ` ${remedy}`,
      command !== null && element('pre', {}, command),
    );
  return [
    ...(range.process !== null
      ? [
          item(
            "Only one process's stacks are here, and the findings and disks are the whole VM's",
            'For the exits and the time without a CPU, make the page without --process.',
          ),
        ]
      : []),
    ...gaps.map(({ summary, remedy }) => item(summary, remedy)),
    ...unnamed
      .slice(0, 10)
      .map(({ path, layer, total, remedy, command }) =>
        item(
          `${formatShare(total, stacks.total)} of the stacks have nameless code of ${path ?? layer}`,
          remedy ? `${remedy}.` : '',
          command,
        ),
      ),
    ...Object.entries(stacks.cut).map(([reason, count]) =>
      item(
        `${formatShare(count, stacks.total)} of the stacks are cut as ${reason}`,
        Object.hasOwn(cuts, reason) ? `That is, ${cuts[reason]}.` : '',
      ),
    ),
    ...(lost ? [item('Records were lost', `${lost}.`)] : []),
    ...(grain_ns > 0
      ? [
          item(
            `Stacks are summed over each ${formatTime(grain_ns)}, so those of a range are estimates`,
            'For every sample, make the page of a shorter range with --time.',
          ),
        ]
      : []),
    ...(samples < FEW_SAMPLES
      ? [item('There are too few samples to trust', 'Record for longer, or raise -F.')]
      : []),
  ];
}

/**
 * @param {Report} report
 * @param {Contents} contents
 * @param {(stack: NonNullable<Finding['stack']>) => void} showProof
 */
export function showOverview(report, contents, showProof) {
  const { facts, findings, loss, overhead, verdict, verdict_summary, stalls, stacks } = report;
  const event = facts['recording.event'];
  const missing = listMissing(report, contents);
  showHeading(report.target.name ?? 'perf.data', [
    describeSize(report),
    event,
    facts['recording.started']?.replace('T', ' '),
    facts['guest.kernel'] && `guest ${facts['guest.kernel']}`,
    facts['host.kernel'] && `host ${facts['host.kernel']}`,
    `${formatShare(stacks.complete, stacks.total)} whole stacks`,
  ]);
  fill(
    byId('findings'),
    loss &&
      element(
        'p',
        { id: 'loss' },
        element('b', {}, `${loss.summary}.`),
        ' ',
        element('span', { className: 'quiet' }, overhead.summary),
      ),
    ...findings.map((finding) => makeFinding(finding, showProof)),
    stalls !== null && stalls.length > 0 && listStalls(stalls, showProof),
    loss &&
      (findings.length > 0
        ? element('p', { className: 'quiet' }, verdict_summary)
        : element(
            'div',
            { className: verdict === 'healthy' ? 'card calm' : 'card' },
            element('h2', {}, verdict_summary),
          )),
  );
  byId('missing').hidden = false;
  fill(
    byId('missing'),
    element('h2', {}, 'What is missing'),
    missing.length > 0 ? element('ul', {}, ...missing) : element('p', {}, 'Nothing.'),
  );
}

/** @param {Diff} diff */
export function showDiffOverview({ before, after, settings, tuning, findings }) {
  const fates = { went: 'Gone', came: 'New', stayed: 'Still there' };
  const card = (/** @type {string} */ style, /** @type {string} */ text) =>
    element('div', { className: `card ${style}` }, element('h2', {}, text));
  showHeading(`${before.name ?? 'Before'} → ${after.name ?? 'after'}`, [
    `before: ${describeSize(before)}`,
    `after: ${describeSize(after)}`,
  ]);
  fill(
    byId('findings'),
    ...settings.map((setting) =>
      card(
        'calm',
        `${setting.name}: ${setting.before ?? 'not set'} → ${setting.after ?? 'not set'}`,
      ),
    ),
    ...tuning.map(({ verdict }) => card('calm', verdict)),
    ...before.losses.map((loss) => card('finding', `Before: ${loss}.`)),
    ...after.losses.map((loss) => card('finding', `After: ${loss}.`)),
    ...(findings ?? []).map(({ change, summary }) =>
      card(change === 'went' ? 'calm' : 'finding', `${fates[change]}: ${summary}`),
    ),
    findings?.length === 0 && card('calm', 'No findings, before or after.'),
  );
}
