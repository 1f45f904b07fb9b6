// Formats values, times, answers and events for display.

import { badge, h, pairs } from "./dom.js";

const BY = { s1: "System 1", s2: "the slow path", human: "a person", timeout: "default, as its time ran out" };
const SOON = 300; // a due time within so many seconds stands out
const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];

export const MAX_NOTE = 2000;

export const json = (value, indent) => JSON.stringify(value, null, indent);
export const show = (value) => (typeof value === "string" ? value : json(value));
export const percent = (share, digits = 0) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
export const who = (by) => BY[by] ?? by;
export const isMasked = (value) => json(value)?.includes("***") ?? false;
export const caseAddress = (name) => `#/case/${encodeURIComponent(name)}`;
export const reviewAddress = (name) => `#/review/${encodeURIComponent(name)}`;
export const reviewPath = (name) => `reviews/${encodeURIComponent(name)}`;

export function duration(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);
  return `${Math.floor(Math.max(seconds, 0) / size)} ${unit}`;
}

export function age(at) {
  const seconds = (Date.now() - new Date(at)) / 1000;
  return h("time", { datetime: at, title: at }, seconds < 60 ? "just now" : `${duration(seconds)} ago`);
}

/** How long is left until the due time of a review or of one of its questions, as a badge. */
export function due(held) {
  if (!held.due) return null;
  const seconds = (new Date(held.due) - Date.now()) / 1000;
  if (held.overdue) return badge(`overdue by ${duration(-seconds)}`, "red");
  if (seconds < 1) return badge("due now", "amber");
  return badge(`due in ${duration(seconds)}`, seconds < SOON ? "amber" : "slate");
}

export const priority = (held) =>
  held.priority != null && badge(`priority ${Number(held.priority).toLocaleString("en")}`, "blue");

/** The theme of unfamiliar inputs that an open question is in, as a badge that links to the theme's page. */
export function theme(held, question) {
  if (!held.theme) return null;
  const href = `#/theme/${encodeURIComponent(question)}/${encodeURIComponent(held.theme.id)}`;
  return h("a.badge.teal", { href, title: "Rule on its cases together" }, `theme ${held.theme.id}`);
}

/** The unanswered questions among a decision's `answers` that the question `name` builds on. */
export const awaited = (app, answers, name) =>
  (app.questions[name]?.builds_on ?? []).filter((root) => answers[root]?.status === "abstain");

/** The questions among `answers` that wait for the answer to `root`, directly or through others. */
export function waitingFor(app, answers, root) {
  const waits = (name) => awaited(app, answers, name).some((other) => other === root || waits(other));
  return Object.keys(answers).filter((name) => answers[name].status === "abstain" && waits(name));
}

export function clock(at) {
  const moment = new Date(at);
  const day = moment.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  const text = moment.toLocaleString([], {
    ...day,
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hour12: false,
  });
  return h("time", { datetime: at, title: at }, text);
}

/** An answer's value in a line. */
export function gist(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(gist).join(", ") || "none";
  if (value?.constructor !== Object) return show(value);
  // A form's fields may have any names, so only an object with just these keys is one of the other kinds.
  const hasOnly = (...keys) => Object.keys(value).every((key) => keys.includes(key));
  if (value.low != null && hasOnly("value", "low", "high"))
    return `${show(value.value)} (${show(value.low)} to ${show(value.high)})`;
  if (value.text != null && hasOnly("text", "start", "end", "value", "also")) return show(value.text);
  if (value.status != null && "rows" in value && "core" in value) return show(value.status);
  const fields = Object.entries(value).map(([name, inner]) => `${name}: ${inner === null ? "none" : gist(inner)}`);
  return fields.join("; ") || json(value);
}

/** What one part of the catalog gave. A reading or a model wraps its value in a proposal. */
export function result({ ran, failure, value }) {
  if (!ran) return "did not run";
  return failure ?? gist(value?.by ? value.value : value);
}

function toneOf(answer) {
  if (answer.by === "human") return "violet";
  if (answer.by === "timeout") return "amber";
  if (answer.status === "forced") return "slate";
  return answer.by === "s2" ? "teal" : "blue";
}

/** An answer as a badge, coloured by who gave it. `roots` are the questions whose answers it lacks. */
export function verdict(answer, roots) {
  if (answer.status === "abstain")
    return roots.length ? badge(`waits for ${roots.join(" and ")}`, "slate") : badge("for a person", "amber");
  return badge([gist(answer.value), answer.by === "timeout" && " (timeout)"], toneOf(answer));
}

/** Who or what gave an answer, in words. */
export function source(answer) {
  if (answer.status === "forced") return "forced by a hard check";
  return answer.by ? `by ${who(answer.by)}` : "";
}

const marked = ({ text, cited_by }) =>
  cited_by.length ? h("mark", { title: `Quoted for ${cited_by.join(", ")}` }, text) : text;

/**
 * Shows an event: its short fields, then its long texts with their quotes marked.
 * The server has split `texts` at the quotes, because their offsets count characters as Python does.
 */
export function input(event, texts = {}) {
  const quoted = new Map(Object.entries(texts));
  const fields = Object.entries(event).filter(([name]) => !quoted.has(name));
  const spelt = fields.map(([name, value]) => [
    name,
    json(value).length > 60 && typeof value !== "string" ? json(value, 2) : show(value),
  ]);
  const isLong = ([, text]) => text.length > 60 || text.includes("\n");
  const block = (name, content) => h("figure", h("figcaption", name), h("pre.text", content));
  const whole = (name) => {
    const shown = quoted.get(name).map((one) => one.text);
    const isShortened = typeof event[name] === "string" && event[name] !== shown.join("");
    return isShortened && h("details", h("summary", `All of ${name}`), h("pre.text", event[name]));
  };
  return [
    pairs(spelt.filter((field) => !isLong(field))),
    [...quoted].map(([name, stretches]) => [block(name, stretches.map(marked)), whole(name)]),
    spelt.filter(isLong).map(([name, text]) => block(name, text)),
  ];
}
