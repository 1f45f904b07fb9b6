// The review page: the queue, the most urgent first, and the open question that the reviewer is looking at.

import { get, post } from "./api.js";
import { badge, bullets, card, empty, failure, fill, h, loading, refill, say, table } from "./dom.js";
import { rulingForm } from "./ruling.js";
import { age, caseAddress, clock, counted, due, gist, input, percent, priority, result, theme, waitingFor, who } from "./values.js";

const LISTED = 100;
// How long a new case ignores rulings: longer than a double press, and than a keyboard's delay before it repeats.
const SETTLING = 700;
// How long a question is hidden after a ruling, since the queue can lag. If it is still open then, it comes back.
const HIDDEN_FOR = 60_000;
// How long a ruling waits for the quotes and the replay. An old case can take long to find.
const REPLAY_WAIT = 2000;

const settled = new Map(); // when each recent ruling was sent, by the item's key
let lastShown = null;

/** Sets the number of open cases in the navigation bar. */
export function showWaiting(count) {
  fill(document.getElementById("waiting"), count.toLocaleString("en")).hidden = !count;
}

const itemsOf = (review) =>
  Object.entries(review.questions).map(([question, held]) => ({
    key: `${review.case}/${question}`,
    review,
    question,
    held,
  }));

/** Why a question is open, in a few words. Reasons that only list what a rule read are skipped. */
function why({ audit, reasons }) {
  const reason = reasons.findLast((one) => !/^\w+ = /.test(one)) ?? reasons.at(-1) ?? "";
  return audit != null ? "audit" : reason.split(": ").at(-1);
}

/** A question's priority and due time, and what happens then. */
function terms(held) {
  const fate =
    "otherwise" in held
      ? ["If nobody rules in time, it gets the default, ", h("b", gist(held.otherwise)), "."]
      : "It has no default, and stays open until somebody rules.";
  return [
    (held.due || held.priority != null) && h("p.terms", priority(held), due(held)),
    held.due && h("p.soft", "Due at ", clock(held.due), ". ", fate),
  ];
}

function dependents(names) {
  const verbs = names.length === 1 ? "waits for this answer, and is" : "wait for this answer, and are";
  return names.length > 0 && h("p.soft", h("b", names.join(", ")), ` ${verbs} decided with your ruling.`);
}

function grounds({ held }) {
  const candidates = held.candidates.map((one) => [h("b", gist(one.value)), who(one.by), percent(one.confidence)]);
  return [
    held.audit != null && h("p.soft", `It was answered, and drawn for audit with a chance of ${percent(held.audit)}.`),
    h("h3", "Reasons"),
    bullets(held.reasons),
    candidates.length > 0 && [h("h3", "Candidates"), table(["Answer", "From", "Confidence"], candidates)],
  ];
}

/** The card of the facts and checks that were computed for a case. */
function established(story) {
  const parts = Object.values(story?.parts ?? {}).filter((part) => part.ran && !/reading|rule|model/.test(part.kind));
  const row = (part) => [
    h("code", part.function),
    h("span", { class: part.failure && "soft" }, result(part).slice(0, 200)),
    h("span.soft.whole", part.kind),
  ];
  return parts.length > 0 && card("Facts and checks", table(null, parts.map(row)));
}

