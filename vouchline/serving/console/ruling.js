// The controls with which a reviewer rules, for each kind of answer.
// A control is {element, press(key), enter(), quote(text)}. The functions handle a digit key, Enter and selected text,
// and each may be absent. A control calls `rule(value)` when the reviewer has chosen.

import { fill, form, h } from "./dom.js";
import { wholeForm } from "./form.js";
import { gist, json } from "./values.js";

const MOST_KEYS = 9;
const NOT_STATED = "not stated";
const MASK = "***";

const among = (values, value) => values.some((one) => json(one) === json(value));
const distinct = (values) => [...new Map(values.map((value) => [json(value), value])).values()];
const keyed = (place) => place < MOST_KEYS && h("kbd", { "aria-hidden": "true" }, place + 1);
const submit = () => h("button.primary", "Rule");

/** A button and a digit key for each value. A value that is not allowed is only disabled, so no key shifts. */
function oneKey(values, allowed, rule) {
  const buttons = values.map((value, place) => {
    const barred = allowed !== null && !among(allowed, value);
    return h("button.option", { disabled: barred, onclick: () => rule(value) }, keyed(place), h("span", gist(value)));
  });
  const note =
    buttons.some((one) => one.disabled) && h("p.soft", "A failed hard check or a constraint bars the others.");
  return { element: [values.length > 0 && h("div.options", buttons), note], press: (key) => buttons[key - 1]?.click() };
}

/** A text field. `read` turns its text into a value, or throws an error that is shown to the reviewer. */
function typed(hint, read, rule, options = []) {
  const attributes = { required: true, placeholder: hint, "aria-label": hint, autocomplete: "off", list: "options" };
  const field = h("input", { ...attributes, oninput: () => field.setCustomValidity("") });
  const send = () => {
    let value;
    try {
      value = read(field.value.trim());
    } catch (error) {
      field.setCustomValidity(error.message);
      return field.reportValidity();
    }
    rule(value);
  };
  const listed = h(
    "datalist",
    { id: "options" },
    options.map((option) => h("option", { value: gist(option) })),
  );
  return { element: form(send, field, listed, submit()), enter: () => field.focus(), field };
}

function written(text) {
  if (!text) throw new Error("Type an answer.");
  return text;
}

/** A text field that picks one of many options by a part of its name. */
function oneOf(options, rule) {
  const read = (text) => {
    const exact = options.filter((option) => gist(option) === text);
    const found = exact.length
      ? exact
      : options.filter((option) => gist(option).toLowerCase().includes(text.toLowerCase()));
    if (found.length !== 1)
      throw new Error(found.length ? `${found.length} options match; type more.` : "No option matches.");
    return found[0];
  };
  return typed(`One of ${options.length} options`, read, rule, options);
}

function span(rule) {
  const control = typed("A quote: type it, or select it in the input", written, rule);
  const quote = (text) => {
    if (!text) return;
    control.field.value = text;
    control.field.focus();
  };
  return { ...control, quote };
}

function estimate(rule) {
  const fields = ["Value", "Low", "High"].map((name, place) =>
    h("input", { type: "number", step: "any", required: !place, placeholder: name, "aria-label": name }),
  );
  const send = () => {
    const [value, low, high] = fields.map((field) => Number(field.value || fields[0].value));
    rule({ value, low, high });
  };
  return { element: form(send, fields, submit()), enter: () => fields[0].focus() };
}

/** Several labels, or with `top` a ranking in the order of ticking. */
function several({ options, top }, rule) {
  let chosen = [];
  const marks = options.map(() => h("b.tick"));
  const buttons = options.map((option, place) =>
    h(
      "button.option",
      { "aria-pressed": "false", onclick: (event) => toggle(place, event) },
      keyed(place),
      h("span", gist(option)),
      marks[place],
    ),
  );
  const send = h(
    "button.primary",
    { disabled: true, onclick: () => rule(chosen.map((place) => options[place])) },
    "Rule",
  );
  function toggle(place, event) {
    if (event.detail) buttons[place].blur(); // after a click, Enter sends
    if (chosen.includes(place)) chosen = chosen.filter((one) => one !== place);
    else if (!top || chosen.length < top) chosen.push(place);
    buttons.forEach((button, one) => {
      button.ariaPressed = String(chosen.includes(one));
      fill(marks[one], chosen.includes(one) && (top ? `#${chosen.indexOf(one) + 1}` : "✓"));
    });
    send.disabled = !chosen.length;
  }
  const hint = h("p.soft", top ? `Tick up to ${top}, the best first.` : "Tick all that apply.");
  const none = !top && h("button", { onclick: () => rule([]) }, "None of these");
  const element = [hint, h("div.options", buttons), h("div.actions", send, none)];
  return { element, press: (key) => buttons[key - 1]?.click(), enter: () => send.click() };
}

/** The controls that suit a question's kind, and what its hard checks allow. */
function controlsFor(question, { allowed, candidates, shortlist }, rule) {
  const { kind, options } = question;
  const single = ["choice", "yes/no", "scale"].includes(kind);
  if (allowed?.length === 0) return [{ element: h("p.soft", "The hard checks leave no answer.") }];
  const hasFormerOptions = single && allowed?.some((one) => !among(options, one));
  if (single && options.length <= MOST_KEYS && !hasFormerOptions) return [oneKey(options, allowed, rule)];
  if (allowed) return [allowed.length <= MOST_KEYS ? oneKey(allowed, null, rule) : oneOf(allowed, rule)];

  const needsNotStated = question.optional && !single; // a single choice has it among its options
  const notStated = needsNotStated && { element: h("button", { onclick: () => rule(NOT_STATED) }, "Not stated") };
  if (kind === "form") return [wholeForm(question, candidates, rule), notStated];
  if (kind === "labels" || kind === "ranking") return [several(question, rule), notStated];
  // A masked candidate is not offered, because the ruling would be the mask itself.
  const likely = distinct([...candidates.map((one) => one.value), ...(shortlist ?? [])]);
  const offered = oneKey(
    likely.filter((one) => one != null && !json(one).includes(MASK)).slice(0, MOST_KEYS),
    null,
    rule,
  );
  if (single) return [offered, oneOf(options, rule)];
  if (kind === "span") return [offered, span(rule), notStated];
  if (kind === "estimate") return [offered, estimate(rule), notStated];
  return [
    offered,
    kind === "text" ? typed("Your answer", written, rule) : typed("The answer as JSON", JSON.parse, rule),
    notStated,
  ];
}

/** All the controls for an open question, as one. `held` is the question's entry in the review. */
export function rulingForm(question, held, rule) {
  const controls = question
    ? controlsFor(question, held, rule)
    : [
        { element: h("p.soft", "The app no longer has this question. It takes the answers that it had.") },
        ...controlsFor({ kind: "text", options: [] }, held, rule),
      ];
  const combined = Object.assign({ press() {}, enter() {} }, ...controls);
  return {
    ...combined,
    element: h(
      "div.ruling",
      controls.map((control) => control.element),
    ),
  };
}
