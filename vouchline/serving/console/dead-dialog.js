// The dialogs in which one dead letter, or those of a cause, are edited, re-driven or dismissed.
// Each acts on just what was shown when it opened, whatever the list behind it does meanwhile.

import { get, post } from "./api.js";
import { fieldChanges, newId, wholeText } from "./dead-edits.js";
import { bullets, failure, fill, form, h, loading, say, table } from "./dom.js";
import { caseAddress, clock, counted, input, json } from "./values.js";

export const isConflict = (reason) => reason.startsWith("conflict: ");

/** Opens a modal dialog under `root`, so that it goes when the page is left. */
function open(root, title, subject) {
  const body = h("div", loading());
  const close = h("button", { type: "button", onclick: () => dialog.close() }, "Close");
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("header", h("h2", title), close),
  );
  dialog.append(h("p", h("b", subject)), body);
  root.append(dialog);
  dialog.showModal();
  return { dialog, body };
}

/**
 * A form with a note. Its button calls `send` with the request's fields, and with an `editor`, so does "Check".
 * `send` returns what to show, if the dialog is to stay open.
 */
function orderForm({ intro, editor, verb, needsNote, send, other }) {
  const note = h("input", { required: needsNote, maxlength: 2000, autocomplete: "off" });
  const result = h("div", { role: "status" });
  const fields = h("fieldset");

  async function run(dry_run) {
    const focused = document.activeElement;
    fields.disabled = true;
    try {
      fill(result, await send({ note: note.value, dry_run, edit: editor?.read() }));
    } catch (error) {
      fill(result, failure(error));
    }
    fields.disabled = false;
    focused.focus();
    result.scrollIntoView({ block: "nearest" });
  }

  const check = editor && h("button", { type: "button", onclick: () => run(true) }, "Check");
  const label = needsNote ? "Why (recorded with your name)" : "Why (optional, and recorded with your name)";
  fill(
    fields,
    intro,
    editor?.element,
    h("label", label, note),
    h("div.actions", h("button.primary", verb), check, other),
  );
  const whole = form(() => run(false), fields, result);
  whole.addEventListener("input", (event) => event.target === note || fill(result));
  return whole;
}

function comparison(conflict) {
  if (!conflict)
    return h("p.soft", "The first event is not to be found: it was erased, or is too old for this server.");
  const side = (value) => (value === undefined ? h("span.soft", "absent") : h("code", json(value)));
  const rows = conflict.differences.map(({ field, first, second }) => [h("b", field), side(first), side(second)]);
  return [
    h("h3", "What differs"),
    rows.length
      ? table(["Field", "First event", "This letter"], rows)
      : h("p.soft", "No field differs as the app reads them now. The app has changed since the first came."),
    h(
      "h3",
      "The first event, of ",
      clock(conflict.at),
      " · ",
      h("a", { href: caseAddress(conflict.case) }, "its case"),
    ),
    input(conflict.event),
  ];
}

/** The editor that suits a letter. Its text is offered only if the server gave all of it, as it is. */
function editorOf(letter) {
  if (isConflict(letter.reason)) return newId(letter.conflict ? `${letter.conflict.id}-2` : "{id}-2");
  if (letter.whole !== null) return wholeText(letter.whole);
  return Object.keys(letter.fields).length || letter.size > 1_000_000 ? fieldChanges(letter.fields) : wholeText(null);
}

const focusFirstField = (body) => body.querySelector("textarea, select, input").focus();

/** `action` is "edit" or "dismiss". `reload` is called once the letter has left the list. */
export async function openLetter(root, listed, action, reload) {
  const title = { edit: isConflict(listed.reason) ? "Compare a conflict" : "Edit and re-drive", dismiss: "Dismiss" };
  const { dialog, body } = open(root, title[action], listed.reason);
  const path = `dead/${encodeURIComponent(listed.letter)}`;
  let letter;
  try {
    letter = await get(path);
  } catch (error) {
    return fill(body, failure(error));
  }
  const conflict = isConflict(letter.reason);

  async function send(fields) {
    await post(`${path}/${fields.edit ? "redrive" : "dismiss"}`, { ...fields, at: listed.at });
    if (fields.dry_run) return h("div.notice.green", "The app accepts it.");
    dialog.close();
    say(
      "green",
      fields.edit ? "Edited and re-driven. If it fails again, it comes back as a new letter." : "Dismissed.",
    );
    await reload();
  }

  function dismissInstead() {
    dialog.close();
    openLetter(root, listed, "dismiss", reload);
  }

  const options =
    action === "dismiss"
      ? { intro: h("p", letter.if_dismissed), verb: "Dismiss" }
      : {
          editor: editorOf(letter),
          verb: conflict ? "Send under the new id" : "Re-drive",
          other: conflict && h("button", { type: "button", onclick: dismissInstead }, "Dismiss…"),
        };
  fill(body, conflict && comparison(letter.conflict), orderForm({ ...options, needsNote: true, send }));
  focusFirstField(body);
}

/** `action` is "redrive", "edit" or "dismiss". */
export function openCause(root, cause, action, reload) {
  const letters = counted(cause.count, "letter");
  const verb = `${{ redrive: "Re-drive", edit: "Edit and re-drive", dismiss: "Dismiss" }[action]} ${letters}`;
  const { dialog, body } = open(root, verb, cause.text);

  async function send(fields) {
    const order = { ...fields, selection: cause.selection, action: action === "dismiss" ? action : "redrive" };
    const { done, refused, refusals } = await post("dead", order);
    const why = [...Map.groupBy(refusals, (one) => one.detail).keys()].slice(0, 5);
    const did = fields.dry_run ? "The app accepts" : action === "dismiss" ? "Dismissed" : "Re-drove";
    const told = `${did} ${done.toLocaleString("en")} of ${letters}.`;
    const notice = h(
      "div.notice",
      { class: refused ? "amber" : "green" },
      h("div", told, refused > 0 && " The others:", bullets(why)),
    );
    if (fields.dry_run || !done) return notice;
    if (refused) fill(body, notice);
    else {
      dialog.close();
      say("green", told);
    }
    await reload();
  }

  const intro = h("p", action === "dismiss" && `${cause.if_dismissed} `, "Letters that come later are left alone.");
  const editor = action === "edit" ? (isConflict(cause.text) ? newId("{id}-2") : fieldChanges({})) : undefined;
  fill(body, orderForm({ intro, editor, verb, needsNote: action !== "redrive", send }));
  focusFirstField(body);
}
