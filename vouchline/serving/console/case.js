// The page of one case: what replay finds, its answers, what they rest on, what would flip them, and its chain.
// A reviewer can rule on its open questions here, and correct its answers.

import { call, get } from "./api.js";
import { caseDesk } from "./case-desk.js";
import { badge, bullets, card, failure, fill, h, loading, pairs, say, table } from "./dom.js";
import { openReview } from "./items.js";
import { revisionList } from "./revisions.js";
import { clock, gist, input, json, percent, result, show } from "./values.js";

// By the status that replay finds: a colour, a title and advice.
const FINDINGS = {
  ok: ["green", "Replay agrees", "Every hash holds, and the case comes out the same when it is run again."],
  altered: ["alarm", "This trace was altered", "Do not rely on the values below."],
  missing: ["alarm", "Part of this trace is missing", "Do not rely on the values below."],
  erased: ["slate", "Its values were erased"],
  archived: ["slate", "It has been archived"],
  unfinished: ["amber", "It is not finished"],
  "not reproduced": ["alarm", "Replay gives another value", "The hashes hold, so the cause may lie outside the record."],
  "reading corrected": ["amber", "Its input was misread", "The record is sound. Check whether the decision still stands."],
  "code changed": ["amber", "The code has changed since"],
  "model changed": ["green", "Replay agrees, and the model has changed since"],
};
const NATURES = { fields: "Fields", computed: "Computed", recorded: "Recorded", judged: "Judged" };

function finding({ status, stage, fact, detail }) {
  const [tone, title, advice] = FINDINGS[status] ?? ["amber", status];
  const lines = [[stage && `In the ${stage} stage`, detail || fact].filter(Boolean).join(": "), advice].filter(Boolean);
  return h(
    "div.notice.finding",
    { class: tone, role: tone === "alarm" && "alert" },
    h("b", title),
    lines.map((line) => h("p", line)),
  );
}

function lateness(facts) {
  return h(
    "div.notice.finding.amber",
    h("b", "This event came late"),
    h("p", `Later events of its key were counted before it, in ${facts.join(", ")}.`),
  );
}

function editing(edits) {
  return h(
    "div.notice.finding.amber",
    h("b", "This event was edited as a dead letter"),
    edits.map(({ by, at, steps }) => h("p", clock(at), `, by ${by}: ${steps.join(", ")}.`)),
    h("a", { href: "#/dead/resolved" }, "What was done, and why"),
  );
}

function restsOn([question, grounds]) {
  const natures = Object.entries(NATURES).filter(([key]) => grounds[key].length);
  const safeguards = grounds.safeguards.length ? [["Safeguards", bullets(grounds.safeguards)]] : [];
  return [
    h("p", h("b", question), h("span.soft", `: ${percent(grounds.deterministic)} of its steps are deterministic`)),
    pairs([...natures.map(([key, name]) => [name, grounds[key].join(", ")]), ...safeguards]),
  ];
}

