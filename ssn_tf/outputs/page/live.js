// Puts the live page together, and keeps it up to date.

import { cameraCard, condition } from "./camera.js";
import { button, element } from "./dom.js";
import { counted } from "./format.js";
import { recent, showRecent } from "./recent.js";
import { address, repeat, run } from "./run.js";

const [PAUSE, TIMEOUT] = [400, 5000]; // In milliseconds.

const cameras = run.cameras.map(cameraCard);
const [summary, fault] = [element("span"), element("p", { class: "fault", role: "alert" })];
const tabs = ["Cameras", "Events"].map((name) => button(name, () => choose(name)));
const legend = element(
  "small",
  {},
  "White boxes are what the model follows, and it does not see what is shaded. To draw a zone, tap its corners.",
);
const main = element(
  "main",
  {},
  element(
    "div",
    { class: "cameras" },
    element(
      "div",
      {},
      cameras.map(({ card }) => card),
    ),
    legend,
  ),
  element("aside", {}, element("h2", { class: "wide-only" }, "Recent events"), recent),
);
const header = element("header", { class: "row" }, element("h1", {}, "Live"), summary);
const choice = element("nav", { class: "tabs" }, tabs);
document.body.append(element("div", { class: "page live" }, header, fault, choice, main));

/** A narrow screen shows one of the two. @param {string} name */
function choose(name) {
  main.dataset.shown = name;
  for (const tab of tabs) tab.setAttribute("aria-pressed", `${tab.textContent === name}`);
}

let answered = new Date();

async function update() {
  /** @type {LiveState} */
  let state;
  try {
    const reply = await fetch(address("state"), { signal: AbortSignal.timeout(TIMEOUT) });
    if (reply.status === 401) return location.reload();
    state = await reply.json();
  } catch {
    fault.textContent = `The detector has not answered since ${answered.toLocaleTimeString()}. What you see is from then.`;
    summary.textContent = "";
    return main.classList.add("stale");
  }
  if (state.run !== run.id) return location.reload();
  answered = new Date();
  main.classList.remove("stale");
  for (const [n, health] of state.cameras.entries()) cameras[n].show(health, state.events);
  showRecent(state.events);
  const good = state.cameras.filter((health) => condition(health)[1]).length;
  summary.textContent = `${good} of ${counted(cameras.length, "camera")} live`;
  summary.className = good < cameras.length ? "bad" : "good";
  const behind = state.waiting.map(
    ([sink, count]) => `${sink} has ${counted(count, "message")} waiting.`,
  );
  if (fault.textContent !== behind.join(" ")) fault.textContent = behind.join(" ");
}

choose("Cameras");
repeat(update, PAUSE);
