// What is typed but not sent outlives a reload, another page and a new sign-in. It ends with the tab, or at signing out.

const TYPED = "form[data-api] textarea[name]:not([data-lines])";
const account = document.querySelector("meta[name=account]").content;

// A form's query names the state that it was drawn in, which may change while someone types.
export const routeOf = (form) => form.dataset.api.split("?")[0];

const keyOf = (field) => `draft ${account} ${routeOf(field.form)} ${field.name}`;
const fieldsOf = (parent) => parent.querySelectorAll(TYPED);

export function restoreDrafts() {
  for (const field of fieldsOf(document)) {
    const draft = sessionStorage.getItem(keyOf(field));
    if (draft && !field.value) field.value = draft;
  }
}

export function dropDrafts(form) {
  for (const field of fieldsOf(form)) sessionStorage.removeItem(keyOf(field));
}

document.addEventListener("input", ({ target }) => {
  if (target.matches(TYPED)) sessionStorage.setItem(keyOf(target), target.value);
});

restoreDrafts();
