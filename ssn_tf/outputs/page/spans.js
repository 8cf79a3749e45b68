// Arithmetic on spans of time. Its order is that of core/segments.py, since rounding shows.

/** @param {Span} span */
export const lengthOf = (span) => span.end - span.start;

/** @param {Span} a @param {Span} b */
export const overlap = (a, b) => Math.max(0, Math.min(a.end, b.end) - Math.max(a.start, b.start));

/** @param {Span} a @param {Span} b */
export function iou(a, b) {
  const shared = overlap(a, b);
  return shared && shared / (lengthOf(a) + lengthOf(b) - shared);
}

/** @param {Span} a @param {Span} b */
export const byStart = (a, b) => a.start - b.start || a.end - b.end;

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * How many items pass a test that only the first ones pass.
 * @template T
 * @param {T[]} sorted @param {(item: T) => boolean} passes
 */
export function bisect(sorted, passes) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(sorted[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** In order, with those that touch as one. @param {Span[]} spans */
export function joined(spans) {
  /** @type {Span[]} */
  const whole = [];
  for (const { start, end } of [...spans].sort(byStart)) {
    const last = whole.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else if (start < end) whole.push({ start, end });
  }
  return whole;
}

/** @param {Span[]} spans Joined. @param {number} time */
export function covers(spans, time) {
  const begun = bisect(spans, (span) => span.start <= time);
  return begun > 0 && time <= spans[begun - 1].end;
}

/** @param {Span[]} spans Joined. @param {Span} span */
export const timeIn = (spans, span) => sum(spans.map((each) => overlap(each, span)));

/** What they leave free of a span. @param {Span[]} spans Joined. @param {Span} span */
export function between(spans, span) {
  const starts = [span.start, ...spans.map(({ end }) => Math.max(end, span.start))];
  return starts
    .map((start, n) => ({ start, end: Math.min(spans[n]?.start ?? span.end, span.end) }))
    .filter((free) => free.start < free.end);
}

/**
 * Returns a function that finds the items which overlap a span, in the order given here.
 * @template {Span} T
 * @param {T[]} items
 * @returns {(span: Span) => T[]}
 */
export function indexed(items) {
  const order = items.map((_, n) => n).sort((a, b) => items[a].start - items[b].start);
  let latest = -Infinity;
  const reached = order.map((n) => {
    latest = Math.max(latest, items[n].end);
    return latest;
  });
  return (span) =>
    order
      .slice(
        bisect(reached, (end) => end <= span.start),
        bisect(order, (n) => items[n].start < span.end),
      )
      .filter((n) => items[n].end > span.start)
      .sort((a, b) => a - b)
      .map((n) => items[n]);
}

/**
 * The first item with the highest value, if that is above 0.
 * @template T
 * @param {T[]} items @param {(item: T) => number} measure
 * @returns {[T | undefined, number]}
 */
export function bestOf(items, measure) {
  /** @type {[T | undefined, number]} */
  let best = [undefined, 0];
  for (const item of items) {
    const value = measure(item);
    if (value > best[1]) best = [item, value];
  }
  return best;
}
