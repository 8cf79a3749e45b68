// Small charts.

import { shape } from "./dom.js";

const [WIDTH, HEIGHT] = [260, 90];

/** @param {number} x @param {number} y @param {string} anchor @param {string} text */
const caption = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);

/** @param {string} name @param {string} top @param {string[]} marks Along the bottom. @param {Child[]} content */
function chart(name, top, marks, ...content) {
  const step = WIDTH / (marks.length - 1);
  return shape(
    "svg",
    {
      class: "chart",
      viewBox: `-32 -8 ${WIDTH + 48} ${HEIGHT + 38}`,
      role: "img",
      "aria-label": name,
    },
    shape("rect", { width: WIDTH, height: HEIGHT, fill: "none", stroke: "var(--line)" }),
    marks.map((mark, n) => caption(n * step, HEIGHT + 12, "middle", mark)),
    caption(-4, 4, "end", top),
    caption(-4, HEIGHT, "end", "0"),
    caption(WIDTH / 2, HEIGHT + 25, "middle", name),
    content,
  );
}

/** @param {{threshold: number, precision: number | null, recall: number | null}[]} points @param {number} chosen */
export function thresholdChart(points, chosen) {
  /** @param {"precision" | "recall"} name @param {string} stroke @param {number} x */
  function curve(name, stroke, x) {
    const corners = points.flatMap(({ threshold, [name]: share }) =>
      share === null ? [] : `${WIDTH * threshold},${HEIGHT * (1 - share)}`,
    );
    return [
      shape("polyline", { points: corners.join(" "), fill: "none", stroke, "stroke-width": 2 }),
      shape("text", { x, y: HEIGHT - 5, style: `fill: ${stroke}` }, name),
    ];
  }
  const x = WIDTH * Math.max(0, chosen);
  return chart(
    "threshold",
    "100%",
    ["0", "0.2", "0.4", "0.6", "0.8", "1"],
    curve("precision", "var(--accent)", 5),
    curve("recall", "var(--good)", 58),
    shape("line", { x1: x, x2: x, y2: HEIGHT, stroke: "var(--ink)" }),
  );
}

/** @param {string} name @param {number[]} counts @param {number[]} borders */
export function histogram(name, counts, borders) {
  const [most, step] = [Math.max(...counts), WIDTH / counts.length];
  const bars = counts.map((count, n) => {
    const height = (HEIGHT * count) / most;
    return shape("rect", {
      x: n * step,
      y: HEIGHT - height,
      width: step - 1,
      height,
      fill: "var(--faint)",
    });
  });
  const marks = borders.filter((_, n) => n % 5 === 0).map((border) => border.toFixed(2));
  return chart(name, String(most), marks, bars);
}
