// The keyboard, and the overlay that lists it. A binding is {keys, label, does, run, repeats}.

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
let goingUntil = 0;

export function bind(ofPage) {
  bindings = ofPage;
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
  if (document.querySelector("dialog[open]")) return key === "?" && !event.repeat && overlay.close();
  if (target.matches("input:not([type=checkbox]), textarea, select")) return key === "Escape" && target.blur();
  if (key === "Enter" && target.matches("a, button, summary")) return;

  const going = event.timeStamp < goingUntil;
  goingUntil = key === "g" ? event.timeStamp + 1500 : 0;
  if (going) return PAGES.has(key) && location.assign(`#/${PAGES.get(key)}`);

  const binding = [...bindings, ...EVERYWHERE].find((one) => one.keys?.includes(key));
  if (!binding) return;
  event.preventDefault();
  if (binding.repeats || !event.repeat) binding.run(key);
}

document.addEventListener("keydown", pressed);
document.getElementById("show-help").addEventListener("click", help);
overlay.addEventListener("click", (event) => event.target.matches("dialog, button") && overlay.close());