/** Shows how a long text changed: the words that differ, and a few around them. */
function edit(was, now) {
  const [before, after] = [was, now].map((text) => text.split(/(?<=\s)/));
  const shortest = Math.min(before.length, after.length);
  let head = 0; // how many words are the same at the start
  let tail = 0; // and at the end
  while (head < shortest && before[head] === after[head]) head++;
  while (head + tail < shortest && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [removed, added] = [before, after].map((words) => words.slice(head, words.length - tail).join(""));
  const leading = [head > 3 && "… ", before.slice(0, head).slice(-3)];
  const trailing = [before.slice(before.length - tail).slice(0, 3), tail > 3 && "…"];
  return h("q", leading, removed && h("del", removed), added && h("ins", added), trailing);
}

function change({ field, was, now }, place) {
  const isText = [was, now].every((value) => typeof value === "string") && was.length > 30;
  if (now === "***") return [place > 0 && " and ", h("code", field), " had another value, which is masked"];
  const how = isText ? [" read ", edit(was, now)] : [" were ", h("b", show(now) || "empty"), `, not ${show(was) || "empty"}`];
  return [place > 0 && " and ", h("code", field), how];
}

function flipsOf(question, found) {
  const line = ({ changes, answer }) => [
    `${question} would be `,
    answer === null ? badge("for a person", "amber") : badge(gist(answer), "blue"),
    " if ",
    changes.map(change),
  ];
  if (found?.length) return bullets(found.map(line));
  const why = found
    ? "no change of one or two fields was found"
    : "not searched; that takes the code and the model that decided it";
  return h("p.soft", `${question}: ${why}.`);
}

/** Shows a stage's payload as names and values. The name `suspect` is marked as altered. */
function payloadOf(payload, suspect) {
  const brief = (value) => {
    const text = show(value);
    if (text.length <= 80) return text;
    const summary = (value.value == null ? text : gist(value.value)).slice(0, 160);
    return h("details", h("summary", summary), h("pre", typeof value === "string" ? value : json(value, 2)));
  };
  const entry = ([name, value]) => [name === suspect ? h("b.bad", name) : name, brief(value)];
  const sections = Object.entries(payload).filter(([, held]) => json(held) !== "{}");
  const section = (held) => (held?.constructor === Object ? pairs(Object.entries(held).map(entry)) : brief(held));
  return sections.length
    ? pairs(sections.map(([name, held]) => [name, section(held)]))
    : h("p.soft", "Nothing to record.");
}

function link({ stage, at, hash, intact, payload }, replay) {
  const altered = (payload && !intact) || (replay.status === "altered" && replay.stage === stage);
  const title = h(
    "header",
    h("b", stage),
    altered && badge("altered", "red"),
    clock(at),
    h("code", { title: hash }, hash.slice(0, 12)),
  );
  return h(
    "li",
    { class: altered && "altered" },
    title,
    payload ? payloadOf(payload, altered && replay.fact) : h("p.soft", "Its values are erased, or cannot be shown."),
  );
}

function parts(story) {
  const row = (part) => [
    h("code", `${part.function}(${part.reads.join(", ")})`),
    part.kind,
    h("span", { class: !part.ran && "soft" }, result(part)),
    part.why,
  ];
  return table(["Part", "Kind", "Result", "Why"], Object.values(story.parts).map(row));
}

async function download(path, name) {
  try {
    const href = URL.createObjectURL(await (await call(`${path}/receipt`)).blob());
    h("a", { href, download: `${name}.receipt.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    say("red", `There is no receipt: ${error.message}`);
  }
}

export function oneCase({ root, app, argument, keys, every, signal }) {
  const path = `cases/${encodeURIComponent(argument)}`;
  const desk = caseDesk(app, argument, load, signal);
  const receipt = h(
    "button",
    { disabled: !app.kafka, title: !app.kafka && "With no broker there is no notary" },
    "Download receipt",
  );
  receipt.addEventListener("click", async () => {
    receipt.disabled = true;
    await download(path, argument);
    receipt.disabled = false;
  });

  async function flips(place, story, late) {
    const isCounted = late || Object.values(story.parts).some(({ kind }) => kind === "recorded aggregate");
    fill(place, loading("Searching…"));
    try {
      const found = new Map(Object.entries(await get(`${path}/flips`)));
      fill(
        place,
        Object.keys(story.grounds).map((question) => flipsOf(question, found.get(question))),
        found.size > 0 &&
          isCounted &&
          h("p.soft", "A change was tried only where the trace tells how it would count among the other events."),
      );
    } catch (error) {
      fill(
        place,
        failure(error, () => flips(place, story, late)),
      );
    }
  }

  function draw(found, review) {
    const { replay, revisions, stages, story, texts, edits } = found;
    desk.take(found, review);
    const flipping = h("div");
    const published = revisionList(app, found, desk.actionFor);
    const late = story && stages.findLast(({ stage }) => stage === "extraction")?.payload?.late;
    const title = h("div", h("h1", story?.id ?? revisions[0]?.id ?? argument), h("code.soft", `case ${argument}`));
    const chain = stages.length
      ? h(
          "ol.chain",
          stages.map((one) => link(one, replay)),
        )
      : h("p.soft", "Its links do not hold together, so none is shown.");
    fill(
      root,
      h("header", title, h("button", { onclick: load }, "Replay again"), receipt),
      finding(replay),
      edits.length > 0 && editing(edits),
      late && lateness(late),
      h(
        "div.columns",
        h("div.stack", desk.element, revisions.length > 0 && card("Published answers", published)),
        story && [
          card("Input", h("div.given", { onmouseup: desk.quote }, input(story.event, texts))),
          card("What it rests on", Object.entries(story.grounds).map(restsOn)),
          card("What would flip it", flipping),
        ],
      ),
      card("Chain", chain),
      story && card("Each part", parts(story)),
    );
    if (story) flips(flipping, story, late);
  }

  function load() {
    fill(root, loading("Replaying…"));
    Promise.all([get(path), openReview(argument)])
      .then(([found, review]) => signal.aborted || draw(found, review))
      .catch((error) => fill(root, failure(error, load)));
  }

  keys([
    ...desk.keys,
    { keys: ["r"], does: "Replay again", run: load },
    { keys: ["d"], does: "Download the receipt", run: () => receipt.click() },
    { keys: ["u"], does: "Back", run: () => history.back() },
  ]);
  load();
  every(3000, desk.refresh);
}
