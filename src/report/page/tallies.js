// Sums the counters of a range. It cuts them as src/profile/range.c does, and so agrees with --time.

/** @import { Data } from './data.js' */
/** @import { TallyKey } from './report.js' */

/** How often something happened, how much it came to, and how it was spread. */
export class Histogram {
  count = 0;
  sum = 0;
  /** @type {number[]} sparse, with four to each doubling, as in histogram-bucket.h */
  buckets = [];

  /** @param {number} bucket */
  static floorOf(bucket) {
    return bucket < 4 ? bucket : (4 + (bucket % 4)) * 2 ** (Math.floor(bucket / 4) - 1);
  }

  /**
   * @param {number} bucket
   * @param {number} count
   */
  addToBucket(bucket, count) {
    if (count > 0) this.buckets[bucket] = (this.buckets[bucket] ?? 0) + count;
  }

  /** @param {{ total: Histogram }[]} tallies */
  static merge(tallies) {
    const merged = new Histogram();
    for (const { total } of tallies) {
      merged.count += total.count;
      merged.sum += total.sum;
      total.buckets.forEach((count, bucket) => merged.addToBucket(bucket, count));
    }
    return merged;
  }

  /**
   * Estimates the value below which a fraction of all lie; null if the spread wasn't measured.
   * @param {number} fraction
   */
  quantile(fraction) {
    let wanted = fraction * this.buckets.reduce((a, b) => a + b, 0);
    const bucket = this.buckets.findIndex((count) => count > 0 && (wanted -= count) <= 0);
    return bucket < 0 ? null : (Histogram.floorOf(bucket) + Histogram.floorOf(bucket + 1)) / 2;
  }
}

/** @typedef {TallyKey & { total: Histogram }} Tally */

/** Shares out counts, and carries the rounding along: a third of many ones must not be none. */
export class Rounder {
  /** @type {Map<unknown, number>} */
  #owed = new Map();

  /**
   * @param {unknown} series
   * @param {number} count
   * @param {number} share
   */
  share(series, count, share) {
    if (share >= 1) return count;
    const due = (this.#owed.get(series) ?? 0) + count * share;
    const given = Math.min(Math.round(Math.max(due, 0)), count);
    this.#owed.set(series, due - given);
    return given;
  }
}

/**
 * The share of a stretch of time, in nanoseconds, that lies in a range.
 * @param {number} start
 * @param {number} stop
 * @param {{ from: number, to: number }} range in milliseconds
 */
export function shareInRange(start, stop, { from, to }) {
  const end = Math.max(stop, start + 1);
  return (Math.min(end, to * 1e6) - Math.max(start, from * 1e6)) / (end - start);
}

/**
 * Counts that must have one sum are one series: a reason's places, and all disks' requests.
 * @param {TallyKey} key
 */
function seriesOf({ name, label, place }) {
  return name.startsWith('disk.') ? name : `${place === undefined ? name : 'place'} ${label}`;
}

/**
 * @param {Data} data
 * @param {{ from: number, to: number }} range in milliseconds
 * @returns {Tally[]}
 */
export function sumTallies({ tally_keys, tallies, buckets }, range) {
  const sums = tally_keys.map((key) => ({ ...key, total: new Histogram() }));
  const rounder = new Rounder();
  for (let i = 0, offset = 0; i < tallies.length; offset += tallies.bucketCount[i++]) {
    const share = shareInRange(tallies.ns[i], tallies.ns[i] + tallies.span[i], range);
    if (share <= 0) continue;
    const tally = sums[tallies.key[i]];
    const count =
      share < 1 ? rounder.share(seriesOf(tally), tallies.count[i], share) : tallies.count[i];
    tally.total.count += count;
    tally.total.sum += tallies.sum[i] * share;
    for (let j = 0, seen = 0, given = 0; j < tallies.bucketCount[i]; j++) {
      seen += buckets.count[offset + j];
      const due = count === tallies.count[i] ? seen : Math.round((seen * count) / tallies.count[i]);
      tally.total.addToBucket(tallies.firstBucket[i] + j, due - given);
      given = due;
    }
  }
  return sums;
}
