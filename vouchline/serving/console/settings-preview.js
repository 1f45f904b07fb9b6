// The diff of a change over the stored cases, and the button that saves just what was previewed.

import { post } from "./api.js";
import { badge, bullets, failure, fill, h, loading, table } from "./dom.js";
import { caseAddress, counted, gist } from "./values.js";

const CUT_BY = {
  number: "Older ones were left out; “vouchline diff” compares them all.",
  time: "There was no time for older ones; “vouchline diff” compares them all.",
};
const SKIPPED = { missing: "incomplete", altered: "altered, by “vouchline verify”" };
const number = (count) => count.toLocaleString("en");

/** A time in full, in the reader's zone. */
export function moment(at) {
  const text = new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hour12: false });
  return h("time", { datetime: at, title: at }, text);
}

const answer = (value) => (value === null ? badge("for a person", "amber") : badge(gist(value), "blue"));

function groupRow({ question, was, now, unknown, revised, cases, examples }) {
  const links = examples.map(({ id, case: name }, place) => [
    place > 0 && ", ",
    h("a", { href: caseAddress(name) }, id),
  ]);
  const change = unknown ? [badge("unknown"), " ", unknown] : [answer(was), " → ", answer(now)];
  return [[question, revised && " (revised)"], change, number(cases), links];
}

/** Exactly which cases a diff is about. */
function coverage({ compared, skipped, oldest, newest, cut_by }) {
  const all = Object.values(skipped).reduce((sum, count) => sum + count, compared);
  const which = cut_by ? `the newest ${counted(all, "case")}` : `all that is stored: ${counted(all, "case")}`;
  return [
    "It covers ",
    which,
    oldest && [", begun from ", moment(oldest), " to ", moment(newest)],
    ". ",
    CUT_BY[cut_by],
  ];
}

function diff(found, _, all) {
  const { app, compared, changed, unknown, outdated, groups, unlisted, skipped, unshared } = found;
  const left = Object.entries(skipped).map(([status, count]) => `${number(count)} ${SKIPPED[status] ?? status}`);
  const headline = compared
    ? `${number(changed)} of ${counted(compared, "case")} would change${unknown ? `, and for ${number(unknown)} more that is unknown` : ""}`
    : "No stored case could be compared, so nothing is known of this change";
  return [
    h("p.headline", all.length > 1 && `${app}: `, headline),
    groups.length > 0 && table(["Question", "Present → with the change", "Cases", "Such as"], groups.map(groupRow)),
    bullets(
      [
        (compared > 0 || left.length > 0) && coverage(found),
        unlisted > 0 && `${counted(unlisted, "rarer change")} are not listed.`,
        left.length > 0 && `Not compared: ${left.join(", ")}.`,
        unshared.length > 0 && `Not compared, as some cases were decided with other questions: ${unshared.join(", ")}.`,
        outdated > 0 &&
          `The present settings already give another answer than the stored one in ${counted(outdated, "case")}. Only what this change adds is counted.`,
      ].filter(Boolean),
    ),
  ];
}

/**
 * A place for previews of the setting at `path`. `run(draft)` shows one, and `clear()` takes it away, as any edit
 * must. `saved` is called with the result of a save.
 */
export function previews(path, caller, saved) {
  const element = h("div.preview", { role: "region", "aria-label": "Preview", "aria-live": "polite" });
  let latest = 0;

  function clear() {
    latest++;
    fill(element);
  }

  async function save(event, draft, previewed) {
    event.currentTarget.disabled = true;
    try {
      const result = await post(path, { ...draft, previewed });
      clear();
      await saved(result);
    } catch (error) {
      const isUnknown = error.status === 0 || error.status >= 500;
      const opening = isUnknown ? "It may not have been saved; see the history" : "It was not saved";
      fill(element, failure({ message: `${opening}: ${error.message}` }));
    }
  }

  async function run(draft, label) {
    const mine = ++latest;
    fill(element, loading("Deciding the stored cases again…"));
    try {
      const { diffs, notes, obstacles, previewed } = await post(`${path}/preview`, draft);
      if (mine !== latest) return;
      const disabled = !caller.configures || obstacles.length > 0;
      const hint = caller.configures ? `in the name of ${caller.name}` : "Only an admin may save it.";
      fill(
        element,
        diffs.map(diff),
        bullets(["Cases that are decided already stay as they are.", ...notes]),
        obstacles.length > 0 && h("div.notice.red.obstacles", h("b", "It cannot be saved here."), bullets(obstacles)),
        h(
          "div.actions",
          h("button.primary", { disabled, onclick: (event) => save(event, draft, previewed) }, label),
          !obstacles.length && h("span.soft", hint),
        ),
      );
    } catch (error) {
      if (mine === latest) fill(element, failure(error));
    }
  }

  return { element, run, clear };
}
