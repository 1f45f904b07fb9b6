// The page of dead letters: #/dead, #/dead/CAUSE for those of one cause, and #/dead/resolved for what was done.

import { get, post } from "./api.js";
import { isConflict, openCause, openLetter } from "./dead-dialog.js";
import { badge, card, empty, failure, fill, h, loading, pairs, refill, say, step } from "./dom.js";
import { clock, counted } from "./values.js";

const PAGE = 50;
const CAUSES_SHOWN = 6;
const DONE = { redrive: ["re-driven", "blue"], edit: ["edited", "violet"], dismiss: ["dismissed", "slate"] };

/** For a letter, which has a `reason`, or a cause, which has only its `text`. */
const canBeSent = ({ kind, text, reason = text }) =>
  kind === "event" || (kind === "label" && !reason.startsWith("lost: "));

function origin({ origin, size }) {
  return `${origin.topic}, partition ${origin.partition}, offset ${origin.offset} · ${counted(size, "byte")}`;
}

/** The causes, each a link to its letters. The `chosen` one has buttons, which call `act`. */
function causesCard(causes, chosen, act) {
  const row = (cause) => {
    const button = (text, action) => h("button", { onclick: () => act(cause, action) }, text);
    const isChosen = cause.cause === chosen;
    return h(
      "li",
      { "data-selection": cause.selection },
      h(
        "a",
        { href: isChosen ? "#/dead" : `#/dead/${cause.cause}`, "aria-current": isChosen && "true" },
        h("b.whole", cause.count.toLocaleString("en")),
        badge(cause.kind),
        h("span", cause.text),
      ),
      isChosen &&
        h(
          "div.actions",
          canBeSent(cause) && button("Re-drive all…", "redrive"),
          canBeSent(cause) && button(isConflict(cause.text) ? "Give all new ids…" : "Edit all…", "edit"),
          button("Dismiss all…", "dismiss"),
          h("a", { href: "#/dead" }, "Show every cause"),
        ),
    );
  };
  return card("Causes", h("ul.causes", { class: causes.length > CAUSES_SHOWN && "many" }, causes.map(row)));
}

function resolution({ letter, action, by, at, note, steps, id, was, text }) {
  const facts = [
    ["Why", note],
    ["Edit", steps.join(", ")],
    ["Sent as", id && h("a", { href: `#/decisions/${encodeURIComponent(id)}` }, id)],
    ["It had failed", [clock(was.at), `: ${was.reason}`]],
    ["From", `${origin(was)} · letter ${letter}`],
  ];
  const block = (name, content) => content && h("figure", h("figcaption", name), h("pre", content));
  return h(
    "article.card",
    { tabindex: -1, "data-key": `${letter} ${at}` },
    h("h2", badge(...DONE[action]), `by ${by}`, h("small", clock(at))),
    pairs(facts.filter(([, value]) => value)),
    block(text ? "Before" : "Its text", was.text),
    block("After", text),
  );
}

