// Controls that the review pages share.

import { h } from "./dom.js";

/** A button, with the `key` that does the same. A click leaves no focus on it, or Enter would press it again. */
export function button(label, run, key) {
  const onclick = (event) => {
    if (event.detail) event.currentTarget.blur();
    run();
  };
  const shown = key && h("kbd", { "aria-hidden": "true" }, key === "Escape" ? "Esc" : key);
  return h("button", { type: "button", class: key && "keyed", "aria-keyshortcuts": key, onclick }, label, shown);
}
