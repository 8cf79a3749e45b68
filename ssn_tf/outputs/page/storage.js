// The browser's own store, which keeps the user's work over a reload.

const PREFIX = "ssn_tf 1 ";

/** @typedef {"localStorage" | "sessionStorage"} Store The second is one tab's, and has room of its own. */

/** @param {string} key @param {Store} store @returns {any} */
export function recall(key, store = "localStorage") {
  try {
    return JSON.parse(window[store].getItem(PREFIX + key) ?? "null");
  } catch {
    return null;
  }
}

/** Returns whether it was kept: a store can be full or switched off. @param {string} key @param {unknown} value @param {Store} store */
export function remember(key, value, store = "localStorage") {
  try {
    window[store].setItem(PREFIX + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** @param {(key: string) => void} listener Told what another tab has stored. */
export function onStored(listener) {
  addEventListener("storage", ({ key }) => {
    if (key?.startsWith(PREFIX)) listener(key.slice(PREFIX.length));
  });
}
