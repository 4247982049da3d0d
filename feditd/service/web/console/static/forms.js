// A form with data-api="METHOD /path" is sent to the API as JSON, so the console can do nothing that the API cannot.

const csrf = document.querySelector("meta[name=csrf]").content;
const toast = document.getElementById("toast");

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

function complain(form, text) {
  const line = form.querySelector(".fault") ?? form.appendChild(document.createElement("p"));
  Object.assign(line, { className: "fault", role: "alert", textContent: text[0].toUpperCase() + text.slice(1) });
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
  sessionStorage.setItem("done", form.dataset.done ?? "");
  form.reset(); // or Firefox fills it in again
  if (form.dataset.then) location.assign(form.dataset.then);
  else location.reload();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const [method, path] = form.dataset.api.split(" ");
  form.ariaBusy = "true";
  try {
    const response = await fetch(`/api/v1${path}`, {
      method,
      headers: { "Content-Type": "application/json", "X-CSRF-Token": csrf },
      body: method === "DELETE" ? null : JSON.stringify(fields(form, event.submitter)),
    });
    if (response.ok) return await finish(form, response);
    complain(form, (await response.json()).detail);
  } catch {
    complain(form, "the service does not answer; what you typed is still here");
  }
  form.ariaBusy = null;
});

document.addEventListener("click", ({ target }) => {
  if (target.dataset.open) document.getElementById(target.dataset.open).showModal();
  if ("close" in target.dataset) target.closest("dialog").close();
});

document.addEventListener("keydown", (event) => {
  // A form with several buttons, such as a label's, must not pick one by itself.
  const buttons = event.target.form?.querySelectorAll("button:not([type])") ?? [];
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && buttons.length === 1) buttons[0].click();
});

toast.textContent = sessionStorage.getItem("done");
sessionStorage.removeItem("done");
setTimeout(() => toast.replaceChildren(), 4000);
