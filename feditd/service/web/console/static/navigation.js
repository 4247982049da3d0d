// Keys, the theme, and keeping the parts marked data-live current.

const REFRESH_MS = 4000;
let previousKey = "";

function step(by) {
  const links = [...document.querySelectorAll("[data-step]")];
  const focused = links.indexOf(document.activeElement);
  const at = focused >= 0 ? focused : links.findIndex((link) => link.ariaCurrent);
  links[Math.min(Math.max(at + by, 0), links.length - 1)]?.focus();
}

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (typing) return event.key === "Escape" && event.target.blur();
  const keys = previousKey === "g" ? `g ${event.key}` : event.key;
  const target = document.querySelector(`[data-key="${CSS.escape(keys)}"]`);
  previousKey = keys;
  if (keys === "j" || keys === "k") step(keys === "j" ? 1 : -1);
  else if (target) {
    event.preventDefault();
    target.focus();
    target.click();
  }
});

document.getElementById("theme")?.addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  document.cookie = `feditd_theme=${dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

async function refresh() {
  const response = await fetch(location.href);
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement.id;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    // A button must not move from under the pointer, or a click would approve something else.
    const inUse = part.querySelector("form:hover, .fault, [aria-busy], form:focus-within button:not([id])");
    if (!inUse && next.innerHTML !== part.innerHTML) part.replaceWith(next);
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function keepCurrent() {
  const pulse = document.getElementById("pulse");
  if (!document.hidden) {
    const live = await refresh().then(() => true, () => false);
    if (pulse) Object.assign(pulse, { className: live ? "live" : "live lost", textContent: live ? "Live" : "No answer" });
  }
  setTimeout(keepCurrent, REFRESH_MS);
}

if (document.querySelector("[data-live]")) setTimeout(keepCurrent, REFRESH_MS);
