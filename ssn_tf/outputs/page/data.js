// What the command put into the page.

/** @type {Report} */
export const report = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** All of a video, however long. It is finite so that JSON can hold it. */
export const WHOLE = { start: 0, end: 1e9 };

/** @param {Pair[]} pairs */
export const spansOf = (pairs) => pairs.map(([start, end]) => ({ start, end }));

/** @param {StoredLabels} stored */
export const labelsOf = (stored) => ({
  ...stored,
  actions: stored.actions.map(([label, start, end], n) => ({ id: `a${n}`, label, start, end })),
  labelled: stored.labelled.length ? spansOf(stored.labelled) : [WHOLE],
});

/** @type {Video[]} */
export const videos = report.videos.map((stored, number) => {
  const { actions, labelled } = labelsOf(stored);
  const ranking = (stored.ranking ?? []).map(([label, score, start, end, emitted, box]) => {
    const id = `${start} ${end} ${score} ${label}`;
    return { id, label, score, start, end, emitted, box, middle: (start + end) / 2 };
  });
  const last = [...actions, ...ranking].reduce((time, { end }) => Math.max(time, end), 1);
  const ticks = [0];
  for (const step of stored.frameSteps) ticks.push(ticks[ticks.length - 1] + step);
  // A new video's rows will state its rate, if the table has a column for that.
  const statesRate =
    !stored.home.lines.length && "fps" in report.labels.tables[stored.home.table].columns;
  const fps = stored.home.fps ?? (statesRate ? Number(stored.fps.toFixed(3)) : null);
  return {
    ...stored,
    home: { ...stored.home, fps },
    number,
    frameStarts: ticks.map((tick) => tick / 1e4),
    extent: stored.duration ?? Math.max(last, stored.read ?? 0),
    seen: stored.ranking ? (stored.read ?? 0) : 0,
    ranking,
    actions,
    labelled: stored.isListed ? labelled : [],
    gaps: spansOf(stored.gaps),
    ambiguous: report.protocol === "thumos14" ? spansOf(stored.ambiguous) : [],
  };
});

/** A page from `check` has no detections. */
export const isDetected = report.videos.some((video) => video.ranking || video.fault);

/** @type {Thresholds} */
export const givenThresholds = new Map(
  report.thresholds.map(([label, threshold]) => [label, threshold ?? -Infinity]),
);

/** Below these, the rankings are not whole. */
export const lowestThresholds = new Map(
  report.thresholds.map(([label, , lowest]) => [label, lowest]),
);

const coinciding = new Set(
  report.relations.coinciding
    .flatMap(([a, b]) => [`${a}\n${b}`, `${b}\n${a}`])
    .map((pair) => pair.toLowerCase()),
);

/** @param {string} a @param {string} b */
export const coincide = (a, b) => coinciding.size > 0 && coinciding.has(`${a}\n${b}`.toLowerCase());
