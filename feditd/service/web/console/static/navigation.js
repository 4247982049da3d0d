// Keys and the theme.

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
