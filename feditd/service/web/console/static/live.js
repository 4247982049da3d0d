// Keeping a page current. One with a data-live element is loaded again every few seconds, and changed in place.
// Where data-live has an address, that happens only once its answer differs from the element's data-stamp.

import { restoreDrafts, routeOf } from "./drafts.js";

const REFRESH_MS = 4000;
const SETTLE_MS = 1000;
const main = document.querySelector("main");
const begun = new WeakSet();
let pointer = [-1, -1];
let latestRequest = 0;

function identity(node) {
  return node.dataset ? [node.nodeName, node.id, node.className, node.dataset.api && routeOf(node)].join() : node.nodeName;
}

// Nodes that stay are never moved, so they keep their focus, their scrolling and whatever was typed or ticked.
function update(old, fresh, refused) {
  if (!old.dataset) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // An open dialog or a half-filled form keeps the state that it was begun on, until the server says that this has changed.
  if ((old.matches("dialog[open]") || begun.has(old)) && !old.contains(refused)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (["open", "aria-busy", "data-moved-until"].includes(name) || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const left = [...old.childNodes].filter((node) => !node.matches?.(".fault"));
  const drop = (nodes) => nodes.forEach((node) => node.matches?.("dialog[open]") || node.remove());
  for (const node of [...fresh.childNodes]) {
    const candidates = node.dataset ? left : left.slice(0, 1);
    const at = candidates.findIndex((candidate) => identity(candidate) === identity(node));
    if (at < 0) old.insertBefore(node, left[0] ?? null);
    else {
      drop(left.splice(0, at));
      update(left.shift(), node, refused);
    }
  }
  drop(left);
}

const formAtPointer = () => document.elementFromPoint(...pointer)?.closest("form[data-api]");

// `refused` is a form that the server has just turned down.
export async function refresh(refused = null) {
  const request = ++latestRequest;
  const response = await fetch(location.href);
  // The sign-in has ended, or the page is no longer theirs to see. Loading it says which.
  if ([401, 403, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (request !== latestRequest && !refused) return;
  const [focused, aimedAt] = [document.activeElement.id, formAtPointer()?.dataset.api];
  document.querySelector("meta[name=csrf]").content = fresh.querySelector("meta[name=csrf]").content;
  update(main, fresh.querySelector("main"), refused);
  restoreDrafts();
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  // A click that is on its way must not approve or undo something that has just moved under the pointer.
  const form = formAtPointer();
  if (form && form !== refused && form.dataset.api !== aimedAt) form.dataset.movedUntil = Date.now() + SETTLE_MS;
}

async function isOutdated({ dataset }) {
  if (!dataset.live) return true;
  const response = await fetch(dataset.live);
  return !response.ok || (await response.text()) !== dataset.stamp;
}

async function check() {
  const parts = [...document.querySelectorAll("[data-live]")];
  if (document.hidden || !parts.length || main.querySelector("[aria-busy]")) return;
  const offline = document.getElementById("offline");
  try {
    if ((await Promise.all(parts.map(isOutdated))).includes(true)) await refresh();
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
}

async function keepCurrent() {
  await check();
  setTimeout(keepCurrent, REFRESH_MS);
}

document.addEventListener("input", ({ target }) => target.form?.dataset.api && begun.add(target.form));
document.addEventListener("pointermove", (event) => (pointer = [event.clientX, event.clientY]));
document.addEventListener("visibilitychange", check);
setTimeout(keepCurrent, REFRESH_MS);
