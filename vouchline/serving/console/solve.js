// The page on which a user types a problem or a program, and answers the solver's questions.

import { post } from "./api.js";
import { empty, failure, fill, form, h, loading } from "./dom.js";
import { solution } from "./solution.js";

const WAIT = 900;
const KINDS = {
  text: {
    name: "In words",
    hint: "Say what is to be chosen, and what must hold.",
    example:
      "Ann, Bob and Cy each take one of the early, late and night shifts, and no two take the same. Ann cannot work nights. Bob works earlier than Ann.",
  },
  program: {
    name: "As a program",
    hint: "A clingo program that chooses assign(Variable, Value). A comment beside a constraint names it in a conflict.",
    example: `region(wa; nt; sa; qld; nsw; vic).
edge(wa,nt; wa,sa; nt,sa; nt,qld; sa,qld).
edge(sa,nsw; sa,vic; qld,nsw; nsw,vic).

{ assign(R, (red; green; blue)) } = 1 :- region(R).

% Neighbours differ
:- edge(A, B), assign(A, C), assign(B, C).`,
  },
};

// Made once and kept, so that a problem and its pending answer survive a look at another page.
let editor = null;

function makeEditor(app) {
  const drafts = { text: "", program: "" };
  const field = h("textarea", { rows: 14, required: true, "aria-label": "Problem" });
  const unique = h("input", { type: "checkbox" });
  const send = h("button.primary", "Solve");
  const result = h(
    "div.stack",
    { "aria-live": "polite" },
    empty("No problem yet", "Its solution appears here, or else what conflicts."),
  );
  const tabs = Object.entries(KINDS).map(([key, { name }]) =>
    h("button", { type: "button", value: key, onclick: () => choose(key) }, name),
  );
  const example = h(
    "button.example",
    { type: "button", onclick: () => (field.value = KINDS[kind].example) },
    "Example",
  );
  let kind = "text";

  function choose(next) {
    drafts[kind] = field.value;
    kind = next;
    Object.assign(field, {
      value: drafts[kind],
      placeholder: KINDS[kind].hint,
      className: kind,
      spellcheck: kind === "text",
    });
    for (const tab of tabs) tab.ariaPressed = String(tab.value === kind);
  }

  /** A form that Ctrl+Enter submits too. */
  function shortcutForm(submit, ...children) {
    const element = form(submit, children);
    element.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
    });
    return element;
  }

  /** A form for the solver's questions. Each answer is sent with its question, since the solver sees only the text. */
  function questions(found, problem) {
    const fields = found.questions.map(() => h("input", { required: true, autocomplete: "off" }));
    const text = () => found.questions.map((question, place) => `${question} ${fields[place].value}`).join("\n");
    const answer = () => ask({ text: text(), unique: problem.unique, follows: problem.follows ?? found.id });
    return shortcutForm(
      answer,
      found.questions.map((question, place) => h("label", question, fields[place])),
      h("button.primary", "Answer"),
    );
  }

  async function ask(problem) {
    if (send.disabled) return;
    send.disabled = true;
    fill(result, loading(problem.program ? "Solving…" : "Writing a program, and solving it. This can take minutes…"));
    try {
      const found = await post(`solve?wait=${WAIT}`, problem);
      if (!found)
        throw new Error(`No answer came in ${WAIT / 60} minutes. Is a worker of vouchline.solver:app running?`);
      fill(
        result,
        solution(found, app.caller.reviews, problem.text && found.questions.length > 0 && questions(found, problem)),
      );
      result.querySelector("input")?.focus();
    } catch (error) {
      fill(result, failure(error, error.status !== 422 && (() => ask(problem))));
    }
    send.disabled = false;
    result.firstChild.scrollIntoView({ block: "nearest" });
  }

  choose(kind);
  const asking = shortcutForm(
    () => ask({ [kind]: field.value, unique: unique.checked }),
    h("div.actions", h("div.tabs", tabs), example),
    field,
    h("div.actions", send, h("label.inline", unique, "Expect exactly one solution")),
  );
  return { field, element: h("div.columns", h("section.card", asking), result) };
}

export function solve({ root, app, keys }) {
  editor ??= makeEditor(app);
  fill(root, h("header", h("h1", "Solve")), editor.element);
  keys([
    { keys: ["/"], does: "Type a problem", run: () => editor.field.focus() },
    { label: "Ctrl Enter", does: "Solve it" },
  ]);
}
