// What labels add: the figures, the curves and the errors.

const panel = (title, note, ...content) =>
  element("section", {}, element("h2", {}, `${title} `, element("small", {}, note)), ...content);

const range = (interval, show) => (interval ? `${show(interval[0])} to ${show(interval[1])}` : "");
const rate = (value) => fixed(value, value >= 10 ? 0 : 2);
const seconds = (value) => fixed(value, 2, " s");
const wholePercent = (share) => fixed(100 * share, 0, "%");

// A share from some figures, and its interval.
const shareCell = (figures, key) =>
  element("span", {}, percent(figures[key]), " ", element("small", {}, range(figures.intervals[key], wholePercent)));

function headline(accuracy) {
  const { intervals } = accuracy;
  const tile = (name, value, interval) =>
    element("section", {}, element("b", {}, value), element("small", {}, name), element("div", { class: "note" }, interval));
  const share = (name, key) => tile(name, percent(accuracy[key]), range(intervals[key], wholePercent));
  // Where none was seen, the rate is only known to be under a bound.
  const bounds = intervals.false_events_per_hour;
  const [falseRate, falseNote] =
    bounds && !accuracy.false_events
      ? [`under ${rate(bounds[1])}`, "none was seen"]
      : [rate(accuracy.false_events_per_hour), range(bounds, rate)];
  return element(
    "div",
    { class: "row headline" },
    share("average mAP", "average_map"),
    share("precision", "precision"),
    share("recall", "recall"),
    tile("false events an hour", falseRate, falseNote),
    tile("median delay", seconds(accuracy.median_delay_s), range(intervals.median_delay_s, seconds)),
  );
}

function classTable(accuracy) {
  const tious = Object.keys(accuracy.map ?? {}).sort((a, b) => a - b);
  const rows = accuracy.classes.map((scored) => [
    element("span", {}, swatch(scored.name), scored.name),
    `${scored.actions}`,
    ...tious.map((tiou) => percent(scored.ap?.[tiou] ?? null)),
    shareCell(scored, "average_ap"),
    fixed(scored.threshold, 2),
    shareCell(scored, "precision"),
    shareCell(scored, "recall"),
  ]);
  const titles = ["class", "actions", ...tious.map((tiou) => `AP@${tiou}`), "average", "threshold", "precision", "recall"];
  return panel("Classes", "precision and recall are at tIoU 0.5", table(titles, rows));
}

// A plot 140 by 100, with its origin at the lower left.
function plot(labels, ...marks) {
  const text = (x, y, anchor, content) => shape("text", { x, y, "text-anchor": anchor }, content);
  return shape(
    "svg",
    { width: 170, height: 122, viewBox: "-24 -6 170 122", role: "img" },
    shape("rect", { width: 140, height: 100, fill: "none", stroke: "var(--line)" }),
    text(0, 112, "start", labels.left),
    text(70, 112, "middle", labels.x),
    text(140, 112, "end", labels.right),
    text(-4, 7, "end", labels.top),
    shape("text", { transform: "translate(-6 56) rotate(-90)", "text-anchor": "middle" }, labels.y),
    ...marks,
  );
}

function curves(accuracy) {
  const figure = (scored) => {
    const points = scored.curve.map(([recall, precision]) => `${140 * recall},${100 - 100 * precision}`);
    if (points.length) points.unshift(`0,${100 - 100 * scored.curve[0][1]}`);
    const line = shape("polyline", { points: points.join(" "), fill: "none", stroke: colours.get(scored.name), "stroke-width": 2 });
    const dot = scored.precision === null ? null : shape("circle", { cx: 140 * scored.recall, cy: 100 - 100 * scored.precision, r: 4, fill: "var(--ink)" });
    const caption = element("figcaption", {}, swatch(scored.name), scored.name, element("small", {}, ` at ${fixed(scored.threshold, 2)}`));
    return element("figure", {}, caption, plot({ left: "0", right: "1", top: "1", x: "recall", y: "precision" }, line, dot));
  };
  const figures = accuracy.classes.filter((scored) => scored.actions).map(figure);
  return panel("Precision and recall", "the dot is the chosen threshold", element("div", { class: "curves" }, figures));
}

function delays(accuracy) {
  if (!accuracy.delays.length) return null;
  const [counts, borders] = accuracy.delays;
  const most = Math.max(...counts);
  const bars = counts.map((count, index) =>
    shape("rect", { x: 7 * index, y: 100 - (100 * count) / most, width: 6, height: (100 * count) / most, fill: "var(--faint)" }),
  );
  const labels = { left: fixed(borders[0], 1), right: fixed(borders.at(-1), 1), top: `${most}`, x: "seconds", y: "events" };
  const caption = element("div", { class: "note" }, `90% within ${fixed(accuracy.p90_delay_s, 2, " s")}`);
  return panel("Delay", "after an action's end", caption, plot(labels, bars));
}

function errors(accuracy) {
  const byName = new Map(cards.map((card) => [card.video.name, card]));
  const link = ([name, label, start, end]) => {
    const onclick = () => {
      const card = byName.get(name);
      card.node.hidden = false;
      card.node.scrollIntoView({ block: "center" });
      card.play(start, end);
    };
    return element("button", { class: "case", title: label, onclick }, swatch(label), `${name} ${clock(start)}`);
  };
  const { borders } = accuracy;
  const lengths = [...borders.map((border) => `up to ${border} s`), borders.length ? "longer" : "any length"];
  const rows = accuracy.kinds.map(({ name, counts, worst }) => [
    name,
    ...counts.map(String),
    element("span", {}, name === "correct" ? [] : worst.map(link)),
  ]);
  return panel("Errors", "by the action's length", table(["", ...lengths, "the worst cases"], rows, { class: "errors" }));
}

function accuracyPanels(accuracy) {
  const plots = element("div", { class: "row" }, curves(accuracy), delays(accuracy));
  const caveat = accuracy.caveat ? [element("section", { class: "caveat" }, element("b", {}, accuracy.caveat))] : [];
  const basis = element("p", { class: "note" }, accuracy.basis);
  return [headline(accuracy), basis, ...caveat, classTable(accuracy), plots, errors(accuracy)];
}
