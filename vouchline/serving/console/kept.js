// What the browser keeps for one reviewer over a reload: their place, their drafts and their recent rulings.

const MOST_DRAFTS = 50;

/** A JSON value of this app and reviewer. In `sessionStorage` it ends with the tab, and on signing out. */
export function kept(app, name, storage = sessionStorage) {
  const key = `vouchline.${JSON.stringify([app.name, app.caller.name, name])}`;
  return {
    read: () => JSON.parse(storage.getItem(key)),
    write: (value) => (value ? storage.setItem(key, JSON.stringify(value)) : storage.removeItem(key)),
  };
}

const propertyOf = (field) => (field.type === "checkbox" ? "checked" : "value");

/** Keeps what is entered in the named fields within `element`, and puts back what was. Returns a function that ends that. */
export function keepDraft(app, name, element) {
  const drafts = kept(app, "drafts");
  const others = () => (drafts.read() ?? []).filter((draft) => draft.name !== name).slice(1 - MOST_DRAFTS);
  const entered = new Map(drafts.read()?.find((draft) => draft.name === name)?.entered);
  for (const field of element.querySelectorAll("[name]")) {
    if (!entered.has(field.name)) continue;
    field[propertyOf(field)] = entered.get(field.name);
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
  element.addEventListener("input", ({ target }) => {
    if (!target.name) return;
    entered.set(target.name, target[propertyOf(target)]);
    drafts.write([...others(), { name, entered: [...entered] }]);
  });
  return () => drafts.write(others().length > 0 && others());
}
