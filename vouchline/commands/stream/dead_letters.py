"""`dead`, `redrive` and `dismiss`: list an app's dead letters, send them through it again, or give them up."""

import logging
import sys
from argparse import Namespace
from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.loading import open_app
from vouchline.commands.cli.output import print_json
from vouchline.processors.app.app import compiled
from vouchline.processors.dead_letters import views
from vouchline.processors.dead_letters.causes import Entry, causes, is_lost, selected
from vouchline.processors.dead_letters.contents import Contents
from vouchline.processors.dead_letters.edits import Edit
from vouchline.processors.dead_letters.orders import Order
from vouchline.schemas.errors import InvalidEvent, Unavailable, VouchlineError
from vouchline.schemas.strict_json import read_value
from vouchline.schemas.values import clip, show
from vouchline.sinks.render.terminal import counted
from vouchline.streams.admin.dead_letters import Letter, dead_letters
from vouchline.streams.admin.resolutions import resolutions
from vouchline.streams.admin.resolving import GONE, Resolver
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.client.parameters import login_name
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import names_of, prepare

log = logging.getLogger("vouchline")


def dead(arguments: Namespace) -> int:
    """Print the open dead letters with the start of each as text, or their causes, or what was done about others."""
    reader, contents = _open(arguments, masked=not arguments.unmasked)
    if arguments.resolved:
        for one in resolutions(reader, contents.app.name):
            if _is_asked_for(one["was"], arguments):
                print_json(one | {"was": _with_text(one["was"]), "sent": one["sent"] and _with_text(one["sent"])})
        return OK
    letters = _letters(reader, contents)
    _named(letters, arguments.letters)
    letters = [letter for letter in letters if _is_asked_for(letter, arguments)]
    if arguments.causes:
        for cause in causes(map(Entry.of, letters)):
            print_json(cause)
        return OK
    for letter in letters:
        shown = _with_text(letter) | {"cause": Entry.of(letter).cause}
        if arguments.letters and views.is_of_conflict(letter):
            shown["conflict"] = _conflict(reader, letter, contents)
        print_json(shown)
    return OK


def redrive(arguments: Namespace) -> int:
    """Re-drive the chosen dead letters, or else all, after any edit. It exits with 1 if some could not be sent."""
    edit = _edit(arguments)
    order = _order("edit" if edit.steps() else "redrive", arguments, edit)
    reader, contents = _open(arguments)
    if order.action == "edit" or arguments.letters or arguments.cause is not None:
        chosen = _chosen(reader, contents, arguments)
    else:
        letters = _letters(reader, contents)
        chosen = [letter for letter in letters if not is_lost(letter)]
        if count := len(letters) - len(chosen):
            log.info(
                "%s cannot be sent again: left on the list; to take one off, dismiss it", counted(count, "lost ruling")
            )
    # Only the table's own topic can mend a row, and the event of a record that was not emitted has its decision.
    for kind, thing, whose in (("row", "row", "of a table"), ("emit", "record", "of an emit")):
        if order.action == "redrive" and (count := sum(letter["kind"] == kind for letter in chosen)):
            fate = "taken off the list" if arguments.letters else "left on the list; to take one off, dismiss it"
            log.info("%s %s cannot be sent again: %s", counted(count, thing), whose, fate)
            if not arguments.letters:
                chosen = [letter for letter in chosen if letter["kind"] != kind]
    return _resolve(reader, contents, order, chosen, "would re-drive" if order.dry_run else "re-drove")


def dismiss(arguments: Namespace) -> int:
    """Take the chosen dead letters off the list for good. It exits with 1 if somebody else was quicker with some."""
    order = _order("dismiss", arguments, Edit())
    reader, contents = _open(arguments)
    chosen = _chosen(reader, contents, arguments)
    for meaning in dict.fromkeys(views.if_dismissed(contents, letter) for letter in chosen):
        log.info("%s", meaning)
    return _resolve(reader, contents, order, chosen, "would dismiss" if order.dry_run else "dismissed")


def _open(arguments: Namespace, masked: bool = False) -> tuple[Reader, Contents]:
    app, reader = open_app(arguments)
    return reader, Contents(compiled(app), registry_at(reader.connection), masked)


def _letters(reader: Reader, contents: Contents) -> list[Letter]:
    return dead_letters(reader, names_of(contents.app)["dead"])


def _is_asked_for(letter: Letter, arguments: Namespace) -> bool:
    if arguments.letters and letter["letter"] not in arguments.letters:
        return False
    return not arguments.cause or Entry.of(letter).cause == arguments.cause.partition("-")[0]


def _with_text(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"text": clip(b64decode(record["value"] or "").decode(errors="replace"))}


def _conflict(reader: Reader, letter: Letter, contents: Contents) -> dict[str, Any] | None:
    cases = CaseReader(reader, contents.app)
    try:
        return views.conflict(contents, letter, lambda id: cases.traces(cases.cases_of(id)))
    except Unavailable:
        raise
    except VouchlineError:  # the first was erased or archived
        return None


def _named(letters: Sequence[Letter], names: Sequence[str]) -> list[Letter]:
    by_name = {letter["letter"]: letter for letter in letters}
    for name in names:
        if name not in by_name:
            raise VouchlineError(f"there is no dead letter {name}; `vouchline dead` lists them")
    return [by_name[name] for name in dict.fromkeys(names)]


def _chosen(reader: Reader, contents: Contents, arguments: Namespace) -> list[Letter]:
    if bool(arguments.letters) == bool(arguments.cause):
        raise VouchlineError("either name the letters, or give --cause a selection from `vouchline dead APP --causes`")
    letters = _letters(reader, contents)
    of_cause = selected(map(Entry.of, letters), arguments.cause) if arguments.cause else []
    return _named(letters, arguments.letters or [entry.letter for entry in of_cause])


def _order(action: Any, arguments: Namespace, edit: Edit) -> Order:
    return Order(action, arguments.by or _login_name(action), arguments.note or "", edit, arguments.dry_run)


def _login_name(action: str) -> str:
    try:
        return login_name()
    except InvalidEvent:
        if action != "redrive":
            raise
        return "unknown"  # version 0.1.0 asked for no name


def _edit(arguments: Namespace) -> Edit:
    text = None
    if arguments.text is not None:
        text = sys.stdin.buffer.read() if arguments.text == "-" else Path(arguments.text).read_bytes()
    for flag, pairs in (("--set", arguments.set), ("--rename", arguments.rename)):
        names = [name for name, _ in pairs]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise VouchlineError(f"{flag} names {show(repeated[0])} twice")
    values = {name: _json_or_text(value) for name, value in arguments.set}
    return Edit(text, dict(arguments.rename), arguments.drop, values, arguments.new_id)


def _json_or_text(value: str) -> Any:
    try:
        return read_value(value.encode())
    except ValueError:
        return value


def _resolve(reader: Reader, contents: Contents, order: Order, letters: Sequence[Letter], verb: str) -> int:
    outcome = Resolver(reader, prepare(reader, contents.app), contents, order).resolve(letters)
    for name, error in outcome.refused.items():
        log.warning("%s stays: %s", name, error)
    for name in outcome.gone:
        log.warning("%s: %s", name, GONE)
    log.info("%s %d of %d", verb, len(outcome.done), len(letters))
    return OK if len(outcome.done) == len(letters) else FOUND
