// The live page's link to the run that serves it.

/** @type {LiveRun} */
export const run = JSON.parse(document.getElementById("data")?.textContent ?? "");

const token = new URLSearchParams(location.search).get("token");

/** Relative, so that it works behind a proxy. @param {string} path @param {Record<string, string>} query */
export const address = (path, query = {}) =>
  `${path}?${new URLSearchParams(token ? { ...query, token } : query)}`;

/** @param {string} label */
export const classColour = (label) => run.colours[run.classes.indexOf(label)];

/**
 * Does it again and again, with that pause, but never while the page is hidden.
 * @param {() => Promise<unknown>} work @param {number} pause
 */
export async function repeat(work, pause) {
  for (;;) {
    if (!document.hidden) await work();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
