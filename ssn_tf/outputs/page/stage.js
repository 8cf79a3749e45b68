// The picture with its boxes, and the player's controls.

import { button, element, fill, outline, shape } from "./dom.js";
import { findingsOf, isShown } from "./findings.js";
import { clock } from "./format.js";
import { middleOf } from "./frames.js";
import {
  isRunning,
  now,
  obstacle,
  onTick,
  screen,
  setSpeed,
  showFrame,
  shownFrame,
  toggle,
} from "./player.js";
import { onChange, state } from "./state.js";
import { zoom } from "./view.js";
import { colourOf } from "./work.js";

const boxes = shape("svg", { class: "boxes" });
const notice = element("p", { class: "notice" });
export const stage = element("div", { class: "stage", onclick: toggle }, screen, boxes, notice);

/** @type {HTMLSelectElement} */
const speed = element(
  "select",
  { "aria-label": "Speed", onchange: () => setSpeed(Number(speed.value)) },
  [4, 2, 1, 0.5, 0.25, 0.1].map((value) =>
    element("option", { value, selected: value === 1 }, `${value}×`),
  ),
);

/** @param {1 | -1} step */
export function changeSpeed(step) {
  if (speed.options[speed.selectedIndex - step]) speed.selectedIndex -= step;
  setSpeed(Number(speed.value));
}

/** @param {number} count */
export const stepFrames = (count) => showFrame(shownFrame() + count);

/** @param {string} sign @param {string} name @param {() => void} press */
const small = (sign, name, press) => button(sign, press, { "aria-label": name, title: name });

const playButton = button("Play", toggle, { class: "play" });
const time = element("span", { class: "time", role: "timer" });
export const transport = element(
  "div",
  { class: "row transport" },
  playButton,
  small("‹", "Previous frame", () => stepFrames(-1)),
  small("›", "Next frame", () => stepFrames(1)),
  speed,
  time,
  small("−", "Zoom out", () => zoom(1 / 2)),
  small("+", "Zoom in", () => zoom(2)),
);

function drawBoxes() {
  const { videoWidth, videoHeight } = screen;
  const middle = middleOf(shownFrame());
  const rectangles = findingsOf(state.video).detections.map((finding) => {
    const isChosen = finding.id === state.selected;
    const isOn = finding.start <= middle && middle < finding.end && isShown(finding);
    const isEvent = finding.kind !== "below threshold";
    if (!(finding.detection?.box && (isChosen || (isOn && isEvent)))) return null;
    return outline(finding.detection.box, [videoWidth, videoHeight], {
      stroke: colourOf(finding.label),
      "stroke-width": isChosen ? 3 : 1.5,
    });
  });
  boxes.setAttribute("viewBox", `0 0 ${videoWidth || 1} ${videoHeight || 1}`);
  fill(boxes, rectangles);
}

function draw() {
  notice.textContent = obstacle();
  stage.classList.toggle("empty", !state.video.media);
  const action = isRunning() ? "Pause" : "Play";
  if (playButton.textContent !== action) playButton.textContent = action;
  fill(time, clock(now()), element("small", {}, ` frame ${shownFrame()}`));
  drawBoxes();
}

onTick(draw);
onChange(draw);
