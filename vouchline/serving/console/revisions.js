// A case's published revisions: the answers of each, who or what brought it about, and whether it still stands.

import { badge, bullets, h } from "./dom.js";
import { awaited, clock, percent, source, verdict } from "./values.js";

function promised({ kind, limit, risk }) {
  if (kind !== "inherited") return `under ${kind} ${percent(limit, 1)}`;
  return `with an inherited risk of ${percent(risk, 1)}, under a promise of ${percent(limit, 1)}`;
}

/** By revision, the label that made it, if one did. */
function labelsIn(stages, count) {
  const labels = [];
  let label = null;
  for (const { payload } of stages) {
    label = payload?.label ?? payload?.cause?.label ?? label;
    if (!payload?.answers) continue;
    labels.push(label);
    label = null;
  }
  return count ? labels.slice(-count) : [];
}

const act = (did, { by, note }) =>
  h("p.act", `${did} by `, h("b", by ?? "a person"), note ? [": ", h("q.lines", note)] : ".");

function acts(label) {
  const isCorrection = label.kind === "correction";
  if (!label.proposed) return act(isCorrection ? "Corrected" : "Ruled", label);
  return [act(isCorrection ? "Correction proposed" : "Proposed", label.proposed), act("Approved", label)];
}

function answerOf(app, answers, question, action) {
  const answer = answers[question];
  const { promise, confidence, status, by } = answer;
  const notes = [
    source(answer),
    status === "ok" && by !== "human" && confidence != null && confidence < 1 && `${percent(confidence)} confident`,
    promise && promised(promise),
  ];
  const given = verdict(answer, awaited(app, answers, question));
  return [
    h("p.answer", h("b", question), given, h("span.soft", notes.filter(Boolean).join(", ")), action),
    bullets(answer.reasons),
  ];
}

/** The latest first. `actionFor(question)` gives what stands beside an answer of the latest. */
export function revisionList(app, { revisions, stages, story }, actionFor) {
  const labels = labelsIn(stages, story?.causes.length);
  const one = ({ revision, at, answers }, place) => {
    const isSuperseded = place > 0;
    const [label, cause] = [labels[revision], story?.causes[revision]];
    const state = isSuperseded ? badge("superseded") : revisions.length > 1 && badge("stands", "green");
    return h(
      "section.revision",
      { class: isSuperseded && "superseded" },
      h("h3", revision ? `Revision ${revision}` : "Decision", " · ", clock(at), " ", state),
      label ? acts(label) : cause && h("p.act", cause),
      Object.keys(answers).map((question) => answerOf(app, answers, question, !isSuperseded && actionFor(question))),
    );
  };
  return revisions.toReversed().map(one);
}
