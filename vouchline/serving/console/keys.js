// Keyboard shortcuts, and the overlay that lists them.
// A binding is {keys, label, does, run, repeats}. `label` and `does` are shown in the overlay, and `repeats` lets
// a held key run it again.

import { fill, h } from "./dom.js";

const PAGES = new Map(Object.entries({ r: "review", d: "decisions", p: "promise", l: "dead", s: "solve" }));
const EVERYWHERE = [
  { label: "g r", does: "Go to the review queue" },
  { label: "g d", does: "Go to the decisions" },
  { label: "g p", does: "Go to the promise and drift" },
  { label: "g l", does: "Go to the dead letters" },
  { label: "g s", does: "Go to the solver" },
  { label: "Esc", does: "Leave a field, so that keys work again" },
  { keys: ["?"], does: "Show this list", run: help },
];
const overlay = document.getElementById("help");
let bindings = [];
let prefixExpires = 0; // after "g", the next key picks a page

/** Sets the bindings of the open page. */
export function bind(pageBindings) {
  bindings = pageBindings;
}

function help() {
  const keysOf = ({ label, keys }) => (label?.split(" ") ?? keys).map((key) => [h("kbd", key), " "]);
  fill(
    overlay.querySelector("dl"),
    [...bindings, ...EVERYWHERE].map((one) => [h("dt", keysOf(one)), h("dd", one.does)]),
  );
  overlay.showModal();
}

function pressed(event) {
  const { key, target } = event;
  // A held Enter would press whichever button or form has the focus next.
  if (event.repeat && key === "Enter" && !target.matches("textarea")) return event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (document.querySelector("dialog[open]")) {
    if (key === "?" && !event.repeat) overlay.close();
    return;
  }
  if (target.matches("input:not([type=checkbox]), textarea, select")) {
    if (key === "Escape") target.blur();
    return;
  }
  if (key === "Enter" && target.matches("a, button, summary")) return;

  const followsPrefix = event.timeStamp < prefixExpires;
  prefixExpires = key === "g" ? event.timeStamp + 1500 : 0;
  if (followsPrefix) {
    if (PAGES.has(key)) location.assign(`#/${PAGES.get(key)}`);
    return;
  }

  const binding = [...bindings, ...EVERYWHERE].find((one) => one.keys?.includes(key));
  if (!binding) return;
  event.preventDefault();
  if (binding.repeats || !event.repeat) binding.run(key);
}

document.addEventListener("keydown", pressed);
document.getElementById("show-help").addEventListener("click", help);
overlay.addEventListener("click", (event) => {
  if (event.target.matches("dialog, button")) overlay.close();
});
