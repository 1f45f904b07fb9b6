// The page that shows a theme's open cases together, and gives them one answer, with exceptions.
// The list holds still, so that a ruling is for exactly the cases that the reviewer has seen.

import { get, post } from "./api.js";
import { button } from "./controls.js";
import { card, empty, failure, fill, h, loading, refill, step } from "./dom.js";
import { keepDraft, kept } from "./kept.js";
import { rulingForm, rulingKeys } from "./ruling.js";
import { followSent, mayHaveArrived } from "./sent.js";
import { ThemeCase } from "./theme-case.js";
import { MAX_NOTE, counted, gist } from "./values.js";

const MOST = 200; // that the server takes in one ruling
const WAIT = 10;
const RESULTS = [
  ["taken", "taken"],
  ["awaits approval", "awaiting approval"],
  ["left open", "left open"],
  ["sent", "waiting for the workers"],
  ["lost", "answered by another first"],
  ["refused", "refused"],
];

export function theme({ root, app, argument: name, detail: id, keys, every, signal }) {
  const question = app.questions[name] && { ...app.questions[name], name };
  const draft = kept(app, `theme ${id}`);
  const [problem, news, outcome] = [h("div"), h("div.stack"), h("div", { "aria-live": "polite" })];
  const count = h("span.soft");
  const body = h("div.together", loading());
  const note = h("textarea", { rows: 2, maxlength: MAX_NOTE, "aria-label": "Note", oninput: changed });
  let cases = null;
  let form = null; // the group's, until its ruling has been sent
  let forgetAnswer; // drops what was typed or ticked in it
  let chosen; // the group's answer, while it waits to be confirmed
  let failed = null; // why its last request failed
  let isSending = false;

  const fetchOpen = () => get("reviews", { question: name, theme: id, limit: MOST });
  const isInDoubt = () => failed !== null && mayHaveArrived(failed);
  const open = () => cases.filter((one) => !one.isClosed);

  function draw({ reviews, matching }) {
    const saved = draft.read();
    const typical = reviews.at(-1)?.questions[name].theme.typical ?? [];
    const rank = (review) => (typical.includes(review.case) ? 0 : 1);
    const shared = { app, question, name, onChange: changed };
    cases = reviews
      .toSorted((one, other) => rank(one) - rank(other))
      .map((review) => new ThemeCase(shared, review, !rank(review), saved?.exceptions[review.case]));
    chosen = undefined;
    failed = null;
    note.value = saved?.note ?? "";
    fill(count, matching > 0 && `${counted(matching, "open case")} of ${name}`);
    fill(outcome);
    fill(news);
    if (!cases.length) {
      form = null;
      const back = h("a", { href: "#/review" }, "Go to the queue");
      return fill(body, empty("This theme has no open cases", ["They have been answered, or set apart. ", back]));
    }
    form = rulingForm(question, { ...reviews[0].questions[name], allowed: null, proposed: null }, choose);
    forgetAnswer = keepDraft(app, `theme ${id}`, form.element);
    const hint = "These inputs are new to the model, and resemble each other. Untick any that does not belong.";
    const beyond =
      matching > cases.length &&
      h("p", `Only ${cases.length} are shown. The app learns from your ruling, and may answer the others itself.`);
    const noted = h("details.note", { open: Boolean(note.value) }, h("summary", "Add a note"), note);
    const controls = h("div.controls", beyond, form.element, noted);
    const rows = cases.map((one) => one.element);
    fill(
      body,
      h("p.soft", hint),
      h("div.panel", card("One answer for all", controls, outcome)),
      h("ul.card.members", rows),
    );
  }

  function changed() {
    const exceptions = Object.fromEntries(cases.filter((one) => one.exception).map((one) => [one.name, one.exception]));
    draft.write({ exceptions, note: note.value });
    if (chosen !== undefined) confirm();
  }

  function choose(value) {
    chosen = value;
    document.activeElement?.blur();
    form.element.hidden = true;
    confirm();
  }

  function cancel() {
    if (isSending || !form) return;
    chosen = undefined;
    failed = null;
    form.element.hidden = false;
    fill(outcome);
  }

  function confirm() {
    const included = open().filter((one) => !one.exception).length;
    const answered = open().filter((one) => one.exception?.value !== undefined).length;
    const left = open().length - included - answered;
    const go = button(isInDoubt() ? "Send again" : `Rule on ${counted(included + answered, "case")}`, send, "y");
    go.classList.add("primary");
    go.disabled = !(included + answered);
    const lines = [
      h("p", h("b", gist(chosen)), ` for ${counted(included, "case")}.`),
      answered > 0 && h("p", `Another answer for ${counted(answered, "case")}.`),
      left > 0 && h("p", `No answer for ${counted(left, "case")}, which a person must then rule on.`),
      failed && h("p.bad", { role: "alert" }, failed.message, isInDoubt() && " It is safe to send it again."),
    ];
    const actions = isSending ? h("p.soft", "Sending…") : h("div.actions", go, button("Cancel", cancel, "n"));
    refill(outcome, h("div.notice.blue.proposal", lines, actions));
  }

  async function send() {
    if (chosen === undefined || isSending) return;
    const members = open();
    const ruling = {
      question: name,
      value: chosen,
      note: note.value.trim() || undefined,
      cases: members.filter((one) => !one.exception).map((one) => one.name),
      exceptions: members.filter((one) => one.exception).map((one) => ({ case: one.name, ...one.exception })),
    };
    if (!ruling.cases.length && ruling.exceptions.every((one) => one.value === undefined)) return;
    isSending = body.inert = true;
    failed = null;
    confirm();
    const response = await post(`rulings?wait=${WAIT}`, ruling).catch((error) => void (failed = error));
    isSending = body.inert = false;
    if (failed) return confirm();
    finish(members, new Map(response.results.map((result) => [result.case, result])));
  }

  function finish(members, results) {
    for (const member of members) {
      const value = member.exception ? member.exception.value : chosen;
      const result = results.get(member.name);
      const isUnsettled = result.state === "sent" || result.state === "awaits approval";
      member.settle(isUnsettled && value === undefined ? { state: "left open" } : result, value);
      if (isUnsettled && value !== undefined) {
        followSent(app, { review: member.review, question: name }, value, result.state);
      }
    }
    draft.write(null);
    forgetAnswer();
    form = null;
    chosen = undefined;
    for (const part of body.querySelectorAll(":scope > p, .controls")) part.remove();
    body.querySelector(".members").prepend(...members.filter((one) => one.hasFailed).map((one) => one.element));
    fill(count, `of ${name}`);
    fill(news);
    tell();
  }

  /** Sums up what has become of the rulings. */
  function tell() {
    const lines = RESULTS.map(([state, words]) => [cases.filter((one) => one.result?.state === state).length, words])
      .filter(([many]) => many)
      .map(([many, words]) => h("p", h("b", counted(many, "case")), ` ${words}`));
    const isWaiting = cases.some((one) => one.result?.state === "sent");
    const tone = cases.some((one) => one.hasFailed) ? "red" : isWaiting ? "amber" : "green";
    const actions = h(
      "div.actions",
      h("a", { href: "#/review" }, "Go to the queue"),
      button("Show what is left", reload),
    );
    refill(outcome, h("div.notice.proposal", { class: tone }, lines, actions));
  }

  /** Shows what has become of a ruling that was waiting for the workers. */
  function hear({ detail: fate }) {
    const member = fate.question === name && !form && cases?.find((one) => one.name === fate.case && one.result);
    if (!member) return;
    member.settle(fate, member.value);
    tell();
  }

  /** Marks what others have done meanwhile, and adds no case. */
  function compare({ reviews, matching }) {
    const current = new Map(reviews.map((review) => [review.case, review]));
    const isWhole = matching === reviews.length;
    for (const one of cases) if (isWhole || current.has(one.name)) one.update(current.get(one.name));
    const shown = new Set(cases.map((one) => one.name));
    const added = reviews.filter((review) => !shown.has(review.case)).length;
    const told = `${counted(added, "more case")} came meanwhile. Your ruling is only for those that are shown.`;
    refill(news, added > 0 && h("div.notice.amber", h("span", told), button("Show them", reload)));
    if (chosen !== undefined) confirm();
  }

  async function load(isAnew) {
    try {
      const found = await fetchOpen();
      fill(problem);
      if (isSending || (isInDoubt() && !isAnew)) return; // its own effect must not take cases out of a retry
      if (isAnew || !cases?.length) draw(found);
      else if (form) compare(found);
    } catch (error) {
      refill(problem, failure(error));
      body.querySelector(".loading")?.remove();
    }
  }
  const reload = () => load(true);

  fill(root, h("header", h("h1", `Theme ${id}`), count), problem, news, body);
  addEventListener("fate", hear, { signal });
  keys([
    ...rulingKeys(() => (chosen === undefined ? form : null)),
    { keys: ["j"], does: "Next case", repeats: true, run: () => step(body, 1) },
    { keys: ["k"], does: "Previous case", repeats: true, run: () => step(body, -1) },
    { label: "Space", does: "Tick or untick it" },
    { keys: ["y"], does: "Confirm the answer for all", applies: () => chosen !== undefined, run: send },
    { keys: ["n"], does: "Cancel it", applies: () => chosen !== undefined, run: cancel },
  ]);
  every(5000, () => load(false));
}