export function review({ root, app, keys, every, signal }) {
  const problem = h("div");
  const heading = h("h2", "Queue");
  const rows = h("div.rows");
  const stage = h("div.stage", loading());
  const queue = h("aside.card", { hidden: true }, heading, rows);
  let items = []; // one for each open question
  let open = 0; // how many cases are open
  let shown = null; // the view of the selected item

  function drawQueue() {
    const row = (item) =>
      h(
        "a.row",
        {
          href: caseAddress(item.review.case),
          class: item.closed && "closed",
          tabindex: -1,
          "aria-current": item.key === shown?.item.key && "true",
          onmousedown: (event) => event.preventDefault(), // the focus stays off it, or Enter would pick it again
          onclick: (event) => {
            event.preventDefault();
            select(item);
          },
        },
        h("b", item.review.id),
        age(item.review.at),
        h("span", `${item.question}: ${why(item.held)}`),
        h("div.terms", priority(item.held), due(item.held), theme(item.held)),
      );
    const isTimed = items.some(({ review }) => review.due || review.priority != null);
    queue.hidden = !items.length;
    fill(heading, `${counted(open, "case")} open`, h("small", isTimed ? "most urgent first" : "oldest first"));
    refill(rows, items.map(row), open > LISTED && h("p.soft", `More cases follow as these ${LISTED} are ruled on.`));
  }

  function select(item) {
    shown = item ? present(item) : null;
    lastShown = item?.key;
    if (!item)
      fill(
        stage,
        empty("Nothing to review", "A case appears here when the app abstains, or draws an answer for audit."),
      );
    drawQueue();
    rows.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
    scrollTo(0, 0);
  }

  /** Draws an item with its ruling form, and returns the state of that view. */
  function present(item) {
    const { review, question } = item;
    const given = h("div.given", input(review.event));
    const warning = h("div");
    const refusal = h("div");
    const form = rulingForm(app.questions[question], item.held, (value) => rule(view, value));
    const timing = h("div", terms(item.held));
    const waiting = h("div");
    const view = { item, form, warning, refusal, timing, waiting, loaded: false, sending: false, timer: null };
    const title = h(
      "header",
      h("h1", review.id),
      age(review.at),
      h("a", { href: caseAddress(review.case) }, "Open its chain"),
    );
    given.addEventListener("mouseup", () => form.quote?.(String(getSelection()).trim()));
    const asked = card(
      [question, item.held.audit != null && badge("audit", "violet"), theme(item.held)],
      timing,
      waiting,
      grounds(item),
      h("h3", "Your ruling"),
      form.element,
      refusal,
    );
    const side = h("div.stack", asked);
    fill(stage, title, warning, card("Input", given), side);
    form.element.ariaDisabled = "true";
    // Wait a moment, so that holding `j` does not replay every case that it passes.
    setTimeout(() => shown === view && inspect(view, given, side), 60);
    return view;
  }

  /** Has the server replay the case, and adds its quotes, facts and any warning to the view. */
  async function inspect(view, given, side) {
    const { review, question } = view.item;
    const loaded = () => {
      if (view.loaded) return;
      view.loaded = true;
      settle(view);
    };
    setTimeout(loaded, REPLAY_WAIT);
    try {
      const { texts, replay, revisions, story } = await get(`cases/${encodeURIComponent(review.case)}`);
      fill(given, input(review.event, texts));
      fill(view.waiting, dependents(waitingFor(app, revisions.at(-1)?.answers ?? {}, question)));
      side.append(established(story) || "");
      if (["altered", "missing", "not reproduced"].includes(replay.status)) {
        fill(view.warning, failure(new Error(`Replay finds this case's trace ${replay.status}: ${replay.detail}`)));
      }
    } catch (error) {
      fill(view.warning, h("div.notice.amber", `Quotes are not marked: ${error.message}`));
    }
    loaded();
  }

  /** Enables the form after a pause with no attempt to rule, so that a repeated key cannot rule on an unseen case. */
  function settle(view) {
    clearTimeout(view.timer);
    view.form.element.ariaDisabled = "true";
    if (view.loaded && !view.sending) view.timer = setTimeout(() => (view.form.element.ariaDisabled = null), SETTLING);
  }

  async function rule(view, value) {
    if (view.form.element.ariaDisabled) return settle(view);
    const { review, question, key } = view.item;
    const link = h("a", { href: caseAddress(review.case) }, review.id);
    view.sending = true;
    settle(view);
    fill(view.refusal, h("p.soft.loading", `Sending ${gist(value)}…`));
    try {
      const revision = await post(`reviews/${encodeURIComponent(review.case)}`, { question, value });
      if (revision) say("green", link, `: you ruled ${question} as ${gist(revision.answers[question].value)}.`);
      else say("amber", link, ": your ruling is on the topic, and no worker has taken it yet.");
    } catch (error) {
      if (error.status !== 409) {
        view.sending = false;
        view.form.element.ariaDisabled = null;
        return shown === view && !signal.aborted
          ? fill(view.refusal, failure(error))
          : say("red", link, `: ${error.message}`);
      }
      say("amber", link, `: ${error.message}. Yours was not taken.`);
    }
    settled.set(key, Date.now());
    if (signal.aborted) return;
    const place = items.findIndex((item) => item.key === key);
    items = items.filter((item) => item.key !== key);
    if (place >= 0 && !items.some((item) => item.review.case === review.case)) {
      open = Math.max(open - 1, 0);
      showWaiting(open);
    }
    if (shown?.item.key === key) select(items[place] ?? items[0]);
    else drawQueue();
  }

  /** Takes a new queue. The shown question stays even if another reviewer closed it: a key may be about to hit it. */
  function updateQueue(found) {
    for (const [key, at] of settled) if (Date.now() - at > HIDDEN_FOR) settled.delete(key);
    const place = items.findIndex((item) => item.key === shown?.item.key);
    const byCase = found.reviews.map((review) => itemsOf(review).filter((item) => !settled.has(item.key)));
    items = byCase.flat();
    open = found.open - byCase.filter((left) => !left.length).length;
    showWaiting(open);
    if (!shown) return select(items.find((item) => item.key === lastShown) ?? items[0]);
    const current = items.find((item) => item.key === shown.item.key);
    refill(shown.timing, current && terms(current.held));
    if (!current) {
      items.splice(place, 0, { ...shown.item, closed: !shown.sending });
      const where = found.open > LISTED ? `the first ${LISTED} cases of the queue` : "the queue";
      if (!shown.sending)
        refill(shown.warning, h("div.notice.amber", `This question has left ${where}. Press j for the next.`));
    }
    drawQueue();
  }

  function move(by) {
    const next = items[items.findIndex((item) => item.key === shown?.item.key) + by];
    if (next || (items.length === 1 && items[0].closed)) {
      items = items.filter((item) => !item.closed);
      select(next);
    }
  }

  fill(root, problem, queue, stage);
  keys([
    {
      keys: [..."123456789"],
      label: "1 … 9",
      does: "Rule with that answer, or tick it in a list",
      run: (key) => shown?.form.press(key),
    },
    { keys: ["Enter"], does: "Type an answer, or send the ticked ones", run: () => shown?.form.enter() },
    { keys: ["j"], does: "Next case", repeats: true, run: () => move(1) },
    { keys: ["k"], does: "Previous case", repeats: true, run: () => move(-1) },
    { keys: ["o"], does: "Open its chain", run: () => shown && location.assign(caseAddress(shown.item.review.case)) },
  ]);
  every(2000, async () => {
    try {
      const found = await get("reviews", { limit: LISTED });
      if (!signal.aborted) updateQueue(found);
      fill(problem);
    } catch (error) {
      refill(problem, failure(error));
      if (!shown) fill(stage);
    }
  });
}
