// The top of the page: what was recorded, and what was found.

import { makeCommand } from './command.js';
import { byId, element, fill, makeCard } from './dom.js';
import { formatBytes, formatCount, formatShare, formatTime } from './format.js';

/** @import { Proofs } from './proofs.js' */
/** @import { Finding, Report, Stall } from './report.js' */

const MAX_LISTED_STALLS = 5;

/** @param {Pick<Report, 'samples' | 'duration_ns' | 'range'>} recording */
export function describeSize({ samples, duration_ns, range }) {
  const part = range.whole ? '' : `, from ${range.from_ns / 1e9} s to ${range.to_ns / 1e9} s`;
  const owner = range.process === null ? '' : ` of the process ${range.process}`;
  return `${formatCount(samples)} samples${owner} in ${formatTime(duration_ns)}${part}`;
}

/**
 * @param {string} title
 * @param {(string | undefined)[]} details
 */
export function showHeading(title, details) {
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
 * @param {Stall[]} stalls
 * @param {Proofs} proofs
 */
function listStalls(stalls, proofs) {
  const longest = [...stalls]
    .sort((a, b) => b.duration_ns - a.duration_ns)
    .slice(0, MAX_LISTED_STALLS);
  const others = stalls.length - longest.length;
  return makeCard(
    'stall-list',
    'Stalls, longest first',
    ...longest.map((stall) => element('p', {}, stall.summary, ' ', proofs.makeLink(stall))),
    others > 0 && element('p', { className: 'quiet' }, `The timeline has ${others} more.`),
  );
}

/**
 * @param {Finding} finding
 * @param {Proofs} proofs
 */
function makeFinding(finding, proofs) {
  const { id, summary, remedy, command, undo, trade_off } = finding;
  return makeCard(
    'finding',
    summary,
    element('p', {}, proofs.makeLink(finding)),
    element('p', {}, element('b', {}, 'Remedy: '), remedy),
    command !== null && makeCommand(command),
    undo !== null && element('p', { className: 'quiet' }, 'To undo that:'),
    undo !== null && makeCommand(undo, 'Copy the undo'),
    element('p', { className: 'quiet' }, `Trade-off: ${trade_off}`),
    element('p', { className: 'quiet' }, describeEvidence(finding), ' ', element('code', {}, id)),
  );
}

/**
 * @param {Report} report
 * @param {Proofs} proofs
 */
export function showOverview(report, proofs) {
  const { facts, findings, loss, overhead, verdict, verdict_summary, stalls, stacks } = report;
  const { name, platform, owner, platform_id } = report.target;
  showHeading(name ?? 'perf.data', [
    platform ? `${platform} ${owner ?? platform_id ?? ''}` : undefined,
    describeSize(report),
    facts['recording.event'],
    facts['recording.started']?.replace('T', ' '),
    facts['guest.kernel'] && `guest ${facts['guest.kernel']}`,
    facts['host.kernel'] && `host ${facts['host.kernel']}`,
    `${formatShare(stacks.complete, stacks.total)} whole stacks`,
  ]);
  byId('findings').hidden = !loss;
  if (!loss) return;
  fill(
    byId('findings'),
    element(
      'p',
      { id: 'loss' },
      element('b', {}, `${loss.summary}.`),
      ' ',
      element('span', { className: 'quiet' }, overhead.summary),
    ),
    ...findings.map((finding) => makeFinding(finding, proofs)),
    stalls !== null && stalls.length > 0 && listStalls(stalls, proofs),
    findings.length > 0
      ? element('p', { className: 'quiet' }, verdict_summary)
      : makeCard(verdict === 'healthy' ? 'better' : '', verdict_summary),
  );
}
