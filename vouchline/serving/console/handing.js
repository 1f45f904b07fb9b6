// Handing a case over to another reviewer, and saying who has or was handed a case.

import { get, post } from "./api.js";
import { button } from "./controls.js";
import { badge, failure, fill, form, h, loading } from "./dom.js";
import { MAX_NOTE, reviewPath } from "./values.js";

const named = (app, name) => (name === app.caller.name ? "you" : name);

/** Badges for who works on an item's case. */
export function deskBadges(app, { review: { desk = {} }, question, held }) {
  const pending = desk.pending?.[question];
  return [
    desk.held_by && badge(`with ${named(app, desk.held_by)}`, desk.held_by === app.caller.name ? "blue" : "teal"),
    desk.handed_to && desk.handed_to !== desk.held_by && badge(`handed to ${named(app, desk.handed_to)}`, "violet"),
    desk.skipped && badge("skipped"),
    pending && badge(`sent by ${named(app, pending.by)}`, "amber"),
    held.proposed && badge("awaits approval", "violet"),
  ];
}

/** Who handed the case to whom, with their note. */
export function handedOver(app, { handed_to, handed_by, note } = {}) {
  const told = `Handed to ${named(app, handed_to)} by ${named(app, handed_by)}`;
  return handed_by && h("div.notice.violet", h("span", told, note ? [": ", h("q.lines", note)] : "."));
}

/** Asks to whom the case goes. Resolves to their name once it has, or to null if the reviewer cancels. */
export function handOver(review) {
  const content = h("div", loading());
  const header = h(
    "header",
    h("h2", { id: "handing-title" }, `Hand over ${review.id}`),
    button("Cancel", () => dialog.close()),
  );
  const dialog = h("dialog.handing", { "aria-labelledby": "handing-title" }, header, content);

  function draw({ reviewers }) {
    if (!reviewers.length) return fill(content, h("p.soft", "No other reviewer is known yet."));
    const names = reviewers.map((name) => h("option", { value: name }, name));
    const to = h("select", { required: true }, h("option", { value: "" }), names);
    const note = h("textarea", { maxlength: MAX_NOTE, rows: 3 });
    const problem = h("div");
    const send = () =>
      post(`${reviewPath(review.case)}/hand-over`, { to: to.value, note: note.value })
        .then(() => dialog.close(to.value))
        .catch((error) => fill(problem, failure(error)));
    const fields = [h("label", "To", to), h("label", "What they should know", note)];
    fill(content, form(send, fields, problem, h("button.primary", "Hand over")));
    to.focus();
  }

  document.querySelector("main").append(dialog); // so that it goes with the page
  dialog.showModal();
  get("reviewers").then(draw, (error) => fill(content, failure(error)));
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue || null);
    };
  });
}
