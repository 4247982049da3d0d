// A form with data-api="METHOD /path" is sent to the API as JSON, so the console can do nothing that the API cannot.

import { dropDrafts } from "./drafts.js";
import { refresh } from "./live.js";

const TOAST_MS = 4000;
const toast = document.getElementById("toast");
let toastTimer;

function announce(text, tone = "") {
  Object.assign(toast, { className: tone, textContent: text });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), tone ? 4 * TOAST_MS : TOAST_MS);
}

function fields(form, submitter) {
  const body = submitter?.name ? { [submitter.name]: submitter.value } : {};
  for (const field of form.querySelectorAll("input[name], select[name], textarea[name]")) {
    const { name, type, value } = field;
    if (type === "checkbox") body[name] = [...(body[name] ?? []), ...(field.checked ? [value] : [])];
    else if ("lines" in field.dataset) body[name] = value.split("\n");
    else if (type === "radio" ? field.checked : value || type !== "password") body[name] = value;
  }
  return body;
}

// A fault goes at the foot of its form. One that is only a row of buttons, or is gone by now, has no room for it.
function complain(form, fault) {
  const text = fault[0].toUpperCase() + fault.slice(1);
  if (!form.isConnected || !form.matches(".stack")) {
    announce(text, "bad");
    return toast;
  }
  const line = document.createElement("p");
  return form.appendChild(Object.assign(line, { className: "fault", role: "alert", textContent: text }));
}

// The API names a field that it refuses by its key, and people know it by its label.
function withLabel(form, fault) {
  const [, name, words] = /^(\w+): (.*)/.exec(fault) ?? [];
  const field = name && form.querySelector(`[name="${name}"]`);
  const label = field?.closest("fieldset") ?? field?.closest("label");
  return field ? `${field.ariaLabel ?? label?.firstChild.textContent.trim() ?? name}: ${words}` : fault;
}

async function explainRefusal(form, response) {
  if (response.headers.has("WWW-Authenticate")) {
    const href = `/sign-in?${new URLSearchParams({ then: location.pathname + location.search })}`;
    const link = Object.assign(document.createElement("a"), { href, textContent: "Sign in again" });
    return complain(form, "your sign-in has ended, and your text is kept. ").append(link);
  }
  const { detail } = await response.json();
  if ([403, 404, 409].includes(response.status)) await refresh(form).catch(() => {});
  complain(form, withLabel(form, detail));
}

async function finish(form, response) {
  const shown = form.querySelector("[data-answer]");
  if (shown) {
    shown.value = (await response.json())[shown.dataset.answer];
    shown.parentElement.hidden = false;
    shown.select();
    form.closest("dialog").addEventListener("close", () => location.reload());
    return;
  }
  const file = /filename="(.+)"/.exec(response.headers.get("Content-Disposition"));
  if (file) {
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: file[1] }).click();
    await new Promise((resume) => setTimeout(resume, 500)); // leaving at once would cancel the download
  }
  if ("forget" in form.dataset) sessionStorage.clear();
  dropDrafts(form);
  sessionStorage.setItem("done", form.dataset.done ?? "");
  form.reset(); // or Firefox fills it in again
  if (form.dataset.then?.includes("{id}")) location.assign(form.dataset.then.replace("{id}", (await response.json()).id));
  else if (form.dataset.then) location.assign(form.dataset.then);
  else location.reload();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.querySelector(".fault")?.remove();
  if (Date.now() < form.dataset.movedUntil) return complain(form, "this has just changed; look again before you repeat that");
  const [method, path] = form.dataset.api.split(" ");
  const csrf = document.querySelector("meta[name=csrf]").content;
  form.ariaBusy = "true";
  try {
    const response = await fetch(`/api/v1${path}`, {
      method,
      headers: { "Content-Type": "application/json", "X-CSRF-Token": csrf },
      body: method === "DELETE" ? null : JSON.stringify(fields(form, event.submitter)),
    });
    if (response.ok) return await finish(form, response);
    await explainRefusal(form, response);
  } catch {
    complain(form, "the service does not answer; what you typed is still here");
  }
  form.ariaBusy = null;
});

document.addEventListener("click", ({ target }) => {
  const dialog = target.dataset.open && document.getElementById(target.dataset.open);
  if (dialog) {
    dialog.querySelector(".fault")?.remove();
    dialog.showModal();
  }
  if ("print" in target.dataset) print();
  if ("close" in target.dataset) target.closest("dialog").close();
});

document.addEventListener("keydown", (event) => {
  // A form with several buttons, such as a label's, must not pick one by itself.
  const buttons = event.target.form?.querySelectorAll("button:not([type])") ?? [];
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && buttons.length === 1) buttons[0].click();
});

announce(sessionStorage.getItem("done"));
sessionStorage.removeItem("done");
