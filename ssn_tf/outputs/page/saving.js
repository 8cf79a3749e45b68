// Hands the labels to the user as a file.

import { askAbout } from "./commands.js";
import { report, videos } from "./data.js";
import { ask, element } from "./dom.js";
import { forgetSavedElsewhere, labelledEntries, rememberSaved, savedElsewhere } from "./entries.js";
import { findingsOf } from "./findings.js";
import { counted } from "./format.js";
import { settle, undecidedIn } from "./review.js";
import { between, joined, sum } from "./spans.js";
import { say } from "./state.js";
import { recall, remember } from "./storage.js";
import { editedTables } from "./table.js";
import { openVideo } from "./view.js";
import { unstored, workOf } from "./work.js";

const { project, version, modified, sources } = report.labels;
const FILE_CLOCK_SLACK = 2;

/** The latest labels that any page was made from, or has saved. */
const newestKey = `newest ${project}`;
if (modified > (recall(newestKey)?.modified ?? 0)) remember(newestKey, { version, modified });

/** Only there do all local pages share one store, and so know of each other. */
let knowsOtherPages = navigator.userAgent.includes("Chrome/") || !sources.length;

/** This page holds the labels as they were when it was made. */
async function agreeOnVersion() {
  const newest = recall(newestKey);
  const isStale = newest && newest.version !== version && newest.modified > modified;
  if (!isStale && knowsOtherPages) return true;
  const name = sources.join(", ") || "labels.csv";
  const news = isStale
    ? `${name} has changed since this page was made, or another page has saved it. What you save here lacks those changes.`
    : `Has ${name} changed since this page was made, as by another page? Then what you save here lacks those changes.`;
  const advice =
    "To keep both, make this page again from the new labels. It takes over your work on each video whose labels are still the same.";
  const answers = ["Cancel", isStale ? "Save without them" : "It has not changed"];
  const agrees = (await ask(element("p", {}, `${news} ${advice}`), answers)) === answers[1];
  knowsOtherPages ||= agrees;
  return agrees;
}

/** Without a file of labels, two pages in one folder may be of two projects. */
async function agreeOnOtherPages() {
  const others = savedElsewhere();
  if (sources.length || !others.length) return true;
  const question = `Another page in this folder has saved labels of ${counted(others.length, "video")}, such as ${others[0].name}.`;
  const answers = ["Keep them in this file", "They are another project's"];
  const answer = await ask(element("p", {}, question), answers);
  if (answer === answers[1]) forgetSavedElsewhere();
  return Boolean(answer);
}

/** An event that nobody has judged must not become background. */
async function settleUndecided() {
  const byVideo = videos.map((video) => undecidedIn(video, findingsOf(video).labelled));
  const areTrue = await askAbout(byVideo.flat());
  if (areTrue === null) return false;
  for (const events of byVideo) if (events.length) settle(events[0].video, events, areTrue);
  return true;
}

/** `train` wants a group for every video, or for none. */
function withoutGroup() {
  const entries = labelledEntries();
  const lacking = entries.filter(({ group }) => !group).map(({ name }) => name);
  return new Set(lacking.length < entries.length ? lacking : []);
}

async function agreeOnGroups() {
  const lacking = withoutGroup();
  if (!lacking.size) return true;
  const first = videos.find(({ name }) => lacking.has(name));
  const title = report.groupTitle;
  const question = `No ${title} is given for ${counted(lacking.size, "video")}, such as ${first?.name ?? [...lacking][0]}. If one ${title} passes for two, the model's figures will flatter it.`;
  const answers = ["Fill it in", `Save each as a new ${title}`];
  const answer = await ask(element("p", {}, question), answers);
  if (first && answer === answers[0]) {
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

/** @param {LabelTable} table */
function adviceFor({ name, role, replaces }) {
  if (replaces && role === "own") return `${name} takes the place of ${replaces}.`;
  const given = sources.join(", ");
  if (role === "beside") return `Keep ${given}, and give ${name} as --annotations from now on.`;
  return role === "added" ? `Give ${name} as --annotations too.` : [];
}

export async function save() {
  if (!labelledEntries().length) return say("Nothing has been labelled or reviewed yet.");
  for (const agree of [
    agreeOnVersion,
    agreeOnOtherPages,
    settleUndecided,
    agreeOnBackground,
    agreeOnGroups,
  ])
    if (!(await agree())) return;
  const entries = labelledEntries();
  const all = editedTables(entries, withoutGroup().size > 0);
  const saved = all.some(({ isEdited }) => isEdited)
    ? all.filter(({ isEdited }) => isEdited)
    : [all[0]];
  for (const { table, content } of saved) {
    const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    element("a", { href, download: table.name }).click();
  }
  rememberSaved();
  remember(newestKey, {
    version,
    modified: Math.max(modified, Date.now() / 1000 - FILE_CLOCK_SLACK),
  });
  unstored.clear();
  const names = saved.map(({ table }) => table.name).join(", ");
  const actions = counted(sum(entries.map((entry) => entry.actions.length)), "action");
  const partly = entries.filter(({ labelled }) => labelled.length).length;
  const others = savedElsewhere().length;
  const notes = [
    `Saved ${names}, with ${actions} in ${counted(entries.length, "video")}: ${changes()}.`,
    partly ? `In ${partly} of them, only the reviewed time counts as labelled.` : [],
    others ? `It has what another page saved of ${counted(others, "video")} too.` : [],
    ...saved.map(({ table }) => adviceFor(table)),
  ];
  say(notes.flat().join(" "));
}
