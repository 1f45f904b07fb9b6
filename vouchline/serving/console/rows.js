// The list beside the open case: a page of the queue, with a row for each open question.

import { button } from "./controls.js";
import { badge, fill, h, refill } from "./dom.js";
import { why } from "./grounds.js";
import { deskBadges } from "./handing.js";
import { age, counted, due, priority, reviewAddress, theme } from "./values.js";

const figure = (number) => number.toLocaleString("en");

/** Why a question is open, in the few words that fit a row. `causes` are the queue's, with their titles. */
function briefly(held, causes) {
  return (held.cause !== "other" && causes.find(({ cause }) => cause === held.cause)?.title) || why(held);
}

function row(app, item, causes, isShown, pick) {
  const { review, question, held } = item;
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    pick(item.key);
  };
  // The focus stays off it, or Enter would pick it again.
  const link = {
    href: reviewAddress(review.case),
    tabindex: -1,
    onmousedown: (event) => event.preventDefault(),
    onclick,
  };
  const missing = held.missing?.length > 0 && badge(`${held.missing.join(", ")} missing`, "amber");
  return h(
    "div.row",
    { "aria-current": isShown && "true", "data-item": item.key },
    h("a", link, h("b", review.id)),
    age(review.at),
    h("span.cause", { title: why(held) }, `${question}: ${briefly(held, causes)}`),
    h("div.terms", priority(held), due(held), missing, theme(held, question), deskBadges(app, item)),
  );
}

/** `pick(key)` shows an item, and `turn(page)` goes to a page, counted from 0. */
export function queueList(app, pick, turn) {
  const heading = h("h2");
  const rows = h("div.rows");
  const number = h("input", { type: "number", min: 1, "aria-label": "Page" });
  const pages = h("span.soft.whole");
  let page = 0;
  const [earlier, later] = [button("‹", () => turn(page - 1)), button("›", () => turn(page + 1))];
  [earlier.ariaLabel, later.ariaLabel] = ["Previous page", "Next page"];
  const pager = h("div.pager", earlier, number, pages, later);
  const element = h("aside.card", { hidden: true, "aria-label": "Queue" }, heading, rows, pager);
  number.onchange = () => {
    number.blur();
    turn(Math.floor(number.value) - 1);
  };

  function draw(queue, shownKey) {
    const { items, pages: last } = queue;
    const { open, matching, causes = [] } = queue.found;
    const isTimed = items.some(({ review }) => review.due || review.priority != null);
    const size = matching === open ? `${counted(open, "case")} open` : `${figure(matching)} of ${figure(open)} open`;
    page = queue.page;
    element.hidden = !items.length;
    fill(heading, size, h("small", isTimed ? "most urgent first" : "oldest first"));
    refill(
      rows,
      items.map((item) => row(app, item, causes, item.key === shownKey, pick)),
    );
    pager.hidden = last < 2;
    if (document.activeElement !== number) number.value = page + 1;
    fill(pages, `of ${figure(last)}`);
    earlier.disabled = !page;
    later.disabled = page + 1 >= last;
  }

  /** Scrolls the list, and not the page, to the shown row. */
  function reveal() {
    const shown = rows.querySelector("[aria-current]");
    if (!shown) return rows.scrollTo(0, 0);
    const at = scrollY;
    shown.scrollIntoView({ block: "nearest", inline: "nearest" });
    scrollTo(0, at);
  }

  return { element, draw, reveal };
}