export function dead({ root, app, argument, keys, every }) {
  const showsResolved = argument === "resolved";
  const cause = showsResolved ? "" : argument;
  const problem = h("div");
  const count = h("span.soft");
  const causes = h("div");
  const list = h("div.stack", loading());
  const earlier = h("button", { onclick: () => turn(-PAGE) }, showsResolved ? "Newer" : "Older");
  const later = h("button", { onclick: () => turn(PAGE) }, showsResolved ? "Older" : "Newer");
  const range = h("span.soft");
  const pages = h("div.actions", { hidden: true }, earlier, later, range);
  const sending = new Set();
  let skip = 0;
  let latest = 0; // the number of the last request, so that a slower, earlier response is ignored

  async function redrive(event, { letter, at }) {
    // The second click of a double click could land on the next letter, once that has moved up.
    if (event.detail > 1 || sending.has(letter)) return;
    sending.add(letter);
    event.currentTarget.disabled = true;
    try {
      await post(`dead/${encodeURIComponent(letter)}/redrive`, { at });
      say("green", "Re-driven. If it fails again, it comes back as a new letter.");
    } catch (error) {
      say("red", `It was not re-driven: ${error.message}`);
    }
    sending.delete(letter);
    await load();
  }

  function row(one) {
    const button = (text, name, onclick) => h("button", { name, onclick, disabled: sending.has(one.letter) }, text);
    const opener = (text, action) => button(text, action, () => openLetter(root, one, action, load));
    const buttons = [
      canBeSent(one) && button("Re-drive", "redrive", (event) => redrive(event, one)),
      canBeSent(one) && opener(isConflict(one.reason) ? "Compare…" : "Edit…", "edit"),
      opener("Dismiss…", "dismiss"),
    ];
    return h(
      "article.card",
      { tabindex: -1, "data-key": one.letter },
      h("header", h("b", one.reason), h("div.actions", buttons)),
      h("p.soft", badge(one.kind), " ", clock(one.at), ` · ${origin(one)}`),
      one.text && h("pre", one.text),
    );
  }

  function nothing() {
    if (!app.kafka) return empty("No dead letters", "With no broker, a bad event is refused to its sender.");
    if (showsResolved) return empty("Nothing yet", "Each re-drive, edit and dismissal is listed here, by name.");
    if (cause) return empty("No letter has this cause now", h("a", { href: "#/dead" }, "Show every cause"));
    return empty("No dead letters", "A record that cannot be decided is kept here, with the reason.");
  }

  async function load() {
    const mine = ++latest;
    try {
      const found = await get(showsResolved ? "dead/resolved" : "dead", { limit: PAGE, skip, cause });
      if (mine !== latest) return;
      const rows = showsResolved ? found.resolved.map(resolution) : found.letters.map(row);
      const total = found.matching ?? found.count;
      if (skip && !rows.length) return turn(Math.min(Math.floor((total - 1) / PAGE) * PAGE - skip, -PAGE));
      const shown = found.causes?.filter((one) => !cause || one.cause === cause) ?? [];
      const act = (one, action) => openCause(root, one, action, load);
      refill(causes, shown.length > 0 && causesCard(shown, cause, act));
      refill(list, rows.length ? rows : nothing());
      const order = showsResolved ? "newest first" : "oldest first";
      fill(
        count,
        total > 0 && [cause && `${total.toLocaleString("en")} of `, `${counted(found.count, "letter")}, ${order}`],
      );
      fill(range, `${skip + 1} to ${skip + rows.length} of ${total.toLocaleString("en")}`);
      pages.hidden = total <= PAGE;
      earlier.disabled = !skip;
      later.disabled = skip + PAGE >= total;
      fill(problem);
    } catch (error) {
      refill(problem, failure(error, showsResolved && load));
      list.querySelector(".loading")?.remove();
    }
  }

  function turn(by) {
    skip = Math.max(skip + by, 0);
    load().then(() => scrollTo(0, 0));
  }

  const press = (name) => () => list.querySelector(`article:focus button[name=${name}]`)?.click();
  const other = showsResolved
    ? h("a", { href: "#/dead" }, "Open letters")
    : app.kafka && h("a", { href: "#/dead/resolved" }, "What was done");
  const title = showsResolved ? "Resolved dead letters" : "Dead letters";
  fill(root, h("header", h("h1", title), count, other), problem, causes, list, pages);
  keys([
    { keys: ["j"], does: "Next letter", repeats: true, run: () => step(list, 1) },
    { keys: ["k"], does: "Previous letter", repeats: true, run: () => step(list, -1) },
    { keys: ["r"], does: "Re-drive it", run: press("redrive") },
    { keys: ["e"], does: "Edit it, or compare a conflict", run: press("edit") },
    { keys: ["x"], does: "Dismiss it", run: press("dismiss") },
  ]);
  if (showsResolved)
    load(); // the server reads a whole topic for it
  else every(3000, load);
}
