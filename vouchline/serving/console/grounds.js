// What a reviewer is told of an open question: its terms, why it is open, and what the models proposed.

import { bullets, h } from "./dom.js";
import { clock, due, gist, json, percent, priority, who } from "./values.js";

/** Why a question is open, in a sentence. An older review has no summary, so it gives its last telling reason. */
export function why({ summary, audit, reasons }) {
  if (summary) return summary;
  if (audit != null) return "It was answered, and drawn for audit.";
  return reasons.findLast((one) => !/^\w+ = /.test(one)) ?? reasons.at(-1) ?? "";
}

/** A question's priority and due time, and what happens then. */
export function terms(held) {
  const fate =
    "otherwise" in held
      ? ["If nobody rules in time, it gets the default, ", h("b", gist(held.otherwise)), "."]
      : "It has no default, and stays open until somebody rules.";
  return [
    (held.due || held.priority != null) && h("p.terms", priority(held), due(held)),
    held.due && h("p.soft", "Due at ", clock(held.due), ". ", fate),
  ];
}

export function dependents(names) {
  const verbs = names.length === 1 ? "waits for this answer, and is" : "wait for this answer, and are";
  return names.length > 0 && h("p.soft", h("b", names.join(", ")), ` ${verbs} decided with your ruling.`);
}

/** The reasons as the trace has them, folded away. */
export function figures({ reasons, audit }) {
  const chance = audit != null ? [`drawn for audit with a chance of ${percent(audit)}`] : [];
  return h("details.reasons", h("summary", "Reasons and figures"), bullets([...reasons, ...chance]));
}

const withMembers = (proposal) => [proposal, ...(proposal.parts ?? []).flatMap(withMembers)];

/** The proposals in the trace that gave a candidate, each with the objection to it. */
function recordsOf({ by, value }, { proposal, rounds = [] } = {}) {
  const all = [...(proposal && by === "s1" ? [{ proposal }] : []), ...rounds];
  return all
    .flatMap(({ proposal, objection }) => withMembers(proposal).map((one) => ({ ...one, objection })))
    .filter((one) => json(one.value) === json(value));
}

/** An LLM's reply ends with its answer as JSON, which is shown already. */
const thinking = (reply = "") => reply.replace(/(```json\s*)?\{\s*"[^]*\}\s*(```)?$/, "").trim();

function candidate(one, model) {
  const records = recordsOf(one, model);
  const distinct = (texts) => [...new Set(texts)].filter(Boolean);
  const quotes = distinct(records.flatMap(({ evidence = [] }) => evidence.map((quote) => quote.text)));
  const grounds = distinct(records.map((record) => thinking(record.why)));
  const objections = distinct(records.map(({ objection }) => objection && (objection[1] || objection[0])));
  const source = [who(one.by), one.confidence != null && percent(one.confidence)].filter(Boolean).join(", ");
  return h(
    "li",
    h("header", h("b", gist(one.value)), h("span.soft", source)),
    quotes.map((quote) => h("blockquote", quote)),
    grounds.slice(0, 1).map((text) => h("p.soft", text)),
    objections.map((text) => h("p.bad", `Refused: ${text}`)),
  );
}

/** The models' candidates. With the `model` of the case's story, each has its quotes and grounds. */
export function candidates(held, model) {
  const listed = held.candidates.map((one) => candidate(one, model));
  return listed.length > 0 && [h("h3", "Candidates"), h("ul.candidates", listed)];
}
