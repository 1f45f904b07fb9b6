// The page that charts each promise's error and coverage, and the drift alarms, over time.

import { get } from "./api.js";
import { chart, shifts } from "./chart.js";
import { badge, bullets, card, empty, failure, fill, h, loading, refill, table } from "./dom.js";
import { inWords, seriesIn, since, stopsIn, termOf } from "./promise-states.js";
import { clock, counted, duration, json, percent } from "./values.js";

const CARDS = 4; // of so many promises, the worst, the charts are shown unasked
const STOPS_SHOWN = 5;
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

const nameOf = ({ last }) => [last.question, last.group, termOf(last)].filter(Boolean).join(" · ");

function badges({ last, isStale, hasEnded }) {
  if (hasEnded) return badge(`ended while ${last.state}`);
  return [badge(last.state, TONES[last.state]), isStale && [" ", badge("stale", "amber")]];
}

function meaning({ last, isStale, hasEnded }) {
  if (hasEnded)
    return ["The app no longer has this promise under this name. Its last record is of ", clock(last.at), "."];
  const stale = isStale && " No record has come since, so workers keep this state and answer with more caution.";
  return [MEANINGS[last.state], " As of ", clock(last.at), ".", stale];
}

/** A promise's stops and resumptions, the latest first. */
function stops(records) {
  const all = stopsIn(records).reverse().map(inWords);
  const earlier = all.slice(STOPS_SHOWN);
  if (!all.length) return h("p.soft", "It has not stopped since ", clock(records[0].at), ".");
  return [
    bullets(all.slice(0, STOPS_SHOWN)),
    earlier.length > 0 && h("details", h("summary", counted(earlier.length, "earlier stop")), bullets(earlier)),
  ];
}

/** A row for every promise. Pressing its name calls `show`. */
function overview(all, show) {
  const row = (series) => {
    const { last, records } = series;
    const count = stopsIn(records).length;
    return [
      h("button.name", { "data-key": series.key, onclick: () => show(series.key) }, nameOf(series)),
      badges(series),
      h("span.whole", percent(last.error, 1), h("span.soft", ` / ${percent(last.limit, 1)}`)),
      [clock(since(series).at), since(series) === records[0] && " or earlier"],
      count ? counted(count, "stop") : "–",
      percent(last.coverage),
    ];
  };
  const counts = [...Map.groupBy(all, (one) => (one.hasEnded ? "ended" : one.last.state))];
  const title = ["Worst first", counts.map(([state, some]) => badge(`${some.length} ${state}`, TONES[state]))];
  const header = ["Promise", "State", "Error / limit", "Since", "Stops", "Answered alone"];
  return h("div.overview", card(title, table(header, all.map(row))));
}

/** The card of one promise. */
function standing(series, drift, drawn) {
  const { records, last } = series;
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
  const shown = card(
    [nameOf(series), badges(series)],
    h("p.soft", meaning(series)),
    stops(records),
    h(
      "dl.figures",
      figures.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    ),
    chart({ ...drawn, records, alarms, title: "Error and state", series: ERRORS, most, height: 220, tones: TONES }),
    chart({ ...drawn, records, alarms, title: "Share of cases", series: SHARES, most: 1, height: 140 }),
  );
  return h("div.series", { tabindex: -1, "data-series": series.key }, shown);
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
  const asked = new Set(); // the promises whose charts were asked for

  function show(key) {
    asked.add(key);
    draw();
    cards.querySelector(`[data-series="${CSS.escape(key)}"]`).focus();
  }

  function draw() {
    if (!found) return;
    const { calibration, drift } = found;
    const all = seriesIn(calibration, app.questions);
    const content = json([found, all.map((one) => one.isStale), [...asked], cards.clientWidth]);
    if (content === lastDrawn) return;
    lastDrawn = content;
    if (!calibration.length && !drift.length) {
      const why = app.kafka
        ? "The windows role publishes these, once a window has closed."
        : "With no broker, nothing tracks the promise or drift.";
      return fill(cards, empty("No calibration or drift yet", why));
    }
    const times = [calibration, drift]
      .flatMap((some) => [some[0], some.at(-1)])
      .filter(Boolean)
      .map((one) => +new Date(one.at));
    const end = Math.max(...times);
    const drawn = { span: [Math.min(...times, end - 10_000), end], width: cards.clientWidth - 34 };
    const charted = all.filter((one, place) => place < CARDS || asked.has(one.key));
    const focused = document.activeElement.dataset.key;
    const unfolded = [...cards.querySelectorAll(".series:has(details[open])")].map((one) => one.dataset.series);
    fill(
      cards,
      all.length > 1 && overview(all, show),
      !all.length && card("Promise", h("p.soft", "No question has reported on a promise.")),
      charted.map((one) => standing(one, drift, drawn)),
      alarmsOf(drift, drawn),
    );
    for (const key of unfolded)
      cards.querySelector(`[data-series="${CSS.escape(key)}"] details`)?.toggleAttribute("open");
    if (focused) cards.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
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
