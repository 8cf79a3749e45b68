// One camera on the live page: its picture with what is drawn on it, its scores and its health.

import { button, element, fill, outline, shape, swatch } from "./dom.js";
import { counted, fixed } from "./format.js";
import { address, classColour, repeat, run } from "./run.js";

const PICTURE_PAUSE = 250; // In milliseconds.
const EVENT_SHOWN = 3; // Seconds for which an event's box stays on the picture.
const MOST_BARS = 8;
/** @type {Pair} */
const SHARES = [1, 1];

/** @param {Pair[]} corners @param {string} kind */
const polygon = (corners, kind) => shape("polygon", { class: kind, points: corners.join(" ") });

/** @param {string} text @param {number} x @param {number} y @param {string} style */
const caption = (text, x, y, style = "") =>
  element("span", { style: `left: ${100 * x}%; top: ${100 * y}%; ${style}` }, text);

/** Shades what the model does not see. @param {Box} crop */
const outside = ([left, top, right, bottom]) =>
  shape("path", { class: "outside", d: `M0 0H1V1H0ZM${left} ${top}V${bottom}H${right}V${top}Z` });

/** At its highest corner. @param {LiveZone} zone */
function zoneCaption({ name, corners, filters }) {
  const [[x, y]] = [...corners].sort((a, b) => a[1] - b[1] || a[0] - b[0]);
  return caption(filters ? `${name}: ${filters}` : name, x, y);
}

/** @param {string} label @param {number | undefined} score @param {number} threshold */
function bar(label, score, threshold) {
  const meter = element(
    "div",
    {
      class: "meter",
      role: "meter",
      "aria-label": label,
      "aria-valuemax": 1,
      "aria-valuenow": score ?? 0,
    },
    element("i", { style: `width: ${100 * (score ?? 0)}%; background: ${classColour(label)}` }),
    element("b", { style: `left: ${100 * threshold}%` }),
  );
  const figures = element(
    "span",
    { class: (score ?? 0) >= threshold && "bad" },
    fixed(score, 2),
    element("small", {}, ` / ${fixed(threshold, 2)}`),
  );
  return [element("span", {}, swatch(classColour(label)), label), meter, figures];
}

/** With many classes, those that are nearest to their thresholds. @param {number[]} thresholds @param {number[] | null} scores */
function bars(thresholds, scores) {
  const margin = (/** @type {number} */ n) => (scores?.[n] ?? 0) - thresholds[n];
  const nearest = [...thresholds.keys()].sort((a, b) => margin(b) - margin(a)).slice(0, MOST_BARS);
  return nearest.sort((a, b) => a - b).map((n) => bar(run.classes[n], scores?.[n], thresholds[n]));
}

/** @param {LiveHealth} health @returns {[word: string, isGood: boolean]} */
export function condition({ connected, blind, failure, detail }) {
  if (connected) return blind ? ["blind", false] : ["live", true];
  return [failure ? "failed" : detail ? "disconnected" : "connecting", false];
}

/** Taps on the picture give the corners of a zone, to be copied. @param {HTMLElement} view */
function zoneDraft(view) {
  /** @type {Pair[]} */
  const corners = [];
  const [drawn, text] = [shape("g"), element("code")];
  const clear = button("Clear", () => draw(0));
  const line = element("p", { class: "row", hidden: true }, "Zone:", text, clear);
  function draw(count = corners.length) {
    corners.length = count;
    const dots = corners.map((corner) => polygon([corner, corner], "dot"));
    fill(drawn, polygon(corners, "drafted"), dots);
    text.textContent = JSON.stringify(corners).replaceAll(",", ", ");
    line.hidden = !count;
  }
  view.onclick = ({ clientX, clientY }) => {
    const { left, top, width, height } = view.getBoundingClientRect();
    const share = (/** @type {number} */ value) => Number(value.toFixed(2));
    corners.push([share((clientX - left) / width), share((clientY - top) / height)]);
    draw();
  };
  return { drawn, line };
}

/** @param {LiveCamera} camera @param {number} number */
export function cameraCard({ name, crop, zones, thresholds }, number) {
  const picture = element("img", { alt: `What ${name} sees` });
  const [boxes, names] = [shape("g"), element("div")];
  const [state, notice] = [element("span"), element("p", { class: "notice" })];
  const [scores, counts] = [element("div", { class: "scores" }), element("small")];
  const view = element("div", { class: "view" }, picture);
  const draft = zoneDraft(view);
  const areas = zones.map((zone) => polygon(zone.corners, "zone"));
  const frame = { class: "boxes", viewBox: "0 0 1 1", preserveAspectRatio: "none" };
  const drawing = shape("svg", frame, crop && outside(crop), areas, boxes, draft.drawn);
  view.append(drawing, element("div", {}, zones.map(zoneCaption)), names, notice);
  const title = element("header", { class: "row" }, element("h2", {}, name), state);
  const card = element("section", { "aria-label": name }, title, view, draft.line, scores, counts);

  let [isInSight, frames, shown] = [false, 0, 0];
  new IntersectionObserver((entries) => {
    for (const entry of entries) isInSight = entry.isIntersecting;
  }).observe(view);
  repeat(async () => {
    if (!isInSight || shown === frames) return;
    shown = frames;
    picture.src = address(`picture/${number}`, { frame: `${frames}` });
    await picture.decode().catch(() => (shown = 0));
  }, PICTURE_PAUSE);

  /** @param {LiveHealth} health @param {LiveEvent[]} events */
  function show(health, events) {
    const [word, isGood] = condition(health);
    frames = health.frames;
    fill(state, element("span", { class: isGood ? "good" : "bad" }, word));
    notice.textContent = isGood ? "" : (health.failure ?? health.detail ?? "Connecting…");
    const current = events.flatMap(({ video, label, box, state, age }) => {
      const isOn = state === "started" || (state === "ended" && age < EVENT_SHOWN);
      return video === name && box && isOn ? { label, box, colour: classColour(label) } : [];
    });
    fill(
      boxes,
      isGood && health.boxes.map((box) => outline(box, SHARES, { class: "subject" })),
      current.map(({ box, colour }) => outline(box, SHARES, { stroke: colour, "stroke-width": 3 })),
    );
    fill(
      names,
      current.map(({ label, box, colour }) =>
        caption(label, box[0], box[1], `background: ${colour}; color: #000`),
      ),
    );
    fill(scores, bars(thresholds, health.scores));
    counts.textContent = [
      `lag ${fixed(health.lag && 1000 * health.lag, 0, " ms")}`,
      counted(health.frames, "frame"),
      `${health.dropped} dropped`,
      counted(health.reconnects, "reconnection"),
    ].join(" · ");
  }
  return { card, show };
}
