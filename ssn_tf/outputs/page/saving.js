// Hands the labels to the user as a file.

import { askAbout } from "./commands.js";
import { report, videos } from "./data.js";
import { ask, element } from "./dom.js";
import { findingsOf } from "./findings.js";
import { counted } from "./format.js";
import { settle, undecidedIn } from "./review.js";
import { between, joined, sum } from "./spans.js";
import { say } from "./state.js";
import { labelledEntries, labelsTable } from "./table.js";
import { openVideo } from "./view.js";
import { unstored, workOf } from "./work.js";

/** An event that nobody has judged must not become background. */
async function settleUndecided() {
  const byVideo = videos.map((video) => undecidedIn(video, findingsOf(video).labelled));
  const areTrue = await askAbout(byVideo.flat());
  if (areTrue === null) return false;
  for (const events of byVideo) if (events.length) settle(events[0].video, events, areTrue);
  return true;
}

/** `train` wants a group for every video, or for none. */
async function agreeOnGroups() {
  const entries = labelledEntries();
  const lacking = new Set(entries.filter(({ group }) => !group).map(({ name }) => name));
  const first = videos.find(({ name }) => lacking.has(name));
  if (!first || lacking.size === entries.length) return true;
  const title = report.groupTitle;
  const question = `No ${title} is given for ${counted(lacking.size, "video")}, such as ${first.name}. If one ${title} passes for two, the model's figures will flatter it.`;
  const answers = ["Fill it in", `Save each as a new ${title}`];
  const answer = await ask(element("p", {}, question), answers);
  if (answer === answers[0]) {
    openVideo(first);
    requestAnimationFrame(() => document.getElementById("group")?.focus());
  }
  return answer === answers[1];
}

/** Someone who has drawn every action may not know that the time between them is still unknown. */
async function agreeOnBackground() {
  const hasBackground = labelledEntries().some(({ labelled, actions }) => {
    const drawn = joined(actions);
    return !labelled.length || labelled.some((span) => between(drawn, span).length);
  });
  if (hasBackground) return true;
  const question =
    "No video is marked as reviewed, so a detector would see no time without an action. Press All reviewed in each video that has all its labels.";
  const answers = ["Go back", "Save as it is"];
  return (await ask(element("p", {}, question), answers)) === answers[1];
}

function changes() {
  const tally = { added: 0, changed: 0, deleted: 0 };
  const textOf = (/** @type {Action} */ { label, start, end }) => `${start} ${end} ${label}`;
  for (const video of videos) {
    const given = new Map(video.actions.map((action) => [action.id, textOf(action)]));
    for (const action of workOf(video).actions) {
      if (!given.has(action.id)) tally.added += 1;
      else if (given.get(action.id) !== textOf(action)) tally.changed += 1;
      given.delete(action.id);
    }
    tally.deleted += given.size;
  }
  return Object.entries(tally)
    .map(([what, count]) => `${count} ${what}`)
    .join(", ");
}

export async function save() {
  if (!labelledEntries().length) return say("Nothing has been labelled or reviewed yet.");
  for (const agree of [settleUndecided, agreeOnBackground, agreeOnGroups])
    if (!(await agree())) return;
  const href = URL.createObjectURL(new Blob([labelsTable()], { type: "text/csv" }));
  element("a", { href, download: "labels.csv" }).click();
  unstored.clear();
  const entries = labelledEntries();
  const actions = counted(sum(entries.map((entry) => entry.actions.length)), "action");
  const partly = entries.filter(({ labelled }) => labelled.length).length;
  const note = partly ? ` In ${partly} of them, only the reviewed time counts as labelled.` : "";
  say(
    `Saved labels.csv, with ${actions} in ${counted(entries.length, "video")}: ${changes()}.${note}`,
  );
}
