// The page that charts each promise's error and coverage, and the drift alarms, over time.

import { get } from "./api.js";
import { chart, shifts } from "./chart.js";
import { badge, card, empty, failure, fill, h, loading, refill, table } from "./dom.js";
import { clock, duration, json, percent } from "./values.js";

const TONES = { holding: "green", "at risk": "amber", stopped: "red", "too little data": "slate" };
const MEANINGS = {
  holding: "The labelled error is within the promise.",
  "at risk": "The labelled error is over the promise, or the threshold has been tightened.",
  stopped: "Labels have proved harm, so a person gets every case. It resumes by itself.",
  "too little data": "There are too few labels to certify the promise.",
};
const KINDS = { question: "inputs of", answers: "answers to", field: "field" };
const ERRORS = [
  ["error", "labelled error", "blue"],
  ["bound", "95% bound", "teal thin"],
  ["limit", "promised", "red dashed"],
];
const SHARES = [
  ["coverage", "answered alone", "blue"],
  ["novel_share", "unfamiliar", "amber thin"],
];

/** The name of a term such as `max_missed True by amount`, which has records of its own. Otherwise empty. */
const termOf = ({ kind }) => (kind === "max_error" || kind === "max_risk" ? "" : kind);

/** The card of one promise, from its calibration records. */
function standing(records, drift, drawn) {
  const last = records.at(-1);
  const alarms = drift.filter((one) => one.kind === "field" || one.name === last.question);
  const isMissed = last.kind.startsWith("max_missed");
  const promised = last.kind.startsWith("max_risk") ? "Promised risk" : "Promised error";
  const figures = [
    [isMissed ? "Promised share missed" : promised, `≤ ${percent(last.limit, 1)}`],
    [isMissed ? "Share missed" : "Labelled error", percent(last.error, 1)],
    ["95% bound", percent(last.bound, 1)],
    ["Answered alone", percent(last.coverage)],
    // The labels of a term count by their weights, so the ratio of these two is not its error.
    termOf(last) ? ["Labels", last.labels] : ["Wrong of labelled", `${last.wrong} of ${last.labels}`],
    ["Label delay", last.label_delay == null ? "–" : duration(last.label_delay)],
  ];
  // The bound starts near 100%, which would flatten everything else.
  const most = Math.min(1, Math.max(2 * last.limit, ...records.map((one) => 1.2 * one.error)));
  return card(
    [
      last.question,
      last.group && ` · ${last.group}`,
      termOf(last) && ` · ${termOf(last)}`,
      badge(last.state, TONES[last.state]),
      new Date(last.expires) < Date.now() && badge("stale", "amber"),
    ],
    h("p.soft", MEANINGS[last.state], " As of ", clock(last.at), "."),
    h(
      "dl.figures",
      figures.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    ),
    chart({ ...drawn, records, alarms, title: "Error and state", series: ERRORS, most, height: 220, tones: TONES }),
    chart({ ...drawn, records, alarms, title: "Share of cases", series: SHARES, most: 1, height: 140 }),
  );
}

function alarmsOf(alarms, drawn) {
  if (!alarms.length) return card("Drift", h("p.soft", "No alarm. Nothing that is watched has moved."));
  const row = (one) => [
    clock(one.at),
    [h("span.soft", `${KINDS[one.kind] ?? one.kind} `), h("b", one.name), `: ${one.what}`],
    h("span.whole", `${percent(one.before)} → ${percent(one.after)}`),
    one.cases,
  ];
  return card(
    "Drift",
    shifts({ ...drawn, alarms }),
    table(["When", "What moved", "Share", "Cases"], alarms.toReversed().map(row)),
  );
}

export function promise({ root, app, every, signal }) {
  const problem = h("div");
  const cards = h("div.stack", loading());
  let found = null;
  let lastDrawn = "";

  function draw() {
    if (!found) return;
    const { calibration, drift } = found;
    const stale = calibration.filter((one) => new Date(one.expires) < Date.now()).length;
    const content = json([found, stale, cards.clientWidth]);
    if (content === lastDrawn) return;
    lastDrawn = content;
    if (!calibration.length && !drift.length) {
      const why = app.kafka
        ? "The windows role publishes these, once a window has closed."
        : "With no broker, nothing tracks the promise or drift.";
      return fill(cards, empty("No calibration or drift yet", why));
    }
    const times = [...calibration, ...drift].map((one) => +new Date(one.at));
    const end = Math.max(...times);
    const drawn = { span: [Math.min(...times, end - 10_000), end], width: cards.clientWidth - 34 };
    const promises = Map.groupBy(calibration, (one) => json([one.question, one.group, termOf(one)]));
    const inOrder = [...promises.keys()].sort().map((key) => standing(promises.get(key), drift, drawn));
    fill(
      cards,
      inOrder.length ? inOrder : card("Promise", h("p.soft", "No question has reported on a promise.")),
      alarmsOf(drift, drawn),
    );
  }

  fill(root, h("header", h("h1", "Promise and drift")), problem, cards);
  addEventListener("resize", draw, { signal });
  every(5000, async () => {
    try {
      found = await get("watch");
      fill(problem);
      draw();
    } catch (error) {
      refill(problem, failure(error));
      if (!found) fill(cards);
    }
  });
}
